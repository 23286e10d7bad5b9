package spool

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/segments"
)

// A Salvager recovers what this gateway's spool has kept from before Postgres lost commits, if the spool was away during the
// recovery. Its copies may then have acknowledged chunks beyond their committed lengths, or have no row at all.
type Salvager interface {
	// Searched reports whether the spool has been searched since the last such loss, if there was one.
	Searched(ctx context.Context) (bool, error)
	// Search commits the chunks that only the spool has, unless it has been searched already.
	Search(ctx context.Context) error
}

var errUnsearched = errors.New("the spool is yet to be searched for the chunks that Postgres has lost")

// mayDiscard fails unless the database is known to account for every copy. Call it after reading the rows that say that
// a copy can be dropped or replaced, since a recovery can happen between the two reads.
func (q *Quorum) mayDiscard(ctx context.Context) error {
	if q.cfg.Salvager == nil {
		return nil
	}
	searched, err := q.cfg.Salvager.Searched(ctx)
	if err == nil && !searched {
		notify(q.searchWanted)
		return errUnsearched
	}
	return err
}

// describeToDrop returns the rows of copies that may be about to be dropped.
func (q *Quorum) describeToDrop(ctx context.Context, copies map[segment.ID]int64) (map[segment.ID]segments.Segment, error) {
	known, err := q.cfg.Store.Describe(ctx, slices.Collect(maps.Keys(copies))...)
	if err != nil {
		return nil, err
	}
	return known, q.mayDiscard(ctx)
}

// search has the spool searched when the gateway starts, and whenever mayDiscard finds that it must be again.
func (q *Quorum) search(ctx context.Context) {
	for q.cfg.Salvager != nil && ctx.Err() == nil {
		if err := q.cfg.Salvager.Search(ctx); err != nil {
			q.fail(ctx, repairing, "cannot search the spool for chunks that Postgres has lost; it keeps its copies", "err", err)
			pause.For(ctx, retryAfter)
			continue
		}
		select {
		case <-q.searchWanted:
		case <-ctx.Done():
		}
	}
}
