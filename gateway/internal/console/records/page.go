package records

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/show"
)

const (
	// AllPartitions is the Partition of a query that reads the whole topic.
	AllPartitions = -1
	// MaxLimit is the most records that a page may have.
	MaxLimit = 500
	// timeLookups is how many partitions look up a time at once.
	timeLookups = 8
)

var pageBudget = budget{time: 2 * time.Second, bytes: 256 << 20}

// A Query says which of a topic's records to read. It stays the same from page to page.
type Query struct {
	Partition int
	Filter    Filter
	From      *show.Place // The first page goes forwards from here. If it is nil, that page goes backwards from the end.
	View      View
	Limit     int
}

// A Step leads from a page to the records before or after it. The zero Step leads to the first page.
type Step struct {
	Cursor string
	Older  bool
}

// A Page is the records between two cursors that the query's filter chooses.
type Page struct {
	Records      []Record // The newest is first, unless the query has a From.
	Older, Newer string   // The cursors at its two ends. One is empty if nothing lies beyond it.

	Backward bool // It was read towards older records.
	Effort   Effort
	Left     ledger.Offset // At most so many offsets are still to be read in that direction.
	Stopped  bool          // It is neither full nor the last, because its budget was spent or because of Err.
	Err      error         // Some records could not be read. The cursors are still right.

	Bands  int   // In how many bands the query reads.
	Band   []int // The partitions of the band in which the page ends.
	Absent []int // Those of them that have records to come, and none on this page.
}

// Read returns one page. Paging on in one direction gives each record once, if it existed from the first page to the last.
func (b *Browser) Read(ctx context.Context, topic []Partition, q Query, step Step) (Page, error) {
	return b.read(ctx, topic, q, step, pageBudget)
}

func (b *Browser) read(ctx context.Context, topic []Partition, q Query, step Step, spend budget) (Page, error) {
	t := &tour{Query: q, walk: b.newWalk(q, spend), topic: topic, backward: q.From == nil, cursor: cursor{partitions: len(topic)}}
	if step.Cursor != "" {
		var err error
		if t.cursor, err = q.decode(topic, step.Cursor); err != nil {
			return Page{}, err
		}
		t.backward = step.Older
	}
	t.bands = q.bands(t.cursor.partitions)
	if err := t.enter(ctx, t.cursor.band, t.cursor.offsets); err != nil {
		return Page{}, err
	}
	var behind string
	if _, some := t.beyond(!t.backward); some && (step.Cursor != "" || len(t.bands) == 1) {
		behind = q.encode(topic, t.here())
	}
	err := t.run(ctx)
	return t.page(behind, err), nil
}

// A tour takes a walk through a query's bands.
type tour struct {
	Query
	walk     *walk
	topic    []Partition
	bands    [][]int
	backward bool
	cursor   cursor // The lanes have the offsets that are current.
	lanes    []*lane
}

// stride is 1 if reading in a direction leads to the later bands, and -1 if it leads to the earlier ones.
func (t *tour) stride(backward bool) int {
	if backward == (t.From == nil) {
		return 1
	}
	return -1
}

func (t *tour) run(ctx context.Context) error {
	for {
		if err := t.walk.merge(ctx, t.lanes); err != nil {
			return err
		}
		next := t.cursor.band + t.stride(t.backward)
		if t.walk.full() || t.walk.spent() || next < 0 || next == len(t.bands) {
			return nil
		}
		if err := t.enter(ctx, next, nil); err != nil {
			return err
		}
		t.walk.moved = true
	}
}

// enter makes the lanes of a band. They begin at the offsets, or at the band's edge if there are none.
func (t *tour) enter(ctx context.Context, band int, offsets []ledger.Offset) error {
	partitions := make([]Partition, len(t.bands[band]))
	for i, index := range t.bands[band] {
		partitions[i] = t.topic[index]
	}
	// With one band, a visitor can page back past From. With more, that would mix one band's past into another's future.
	var floor show.Place
	if t.From != nil && (t.backward && len(t.bands) > 1 || !t.backward && offsets == nil) {
		floor = *t.From
	}
	floors, err := t.walk.browser.Offsets(ctx, partitions, floor)
	if err != nil {
		return err
	}
	t.cursor.band, t.lanes = band, nil
	for i, p := range partitions {
		at, end := floors[i], p.Log.Head
		if t.backward {
			at, end = end, at
		}
		if offsets != nil {
			at = min(max(offsets[i], floors[i]), p.Log.Head)
		}
		t.lanes = append(t.lanes, newLane(p, at, end, t.backward))
	}
	return nil
}

// Offsets returns the offset that a place names in each partition, or the nearest that the partition has.
func (b *Browser) Offsets(ctx context.Context, partitions []Partition, place show.Place) ([]ledger.Offset, error) {
	offsets := make([]ledger.Offset, len(partitions))
	set := func(i int, offset ledger.Offset) {
		offsets[i] = min(max(offset, partitions[i].Log.Start), partitions[i].Log.Head)
	}
	var asked []int
	for i, p := range partitions {
		set(i, ledger.Offset(place.Offset))
		if place.Time != nil && p.Log.Start < p.Log.Head {
			asked = append(asked, i)
		}
	}
	for some := range slices.Chunk(asked, timeLookups) {
		err := b.inTurn(ctx, func() (int64, error) {
			var lookups errgroup.Group
			for _, i := range some {
				lookups.Go(func() error {
					offset, err := b.source.offsetAt(ctx, partitions[i], place.Millis())
					set(i, offset)
					return err
				})
			}
			return int64(len(some)) * roundCost, lookups.Wait()
		})
		if err != nil {
			return nil, err
		}
	}
	return offsets, nil
}

func (t *tour) here() cursor {
	c := cursor{partitions: t.cursor.partitions, band: t.cursor.band}
	for _, l := range t.lanes {
		c.offsets = append(c.offsets, l.cut())
	}
	return c
}

// beyond counts the offsets on one side of where the tour is. The count leaves out jumps, so it can be 0 although there are some.
func (t *tour) beyond(backward bool) (count ledger.Offset, some bool) {
	add := func(from, to ledger.Offset) { count, some = count+ledger.Distance(from, to), some || from < to }
	for _, l := range t.lanes {
		switch {
		case backward && l.backward:
			add(l.end, l.cut())
		case backward:
			add(l.Log.Start, l.cut())
		default:
			add(l.cut(), l.Log.Head)
		}
	}
	for band := t.cursor.band + t.stride(backward); 0 <= band && band < len(t.bands); band += t.stride(backward) {
		for _, i := range t.bands[band] {
			add(t.topic[i].Log.Start, t.topic[i].Log.Head)
		}
	}
	return count, some
}

func (t *tour) page(behind string, err error) Page {
	p := Page{Records: t.walk.found, Backward: t.backward, Effort: t.walk.effort, Err: err, Bands: len(t.bands), Band: t.bands[t.cursor.band]}
	left, more := t.beyond(t.backward)
	p.Left, p.Stopped, p.Older = left, more && !t.walk.full(), behind
	if more {
		p.Newer = t.encode(t.topic, t.here())
	}
	if t.backward {
		p.Older, p.Newer = p.Newer, p.Older
	}
	if t.stride(t.backward) < 0 {
		slices.Reverse(p.Records)
	}
	for _, l := range t.lanes {
		if l.shown == 0 && !l.finished() {
			p.Absent = append(p.Absent, l.Index)
		}
	}
	return p
}
