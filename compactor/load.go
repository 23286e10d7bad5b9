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
	// Slices with no more than maxHole between them share a GET of up to maxGetBytes.
	maxHole     = 256 << 10
	maxGetBytes = 4 << 20
	getsAtOnce  = 16
)

// A loaded row has all its batches, checked and with their offsets written in, or else it is damaged.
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

// load reads rows with few GETs. A missing, corrupt or unreadable segment spoils only the rows in it, and is reported.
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
		if pieces = pieces[len(row.Slices):]; l.damaged {
			c.shun(placeOf(row))
			continue
		}
		for _, b := range l.batches {
			b.SetBaseOffset(int64(b.Base))
		}
	}
	return all, c.report(ctx, damage)
}

var errUnstored = errors.New("only the spools have it")

// excludeUnstored gives an error to each piece that the bucket does not owe.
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
		// An object that fails again while the bucket answers counts as damaged, or it would fail every round for good.
		if data, err = c.bucket.GetRange(ctx, pieces[0].Segment.Key(), from, to-from); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	var used int64
	for _, p := range pieces {
		used += p.Length
	}
	for _, p := range pieces {
		if p.err = err; err != nil {
			continue
		}
		if p.data = data[p.Position-from:][:p.Length]; used < (to-from)*3/4 {
			p.data = bytes.Clone(p.data) // Otherwise the holes would stay in memory too.
		}
	}
	return nil
}
