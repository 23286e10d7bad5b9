package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/segments"
)

// maxLocations limits how many segments are remembered. At the limit all are forgotten, which only costs more queries.
const maxLocations = 4096

// locations remembers where segments were last known to be, so that readers at the tail ask Postgres once for each segment.
type locations struct {
	mu    sync.Mutex
	known map[segment.ID]segments.Segment
}

// Read returns committed bytes of a segment that was spooled, from a spool or from the bucket. It fails with
// segment.ErrAbandoned if an operator has given the segment up.
//
// Bytes from a spool have passed check, and checked is then true. Bytes from the bucket are not checked. If onwards is set,
// those continue to the end of a stored segment, which saves further GETs.
func (q *Quorum) Read(ctx context.Context, r segment.Range, onwards bool, check func([]byte) error) (data []byte, checked bool, err error) {
	var failures error
	tried := map[holder]bool{}
	fromAny := func(holders []holder) bool {
		for _, h := range holders {
			if tried[h] {
				continue
			}
			tried[h] = true
			if data, err = q.readChecked(ctx, h, r, check); err == nil {
				return true
			}
			failures = errors.Join(failures, fmt.Errorf("spool %s: %w", h.id, err))
			if q.isOwn(h.id) {
				q.keeper.doubt(r.Segment)
			}
		}
		return false
	}
	if q.Holds(r) && fromAny(q.reach([]segment.SpoolID{q.cfg.Folder.id})) {
		return data, true, nil
	}
	s := q.locations.recall(r.Segment)
	if fromAny(q.reach(s.Holders)) {
		return data, true, nil
	}
	if s.State != segments.Stored && !s.Growing() {
		if s, err = q.locate(ctx, r.Segment); err != nil {
			return nil, false, err
		}
		if fromAny(q.reach(s.Holders)) {
			return data, true, nil
		}
	}

	if s.State == segments.Abandoned {
		return nil, false, segment.ErrAbandoned
	}
	if onwards && s.State == segments.Stored {
		r.Length = max(r.Length, s.Bytes-r.Position)
	}
	// Try the bucket even if Postgres says that the segment is spooled. A holder may have uploaded it a moment ago, or have
	// died before it could record the upload.
	if data, err = q.cfg.Bucket.GetRange(ctx, r.Segment.Key(), r.Position, r.Length); err != nil && s.State.Spooled() && !s.Growing() {
		err = fmt.Errorf("it is not stored yet (see silt segments), and %w", errors.Join(errNoCopy, failures, err))
	}
	return data, false, err
}

// Holds reports whether this gateway's spool has a range.
func (q *Quorum) Holds(r segment.Range) bool { return q.cfg.Folder != nil && q.cfg.Folder.has(r) }

func (q *Quorum) readChecked(ctx context.Context, h holder, r segment.Range, check func([]byte) error) ([]byte, error) {
	data, err := read(ctx, h, r)
	if err != nil {
		return nil, err
	}
	if int64(len(data)) != r.Length {
		err = fmt.Errorf("%w: the copy ends before position %d", segment.ErrCorrupt, r.End())
	} else {
		err = check(data)
	}
	if err != nil {
		q.fail(ctx, damaged, "a spooled copy is damaged", "segment", r.Segment, "spool", h.id, "err", err)
	}
	return data, err
}

func read(ctx context.Context, h holder, r segment.Range) ([]byte, error) {
	return within(ctx, 2*timeoutFor(r.Length), func(ctx context.Context) ([]byte, error) { return h.Read(ctx, r) })
}

// reach returns those of the given spools that have a live gateway, in the order in which to read from them: this gateway's
// own, those in its zone, those in other zones, and last those that have just failed to answer.
func (q *Quorum) reach(ids []segment.SpoolID) (holders []holder) {
	distance := map[holder]int{}
	for _, g := range q.cfg.Gateways() {
		if q.isOwn(g.Spool) || !slices.Contains(ids, g.Spool) {
			continue
		}
		h := q.holderAt(g)
		holders = append(holders, h)
		if q.cfg.PeerAt(g).Silent() {
			distance[h] = 2
		} else if g.Zone != q.cfg.Zone {
			distance[h] = 1
		}
	}
	slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(distance[a], distance[b]) })
	if i := slices.IndexFunc(ids, q.isOwn); i >= 0 {
		holders = slices.Insert(holders, 0, holder{Spool: q.Own(), id: ids[i]})
	}
	return holders
}

func (q *Quorum) locate(ctx context.Context, id segment.ID) (segments.Segment, error) {
	known, err := q.cfg.Store.Describe(ctx, id)
	if err != nil {
		return segments.Segment{}, err
	}
	p := &q.locations
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known == nil || len(p.known) >= maxLocations {
		p.known = map[segment.ID]segments.Segment{}
	}
	p.known[id] = known[id]
	return known[id], nil
}

func (p *locations) recall(id segment.ID) segments.Segment {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known[id]
}
