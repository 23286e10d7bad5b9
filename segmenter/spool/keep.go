package spool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/segments"
	"github.com/silt/silt/metadata/snapshot"
)

const (
	passInterval = time.Second
	// passPace is the least time between passes. If Postgres was slow to list the segments, the keeper waits ten times as
	// long as that took, up to passInterval. Slow drops do not count: the uploads that they put off would have to read their copies.
	passPace = 20 * time.Millisecond
	// overdue is the age at which any holder uploads a segment, even if its writer is still alive.
	overdue = 10 * time.Second
	// If a segment is still not stored this long after it became due, the keeper starts to maintain its copies.
	repairAfter = time.Second
	// Uploads count as behind once a segment has been due for behindAfter, which is longer than a full segment's upload takes.
	behindAfter = 2 * time.Second
	retryAfter  = time.Second

	uploadsAtOnce = 8
	repairsAtOnce = 4
)

// A keeper tracks the segments that this gateway holds or wrote, until the bucket has them. It works in passes, each of
// which asks Postgres about those segments.
type keeper struct {
	wake    chan struct{}
	leaving atomic.Bool
	behind  atomic.Bool
	emptied chan struct{} // Closed once the gateway is leaving and its spool is shut.

	// dropping is a lock. A pass holds it from before it queries Postgres until it has dropped the copies that are no longer
	// needed. It is a channel because waiting for a mutex would stop the simulation's clock.
	dropping chan struct{}
	// dropping also guards this.
	deletions deletions

	listing time.Duration // How long Postgres took to list the segments in the last pass. Only keep and its passes use it.

	mu             sync.Mutex
	tasks          map[segment.ID]*task
	upload, repair chore // The totals over all segments.
	due            []segments.Segment
	offered        []offered // Oldest first.
}

// A task is the keeper's state for one segment that is due to be stored.
type task struct {
	since          time.Time
	upload, repair chore
	scrubbed       time.Time   // When this gateway's copy was last found sound. Only maintain writes it.
	doubted        atomic.Bool // A read of that copy has failed since then.
}

// doubt asks for this gateway's copy of a due segment to be repaired now, without waiting for its next scrub.
func (k *keeper) doubt(id segment.ID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t := k.tasks[id]; t != nil {
		t.doubted.Store(true)
	}
}

// A chore counts the running uploads or repairs, and says when the next may start.
type chore struct {
	running int
	next    time.Time
}

func (c *chore) idle(now time.Time, limit int) bool { return c.running < limit && !now.Before(c.next) }

// Leave makes the keeper upload or hand over everything that the spool holds. The gateway's lease must already
// be marked as draining.
func (q *Quorum) Leave() {
	q.keeper.leaving.Store(true)
	notify(q.keeper.wake)
}

// AwaitEmpty is called after Leave. It waits until the cluster needs nothing in the spool and can put nothing more there.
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
		// If the pass fails, no copy is known to be unneeded, so the spool is shut only if it has no copies at all.
		unneeded, err := q.pass(ctx, leaving)
		if leaving && !closed(k.emptied) && q.cfg.Folder.shutIfOnly(unneeded) {
			close(k.emptied)
		}
		if err == nil {
			q.dispatch(ctx, &chores)
		}
		pause.For(ctx, min(max(passPace, 10*k.listing), passInterval))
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

// pass asks Postgres about this spool's segments. It notes which are due for upload, and drops the copies that are no longer
// needed. It returns the ids of those unneeded copies, since some may still be on the disk.
func (q *Quorum) pass(ctx context.Context, leaving bool) (unneeded map[segment.ID]bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*passInterval)
	defer cancel()
	k, folder := &q.keeper, q.cfg.Folder
	k.dropping <- struct{}{}
	defer func() { <-k.dropping }()

	// List the copies before asking Postgres. A segment's row is written before its first append. So if a listed copy has no
	// row, Postgres has deleted that row, and the copy can go.
	copies := folder.sizes()
	if leaving && len(copies) == 0 {
		return nil, nil
	}
	began := time.Now()
	spooled, err := q.cfg.Store.Spooled(ctx, folder.id)
	k.listing = time.Since(began)
	if err != nil {
		return nil, err
	}
	var due []segments.Segment
	var oldest time.Duration
	for _, s := range spooled {
		held, written := slices.Contains(s.Holders, folder.id), s.ID.Writer == q.cfg.Store.Writer()
		if held {
			delete(copies, s.ID)
		}
		if s.State == segments.Sealed {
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

// dropReleased is given copies whose segments did not name this spool as a holder a moment ago. It asks Postgres again, and
// drops and returns those for which that is still so.
func (q *Quorum) dropReleased(ctx context.Context, copies map[segment.ID]int64) (unneeded map[segment.ID]bool, err error) {
	q.keeper.deletions.keepOnly(copies)
	if len(copies) == 0 {
		return nil, nil
	}
	known, err := q.describeToDrop(ctx, copies)
	if err != nil {
		return nil, err
	}
	archive := sync.OnceValues(func() (snapshot.Progress, error) { return q.cfg.Archive(ctx) })
	deletionIsArchived := func(id segment.ID) bool {
		progress, err := archive()
		return err == nil && q.keeper.deletions.archived(id, progress)
	}
	unneeded = map[segment.ID]bool{}
	for id, size := range copies {
		s := known[id]
		if slices.Contains(s.Holders, q.cfg.Folder.id) {
			continue
		}
		unneeded[id] = true
		if s.State == segments.Forgotten && size > segment.OpeningSize && !deletionIsArchived(id) {
			q.cfg.Folder.endAppends(id)
		} else if err := q.cfg.Folder.drop(id); err != nil {
			q.fail(ctx, repairing, "cannot drop a copy that is no longer needed", "segment", id, "err", err)
		}
	}
	return unneeded, nil
}

func (k *keeper) setDue(due []segments.Segment) {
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

// dispatch starts as many uploads and repairs as the limits allow. Each calls dispatch again when it ends, so a backlog is
// worked off without waiting for further passes.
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
