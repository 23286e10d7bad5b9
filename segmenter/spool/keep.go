package spool

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
)

const (
	passInterval = time.Second
	passPace     = 20 * time.Millisecond // The least time between passes, or ten times what the last took.
	// overdue is the age at which any holder takes a segment over, even though its writer lives.
	overdue = 10 * time.Second
	// A segment that is still not stored this long after it was due has its copies looked after.
	repairAfter = time.Second
	// behindAfter is more than the upload of a full segment takes.
	behindAfter = 2 * time.Second
	retryAfter  = time.Second

	uploadsAtOnce = 8
	repairsAtOnce = 4
)

// A keeper follows the segments that this gateway holds or wrote, until the bucket has them.
type keeper struct {
	wake    chan struct{}
	leaving atomic.Bool
	behind  atomic.Bool
	emptied chan struct{} // Closed once the gateway is leaving and its spool is shut.

	// dropping is full from a look at Postgres until what that released is dropped.
	// It is no mutex, since a wait for one would stop the simulation's clock.
	dropping chan struct{}

	mu             sync.Mutex
	tasks          map[segment.ID]*task
	upload, repair chore // Their counts, and a pause for all segments.
	due            []metadata.Segment
}

// A task is a segment that is due to be stored.
type task struct {
	since          time.Time
	upload, repair chore
	scrubbed       time.Time   // When this gateway's copy was last found sound. Only its repair uses it.
	doubted        atomic.Bool // A read of that copy has failed since.
}

// doubt has this gateway's copy repaired now, and not at its next scrub.
func (k *keeper) doubt(id segment.ID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t := k.tasks[id]; t != nil {
		t.doubted.Store(true)
	}
}

type chore struct {
	running int
	next    time.Time
}

func (c *chore) idle(now time.Time, limit int) bool { return c.running < limit && !now.Before(c.next) }

// Leave makes the keeper store or hand over all that the spool holds. The gateway's lease must say that it drains.
func (q *Quorum) Leave() {
	q.keeper.leaving.Store(true)
	notify(q.keeper.wake)
}

// AwaitEmpty returns, after Leave, once the cluster needs nothing in the spool and can put nothing more there.
func (q *Quorum) AwaitEmpty(ctx context.Context) error {
	if q.cfg.Folder == nil {
		return nil
	}
	select {
	case <-q.keeper.emptied:
		return nil
	case <-ctx.Done():
		if closed(q.keeper.emptied) {
			return nil
		}
		_, copies := q.cfg.Folder.usage()
		return fmt.Errorf("the spool still holds %d segments that the bucket lacks; keep it, and start a gateway on it", copies)
	}
}

func (q *Quorum) keep(ctx context.Context) {
	k := &q.keeper
	var chores sync.WaitGroup
	defer chores.Wait()
	for ctx.Err() == nil {
		began := time.Now()
		leaving := k.leaving.Load()
		// Without Postgres, only a spool that has no copies at all is known to be empty.
		unneeded, err := q.pass(ctx, leaving)
		if leaving && !closed(k.emptied) && q.cfg.Folder.shutIfOnly(unneeded) {
			close(k.emptied)
		}
		if err == nil {
			q.dispatch(ctx, &chores)
		}
		pause.For(ctx, min(max(passPace, 10*time.Since(began)), passInterval))
		wait := passInterval
		if leaving {
			wait = passPace
		}
		select {
		case <-k.wake:
		case <-time.After(wait - time.Since(began)):
		case <-ctx.Done():
		}
	}
}

