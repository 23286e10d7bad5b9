package records

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// maxRoundExpanded ends a round whose batches decompress to far more than was fetched, so that others get their turn.
const maxRoundExpanded = 4 * roundBytes

// A budget is what a walk may spend. The walk overruns it until it has got somewhere, so that continuing it always ends.
type budget struct {
	time  time.Duration
	bytes int64
}

// Effort is how much was read.
type Effort struct{ Records, Bytes int64 }

// A walk fills one page from some lanes. It takes each lane's records in the order of their offsets, and uses timestamps only to
// choose between lanes. So no timestamp can make it miss or repeat a record.
type walk struct {
	browser *Browser
	filter  Filter
	view    View
	limit   int
	budget  budget
	began   time.Time

	found  []Record
	effort Effort
	moved  bool
}

func (b *Browser) newWalk(q Query, spend budget) *walk {
	return &walk{browser: b, filter: q.Filter, view: q.View, limit: q.Limit, budget: spend, began: time.Now()}
}

func (w *walk) full() bool { return len(w.found) >= w.limit }

func (w *walk) spent() bool {
	return w.moved && (w.effort.Bytes >= w.budget.bytes || time.Since(w.began) >= w.budget.time)
}

func inOrder(a, b *lane) int {
	// Lanes whose timestamps tie take turns.
	return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.shown, b.shown), cmp.Compare(a.Index, b.Index))
}

// merge adds the lanes' records to the page until it is full, the lanes are finished, or the budget is spent. A lane that cannot be
// read stays where it is while the others go on, and its error is returned.
func (w *walk) merge(ctx context.Context, lanes []*lane) (err error) {
	for !w.full() {
		mayRead := err == nil && !w.spent()
		var next *lane
		for _, l := range lanes {
			if (len(l.pending) > 0 || mayRead && l.hungry()) && (next == nil || inOrder(l, next) < 0) {
				next = l
			}
		}
		if next == nil {
			break
		}
		if next.hungry() {
			err = w.round(ctx, lanes)
		} else {
			w.show(next)
		}
	}
	for _, l := range lanes {
		if l.err != nil {
			return fmt.Errorf("partition %d: %w", l.Index, l.err)
		}
	}
	return err
}

func (w *walk) show(l *lane) {
	w.found, l.pending = append(w.found, l.pending[0]), l.pending[1:]
	l.shown++
}

// round reads some more of the hungry lanes, with one fetch.
func (w *walk) round(ctx context.Context, lanes []*lane) error {
	hungry := slices.DeleteFunc(slices.Clone(lanes), func(l *lane) bool { return !l.hungry() })
	slices.SortFunc(hungry, inOrder)
	// A lane keeps its share of the page, and as many more as it has given. So all of them hold about two pages, and two records each.
	needed := func(l *lane) int { return w.limit/len(lanes) + 2 + l.shown }
	wants := make([]want, len(hungry))
	for i, l := range hungry {
		wants[i] = l.want(needed(l))
	}
	share := min(roundBytes/int64(len(wants)), wantBytes)
	return w.browser.inTurn(ctx, func() (int64, error) {
		answers, release, err := w.browser.source.fetch(ctx, wants)
		if err != nil {
			return 0, err
		}
		defer release()
		before := w.effort.Bytes
		stop := func() bool { return w.spent() || w.effort.Bytes-before >= maxRoundExpanded }
		for i, l := range hungry {
			at := l.at
			w.digest(ctx, l, serving{wants[i], answers[i], needed(l), share}, stop)
			w.moved = w.moved || l.at != at
		}
		return w.effort.Bytes - before, nil
	})
}

// A serving is what one round has for one lane.
type serving struct {
	want want
	fetched
	needed int   // How many records the lane may keep.
	share  int64 // How many bytes it should ask for.
}

func (s serving) bytes() (n int64) {
	for _, b := range s.batches {
		n += int64(len(b.Batch))
	}
	return n
}

// digest moves a lane through its serving, a batch at a time, until it has the records that it needs or stop says so.
func (w *walk) digest(ctx context.Context, l *lane, s serving, stop func() bool) {
	l.err = s.err
	l.dropBefore(s.start)
	if len(s.batches) == 0 {
		return
	}
	first, reached := s.batches[0], s.batches[len(s.batches)-1].End()
	if l.backward && reached < l.at {
		w.effort.Bytes += s.bytes()
		l.narrow(reached)
		return
	}
	began := l.at
	if l.backward {
		slices.Reverse(s.batches)
	}
	for _, b := range s.batches {
		if stop() {
			return
		}
		l.err = w.scan(ctx, l, b, s.needed)
		if l.err != nil || len(l.pending) == s.needed {
			return
		}
	}
	if l.backward {
		l.advance(s.want.from) // Any offsets before the first batch are a gap.
	}
	l.widen(max(l.at-began, began-l.at), s.share/2/s.bytes())
	l.aimPastJump(first)
}

// scan moves a lane through one batch, or as far as it takes to have needed records pending.
func (w *walk) scan(ctx context.Context, l *lane, b placed, needed int) error {
	chosen, err := w.choose(ctx, l, b, needed-len(l.pending))
	if err != nil {
		return err
	}
	records, err := w.keep(ctx, b, chosen)
	if err != nil {
		return err
	}
	to, filled := b.End(), len(l.pending)+len(records) == needed
	switch {
	case l.backward && filled:
		to = chosen[0]
	case l.backward:
		to = b.Base
	case filled:
		to = chosen[len(chosen)-1] + 1
	}
	if l.backward {
		slices.Reverse(records)
	}
	l.pending = append(l.pending, records...)
	l.advance(to)
	if b.Count() > 0 && !b.Control() {
		l.lastRank = l.rankOf(b.MaxTimestamp())
	}
	return nil
}

// choose returns the offsets of the next n records of a batch that the lane has not read and the filter chooses, in rising order.
// It copies no record, because a backward lane does not know which it wants until the batch ends.
func (w *walk) choose(ctx context.Context, l *lane, b placed, n int) (chosen []ledger.Offset, _ error) {
	from, to := l.left()
	if b.End() <= from || b.Base >= to {
		return nil, nil
	}
	before := w.effort
	err := w.view.WithSchemas(ctx, func() error {
		chosen, w.effort = nil, before
		bytes, err := w.browser.unpack(b, func(r Raw) {
			if r.Offset < from || r.Offset >= to || !l.backward && len(chosen) == n {
				return
			}
			w.effort.Records++
			if w.filter.chooses(r, w.view) {
				chosen = append(chosen[max(len(chosen)+1-n, 0):], r.Offset)
			}
		})
		w.effort.Bytes += bytes
		return err
	})
	return chosen, err
}

// keep copies the chosen records of a batch.
func (w *walk) keep(ctx context.Context, b placed, chosen []ledger.Offset) (records []Record, _ error) {
	if len(chosen) == 0 {
		return nil, nil
	}
	err := w.view.WithSchemas(ctx, func() error {
		records = nil
		_, err := w.browser.unpack(b, func(r Raw) {
			if len(records) < len(chosen) && r.Offset == chosen[len(records)] {
				records = append(records, w.view.Keep(r))
			}
		})
		return err
	})
	return records, err
}
