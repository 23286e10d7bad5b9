package metadata

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/memory"
	"github.com/silt/silt/metadata/segments"
)

// These say how often each chore runs.
const (
	policyInterval       = 250 * time.Millisecond
	foldCheckInterval    = 500 * time.Millisecond
	timeoutCheckInterval = 500 * time.Millisecond
	stallCheckInterval   = time.Second
	releaseInterval      = time.Second
	promotionInterval    = time.Second
	schemasInterval      = time.Second
	rowExpiryInterval    = 10 * time.Second
	idleExpiryInterval   = 10 * time.Minute
)

// producerExpiry is how long a partition remembers a producer that has stopped writing to it.
const producerExpiry = 7 * 24 * time.Hour

// Run does a gateway's chores until ctx ends. Besides those of Follow, it folds the journal, aborts transactions that have
// timed out, finishes promotions, expires idle producers, transactional ids and copied offsets, and drops deleted schemas from memory.
// routedHere says which shards and slots this process looks after. It folds and aborts for the others only when their own gateway is overdue.
func (s *Store) Run(ctx context.Context, routedHere func(ledger.Shard) bool) error {
	var g errgroup.Group
	chore := func(name string, interval time.Duration, do func(context.Context) error) {
		g.Go(func() error { return s.every(ctx, name, interval, do) })
	}
	g.Go(func() error { return s.Follow(ctx) })
	chore("fold the journal", foldCheckInterval, func(ctx context.Context) error { return s.Index.FoldDue(ctx, routedHere) })
	chore("expire producers", idleExpiryInterval, func(ctx context.Context) error {
		return s.Producers.ExpireIdle(ctx, routedHere, producerExpiry)
	})
	chore("abort transactions that have timed out", timeoutCheckInterval, func(ctx context.Context) error {
		return s.Transactions.AbortTimedOut(ctx, routedHere)
	})
	chore("finish promotions", promotionInterval, s.Mirrors.FinishPromotions)
	chore("expire transactional ids", idleExpiryInterval, s.Transactions.ExpireIdle)
	chore("forget the copied offsets of deleted groups", idleExpiryInterval, s.Groups.ExpireCopies)
	chore("look for deleted schemas", schemasInterval, s.Schemas.Refresh)
	return g.Wait()
}

// Follow does the chores that every process needs, until ctx ends. It keeps the topics, the views and the security settings
// up to date, frees the locks of stalled processes, forgets the commits that the archive has, and calls ExpireRows.
func (s *Store) Follow(ctx context.Context) error {
	var g errgroup.Group
	g.Go(func() error { return s.Views.KeepRefreshing(ctx) })
	g.Go(func() error {
		return s.every(ctx, "read the security settings", policyInterval, func(ctx context.Context) error {
			_, err := s.Policy.Fresh(ctx)
			return err
		})
	})
	g.Go(func() error { return s.every(ctx, "end stalled transactions", stallCheckInterval, s.pool.EndStalled) })
	g.Go(func() error { return s.every(ctx, "read the archive's progress", releaseInterval, s.Memory.Release) })
	g.Go(func() error { return s.every(ctx, "expire chunks and writers", rowExpiryInterval, s.ExpireRows) })
	return g.Wait()
}

// AttendTables shows that a process which writes tables is running, until ctx ends.
func (s *Store) AttendTables(ctx context.Context) error {
	const interval = 5 * time.Second
	_ = s.Catalog.Attend(ctx) // If this fails, the chore soon tries again.
	return s.every(ctx, "note that tables are being written", interval, s.Catalog.Attend)
}

// ExpireRows keeps this process's writer alive, and in the same transaction deletes rows that are no longer needed: those of
// the chunks that the writer is done with, of silent writers, of deleted topics, and of spooled segments that no slice refers to.
// It also finishes the growing segments of dead writers.
// If this process's own writer has expired, the process goes on as a new writer.
func (s *Store) ExpireRows(ctx context.Context) error {
	var alive bool
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		s.Segments.QueueWriterExpiry(tx, &alive)
		journal.QueueDeletedTopicExpiry(tx)
		segments.QueueExpiry(tx)
		memory.QueueExpiry(tx)
		return nil
	})
	if err != nil || alive {
		return err
	}
	return s.Segments.RegisterWriter(ctx)
}

// every repeats a chore until ctx ends. When the chore fails several times in a row, only the first failure is logged.
func (s *Store) every(ctx context.Context, name string, interval time.Duration, do func(context.Context) error) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		err := do(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.pool.Log.Warn("cannot "+name, "err", err)
		}
		failing = err != nil
	}
}
