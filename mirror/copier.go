package mirror

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/mirrors"
	"github.com/silt/silt/mirror/internal/source"
	"github.com/silt/silt/mirror/sink"
)

const (
	observeInterval = time.Second
	// quietInterval is how often a partition in which nothing happens is recorded as seen.
	quietInterval = 3 * time.Second
)

// A copier copies the records of this mirror's share of the partitions. It runs a fetcher for each broker that leads some of them.
type copier struct {
	*mirror
	writer  *sink.Writer
	running sync.WaitGroup

	mu        sync.Mutex
	followers map[source.Partition]*follower
	fetchers  map[int32]bool // By node.
	turns     int64          // Counts the answers that had records.
}

// A follower is the copying of one partition, until its cursor ends.
type follower struct {
	source.Partition
	cursor *sink.Cursor

	// The copier's mutex guards these.
	taken, ended bool
	seen         *mirrors.Observation // The newest, unless it has been recorded.
	recorded     mirrors.Observation
	recordedAt   time.Time

	// These belong to the fetcher that has taken the follower.
	turn       int64 // When it last got records.
	restUntil  time.Time
	begun      bool // See reach.
	seam       seam
	checked    bool          // The seam has held, and nothing has happened since that could have torn it.
	leader     source.Leader // The last one that it was fetched from.
	unreadable int           // How many fetches in a row were damaged.
}

func newCopier(m *mirror) *copier {
	return &copier{mirror: m, writer: sink.NewWriter(m.sink), followers: map[source.Partition]*follower{}, fetchers: map[int32]bool{}}
}

func (c *copier) run(ctx context.Context) {
	defer c.running.Wait()
	c.running.Go(func() { c.troubles.note(ctx, "write", "", c.writer.Run(ctx)) })
	c.running.Go(func() {
		for pause.For(ctx, observeInterval) {
			c.troubles.note(ctx, "record the lag", "", c.store.Mirrors.Observe(ctx, c.observations()))
		}
	})
	for ok := true; ok; ok = pause.For(ctx, tick) {
		c.troubles.note(ctx, "read where the copies end", "", c.open(ctx, c.dropAndFindLacking()))
		c.startFetchers(ctx)
	}
}

// dropAndFindLacking drops the followers that are no longer this mirror's, and returns the topics in which it lacks some.
func (c *copier) dropAndFindLacking() (lacking []*journal.Topic) {
	topics, share := c.followed(), c.share.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.followers, func(p source.Partition, f *follower) bool {
		t := topics[p.Topic]
		return t == nil || t.ID != f.cursor.Topic.ID || int(p.Index) >= len(t.Partitions) || !share.Has(t.Partitions[p.Index])
	})
	c.metrics.partitions.Set(float64(len(c.followers)))
	for _, t := range topics {
		for i, p := range t.Partitions {
			if f := c.followers[source.Partition{Topic: t.Name, Index: int32(i)}]; share.Has(p) && (f == nil || f.ended) {
				lacking = append(lacking, t)
				break
			}
		}
	}
	return lacking
}

// open makes the followers that the topics lack, at the positions that Postgres has.
func (c *copier) open(ctx context.Context, topics []*journal.Topic) error {
	if len(topics) == 0 {
		return nil
	}
	statuses, err := c.store.Mirrors.StatusOf(ctx, topics...)
	if err != nil {
		return err
	}
	var failed error
	for _, status := range statuses {
		cursors, err := c.writer.Open(ctx, status.Topic)
		if err != nil {
			return err
		}
		followers := c.newFollowers(status, cursors)
		if err := c.recallSeams(ctx, followers); err != nil {
			failed = cmp.Or(failed, err)
			continue
		}
		c.adopt(followers)
	}
	return failed
}

func (c *copier) adopt(followers []*follower) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range followers {
		c.followers[f.Partition] = f
	}
}

// newFollowers returns a follower for each of a topic's partitions that is this mirror's and lacks one.
func (c *copier) newFollowers(status mirrors.TopicStatus, cursors []*sink.Cursor) (followers []*follower) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var behind time.Duration
	for i, cursor := range cursors {
		p, progress := source.Partition{Topic: status.Name, Index: int32(i)}, status.Progress[i]
		old := c.followers[p]
		if !c.share.Load().Has(status.Partitions[i]) || old != nil && !old.ended {
			continue
		}
		f := &follower{Partition: p, cursor: cursor, begun: progress.Head > progress.Start || progress.LeaderEpoch >= 0 || !progress.CaughtUpAt.IsZero()}
		if old != nil {
			f.seam, f.unreadable = old.seam, old.unreadable
		} else if !progress.CaughtUpAt.IsZero() {
			behind = max(behind, status.Now.Sub(progress.CaughtUpAt))
		}
		followers = append(followers, f)
	}
	if status.Settings.Compacted && behind.Milliseconds() > status.Settings.DeleteRetentionMs {
		c.log.Warn("a compacted topic has been behind for longer than its delete.retention.ms, so the copy may miss deletions; "+
			"silt mirror verify finds them", "topic", status.Name, "behind", behind.Round(time.Second))
	}
	return followers
}

func (c *copier) startFetchers(ctx context.Context) {
	theirs := c.cluster.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	for p := range c.followers {
		if node := theirs.Leader(p).Node; node >= 0 && !c.fetchers[node] {
			c.fetchers[node] = true
			c.running.Go(func() { c.fetchFrom(ctx, node) })
		}
	}
}

// take returns the followers that a broker is to be asked for now, the longest unserved first. The caller must give them back.
// If the broker leads none any more, take ends its fetcher and returns 0 for the number of fetchers.
func (c *copier) take(node int32) (taken []*follower, fetchers int) {
	theirs, now, leads := c.cluster.Load(), time.Now(), false
	c.mu.Lock()
	defer c.mu.Unlock()
	for p, f := range c.followers {
		leader := theirs.Leader(p)
		if leader.Node != node {
			continue
		}
		leads = true
		if !f.taken && !f.ended && now.After(f.restUntil) {
			f.taken, f.checked, f.leader = true, f.checked && leader == f.leader, leader
			taken = append(taken, f)
		}
	}
	if !leads {
		delete(c.fetchers, node)
		return nil, 0
	}
	slices.SortFunc(taken, func(a, b *follower) int {
		return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	return taken, len(c.fetchers)
}

// giveBack ends a fetcher's hold on some followers.
func (c *copier) giveBack(steps []*step) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turns++
	for _, s := range steps {
		s.taken, s.ended = false, s.ends
		if s.served {
			s.turn = c.turns
		}
		if s.answer.Err == nil && s.answered {
			s.seen = &mirrors.Observation{Topic: s.cursor.Topic, Partition: s.Index, Start: ledger.Offset(s.answer.Start), End: ledger.Offset(s.answer.End)}
		}
	}
}

// observations returns what the fetchers have seen that is worth recording.
func (c *copier) observations() (due []mirrors.Observation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.followers {
		if f.seen == nil {
			continue
		}
		at, _ := f.cursor.Position()
		if *f.seen != f.recorded || at.Offset < f.seen.End || time.Since(f.recordedAt) > quietInterval-observeInterval/2 {
			due, f.recorded, f.recordedAt, f.seen = append(due, *f.seen), *f.seen, time.Now(), nil
		}
	}
	return due
}