// pass drops the copies that Postgres has released, and notes which segments are due. It returns the copies
// that are left although nothing rests on them.
func (q *Quorum) pass(ctx context.Context, leaving bool) (unneeded map[segment.ID]bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*passInterval)
	defer cancel()
	k, folder := &q.keeper, q.cfg.Folder
	k.dropping <- struct{}{}
	defer func() { <-k.dropping }()

	// The copies are listed first. A segment's row precedes them, so one without a row is past and not to come.
	copies := folder.sizes()
	if leaving && len(copies) == 0 {
		return nil, nil
	}
	spooled, err := q.cfg.Store.Spooled(ctx, folder.id)
	if err != nil {
		return nil, err
	}
	var due []metadata.Segment
	var oldest time.Duration
	for _, s := range spooled {
		held, written := slices.Contains(s.Holders, folder.id), s.ID.Writer == q.cfg.Store.Writer()
		if held {
			delete(copies, s.ID)
		}
		if s.State == metadata.Sealed {
			folder.endAppends(s.ID)
		}
		if written && !q.writer.isActive(s.ID) || held && (leaving || s.WriterGone || s.Age > overdue) {
			due = append(due, s)
		}
		if held && s.LiveBytes > 0 {
			oldest = max(oldest, s.Age)
		}
	}
	q.backlog.Set(oldest.Seconds())
	k.setDue(q.inUploadOrder(due))
	return q.dropReleased(ctx, copies)
}

// dropReleased is given the copies whose segments did not name this spool a moment ago.
func (q *Quorum) dropReleased(ctx context.Context, copies map[segment.ID]int64) (unneeded map[segment.ID]bool, err error) {
	if len(copies) == 0 {
		return nil, nil
	}
	known, err := q.cfg.Store.Segments(ctx, slices.Collect(maps.Keys(copies))...)
	if err != nil {
		return nil, err
	}
	// A database that was restored has forgotten segments that may be all that is left of their records.
	trusted := sync.OnceValue(func() bool {
		if !q.cfg.BucketChecked() {
			return false
		}
		binding, err := q.cfg.Store.Binding(ctx)
		return err == nil && !binding.DeletionStopped
	})
	unneeded = map[segment.ID]bool{}
	for id, size := range copies {
		s := known[id]
		if slices.Contains(s.Holders, q.cfg.Folder.id) {
			continue
		}
		if unneeded[id] = true; s.State == metadata.Forgotten && size > segment.OpeningSize && !trusted() {
			q.cfg.Folder.endAppends(id)
		} else if err := q.cfg.Folder.drop(id); err != nil {
			q.fail(ctx, repairing, "cannot drop a copy that is no longer needed", "segment", id, "err", err)
		}
	}
	return unneeded, nil
}

func (k *keeper) setDue(due []metadata.Segment) {
	k.mu.Lock()
	defer k.mu.Unlock()
	tasks, behind := make(map[segment.ID]*task, len(due)), false
	for _, s := range due {
		if tasks[s.ID] = k.tasks[s.ID]; tasks[s.ID] == nil {
			tasks[s.ID] = &task{since: time.Now()}
		}
		behind = behind || time.Since(tasks[s.ID].since) > behindAfter
	}
	k.tasks, k.due = tasks, due
	k.behind.Store(behind)
}

// dispatch starts what chores there is room for. Each that ends starts the next, so a backlog needs no more passes.
func (q *Quorum) dispatch(ctx context.Context, chores *sync.WaitGroup) {
	k, now := &q.keeper, time.Now()
	k.mu.Lock()
	defer k.mu.Unlock()
	start := func(all, one *chore, do func() (again time.Duration)) {
		all.running, one.running = all.running+1, 1
		chores.Go(func() {
			again := do()
			k.mu.Lock()
			all.running, one.running, one.next = all.running-1, 0, time.Now().Add(again)
			k.mu.Unlock()
			if ctx.Err() == nil {
				q.dispatch(ctx, chores)
			}
		})
	}
	for _, s := range k.due {
		t := k.tasks[s.ID]
		if k.upload.idle(now, uploadsAtOnce) && t.upload.idle(now, 1) {
			start(&k.upload, &t.upload, func() time.Duration { return q.upload(ctx, s.ID) })
		}
		if now.Sub(t.since) > repairAfter && k.repair.idle(now, repairsAtOnce) && t.repair.idle(now, 1) && q.needsCare(s, t) {
			start(&k.repair, &t.repair, func() time.Duration { return q.maintain(ctx, s.ID, t) })
		}
	}
}
