package compactor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/segments"
)

const (
	// Slices that lie at most maxHole bytes apart in a segment share one GET, of up to maxGetBytes.
	maxHole     = 256 << 10
	maxGetBytes = 4 << 20
	getsAtOnce  = 16
)

// A loaded row comes with all its batches, verified and with their base offsets written in, unless damaged is set.
type loaded struct {
	ledger.Row
	batches []ledger.LogBatch
	damaged bool
}

// A piece is a slice that is being loaded.
type piece struct {
	*ledger.Slice
	data []byte
	err  error
}

// load reads the batches of rows, with as few GETs as it can. A segment that is missing, corrupt or unreadable does not fail the call:
// load reports that segment, and marks the rows in it as damaged and shuns them.
func (c *compactor) load(ctx context.Context, rows []ledger.Row) ([]loaded, error) {
	var pieces []piece
	for _, row := range rows {
		for i := range row.Slices {
			pieces = append(pieces, piece{Slice: &row.Slices[i]})
		}
	}
	if err := c.excludeUnstored(ctx, pieces); err != nil {
		return nil, err
	}
	if err := c.get(ctx, pieces); err != nil {
		return nil, err
	}
	all, damage := make([]loaded, len(rows)), map[segment.ID]error{}
	for i, row := range rows {
		l := &all[i]
		l.Row = row
		for _, p := range pieces[:len(row.Slices)] {
			if p.err == nil {
				l.batches, p.err = p.AppendBatches(l.batches, p.data, false)
			}
			switch {
			case errors.Is(p.err, segment.ErrAbandoned):
				l.batches = append(l.batches, p.StandIn())
			case errors.Is(p.err, errUnstored):
				l.damaged = true
			case p.err != nil:
				l.damaged, damage[p.Segment] = true, p.err
			}
		}
		pieces = pieces[len(row.Slices):]
		if l.damaged {
			c.shun(rowKey(row))
			continue
		}
		for _, b := range l.batches {
			b.SetBaseOffset(int64(b.Base))
		}
	}
	return all, c.report(ctx, damage)
}

var errUnstored = errors.New("only the spools have it")

// excludeUnstored sets an error on each piece whose segment is not expected to be in the bucket,
// because it is still only on the spools or was abandoned. Such a piece is not fetched, and is not reported as damage.
func (c *compactor) excludeUnstored(ctx context.Context, pieces []piece) error {
	spooled := map[segment.ID]bool{}
	for _, p := range pieces {
		if p.Spooled {
			spooled[p.Segment] = true
		}
	}
	if len(spooled) == 0 {
		return nil
	}
	known, err := c.store.Segments.Describe(ctx, slices.Collect(maps.Keys(spooled))...)
	for i, p := range pieces {
		if state := known[p.Segment].State; state == segments.Abandoned {
			pieces[i].err = segment.ErrAbandoned
		} else if state.Spooled() {
			pieces[i].err = errUnstored
		}
	}
	return err
}

func (c *compactor) get(ctx context.Context, pieces []piece) error {
	var wanted []*piece
	for i := range pieces {
		if pieces[i].InSegment() && pieces[i].err == nil {
			wanted = append(wanted, &pieces[i])
		}
	}
	slices.SortFunc(wanted, func(a, b *piece) int {
		return cmp.Or(a.Segment.Compare(b.Segment), cmp.Compare(a.Position, b.Position))
	})
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(getsAtOnce)
	for len(wanted) > 0 {
		n := 1
		for n < len(wanted) && wanted[n].follows(wanted[n-1]) && wanted[n].end()-wanted[0].Position <= maxGetBytes {
			n++
		}
		together := wanted[:n]
		g.Go(func() error { return c.getTogether(ctx, together) })
		wanted = wanted[n:]
	}
	return g.Wait()
}

func (p *piece) end() int64 { return p.Position + p.Length }

func (p *piece) follows(last *piece) bool {
	return p.Segment == last.Segment && p.Position >= last.end() && p.Position-last.end() <= maxHole
}

func (c *compactor) getTogether(ctx context.Context, pieces []*piece) error {
	from, to := pieces[0].Position, pieces[len(pieces)-1].end()
	data, err := c.bucket.GetRange(ctx, pieces[0].Segment.Key(), from, to-from)
	if err != nil && !errors.Is(err, bucket.ErrNotFound) && !errors.Is(err, bucket.ErrTruncated) {
		if !cluster.Reachable(ctx, c.bucket) {
			return err
		}
		// The bucket answers, so try once more. If that fails too, the object counts as damaged. Otherwise it would fail every round.
		data, err = c.bucket.GetRange(ctx, pieces[0].Segment.Key(), from, to-from)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	var used int64
	for _, p := range pieces {
		used += p.Length
	}
	for _, p := range pieces {
		p.err = err
		if err != nil {
			continue
		}
		p.data = data[p.Position-from:][:p.Length]
		if used < (to-from)*3/4 {
			p.data = bytes.Clone(p.data) // Without a copy, the unused bytes between the pieces would stay in memory too.
		}
	}
	return nil
}
