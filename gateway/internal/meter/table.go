package meter

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/internal/traffic"
)

const (
	// A rate is the mean of so many periods, of which the last is still running.
	periods      = 4
	periodLength = 5 * time.Second

	// requestWeight is how many bytes a request counts for when entries are weighed.
	requestWeight = 4 << 10
	// fading is what is left of a weight after a period. It halves in about half a minute.
	fading = 0.9
)

// A table has the counts of a bounded number of names, and keeps the heavy ones however many others come.
//
// It is Misra and Gries's summary, pruned in batches. When it is full, it forgets the lighter half and takes the median weight
// off the rest. Without that subtraction, a heavy newcomer could be forgotten again and again before it had outweighed the old
// entries. A name with more than 2/limit of the recent weight is never forgotten.
type table struct {
	limit     int
	entries   map[traffic.Names]*entry
	forgotten entry // The sum of the entries that were pruned.
}

func newTable(limit int) table { return table{limit: limit, entries: map[traffic.Names]*entry{}} }

type entry struct {
	period int64                  // The period up to which recent and weight have been brought.
	recent [periods]traffic.Usage // Indexed by period, modulo their number.
	weight float64
	total  traffic.Usage
	// unscraped is the part of total that the metrics have yet to take.
	unscraped traffic.Usage

	lastRequest, lastFailure uint64
}

// A stamp says when a part is counted, and which request it belongs to.
type stamp struct {
	period  int64
	request uint64
	api     traffic.API
}

func (t *table) add(names traffic.Names, at stamp, p Part) {
	e := t.entries[names]
	if e == nil {
		e = t.insert(names, at.period)
	}
	e.advance(at.period)
	c := traffic.Counts{Bytes: float64(p.Bytes), Records: float64(p.Records)}
	if e.lastRequest != at.request {
		e.lastRequest, c.Requests = at.request, 1
	}
	if p.Failed && e.lastFailure != at.request {
		e.lastFailure, c.Errors = at.request, 1
	}
	e.weight += c.Bytes + c.Requests*requestWeight
	for _, u := range [...]*traffic.Usage{&e.recent[e.period%periods], &e.total, &e.unscraped} {
		sum := u.Of(at.api)
		*sum = sum.Plus(c)
	}
}

func (t *table) insert(names traffic.Names, period int64) *entry {
	if len(t.entries) >= t.limit {
		t.prune(period)
	}
	// A name may be part of a larger string, which it would keep in memory.
	names.Principal, names.ClientID = strings.Clone(names.Principal), strings.Clone(names.ClientID)
	e := &entry{period: period}
	t.entries[names] = e
	return e
}

func (t *table) prune(period int64) {
	weights := make([]float64, 0, len(t.entries))
	for _, e := range t.entries {
		e.advance(period)
		weights = append(weights, e.weight)
	}
	slices.Sort(weights)
	median := weights[len(weights)/2]
	t.forgotten.advance(period)
	for names, e := range t.entries {
		e.weight -= median
		if e.weight <= 0 {
			t.forgotten.absorb(e)
			delete(t.entries, names)
		}
	}
}

// advance brings an entry up to a period. It never goes back, although callers read the clock before they take the lock.
func (e *entry) advance(period int64) {
	if period <= e.period {
		return
	}
	for p := max(e.period+1, period-periods+1); p <= period; p++ {
		e.recent[p%periods] = traffic.Usage{}
	}
	e.weight *= math.Pow(fading, float64(period-e.period))
	e.period = period
}

func (e *entry) absorb(other *entry) {
	for i := range e.recent {
		e.recent[i].Add(&other.recent[i])
	}
	e.total.Add(&other.total)
	e.unscraped.Add(&other.unscraped)
}

// A window is the time over which rates are taken.
type window struct {
	period  int64 // The last one.
	seconds float64
}

func (e *entry) row(names traffic.Names, w window) *traffic.Row {
	e.advance(w.period)
	row := &traffic.Row{Names: names, Total: e.total}
	for i := range e.recent {
		row.Rate.Add(&e.recent[i])
	}
	row.Rate.Scale(1 / w.seconds)
	return row
}

// rows returns a row for each entry that has all of the wanted names that are not empty.
func (t *table) rows(wanted traffic.Names, w window) (rows []*traffic.Row) {
	fits := func(name, wanted string) bool { return wanted == "" || name == wanted }
	for names, e := range t.entries {
		if fits(names.Topic, wanted.Topic) && fits(names.Principal, wanted.Principal) && fits(names.ClientID, wanted.ClientID) {
			rows = append(rows, e.row(names, w))
		}
	}
	return rows
}

// list is rows, with the forgotten entries as its others if no name is wanted.
func (t *table) list(wanted traffic.Names, w window) traffic.List {
	list := traffic.List{Rows: t.rows(wanted, w)}
	if wanted == (traffic.Names{}) {
		list.Others = *t.forgotten.row(wanted, w)
	}
	return list
}
