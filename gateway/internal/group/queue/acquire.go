package queue

import (
	"cmp"
	"math"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
)

// maxOvershoot is how far beyond Rules.MaxLocks a batch is delivered in order to keep it whole. It bounds the size of a state.
const maxOvershoot = 1 << 15

// maxStranded is how many stranded records a partition goes on without. It bounds the size of a state too.
const maxStranded = 1 << 15

// An Offer is a part of a partition that is worth reading, because it has available records.
type Offer struct {
	sharestate.Range
	Records int64
	AtHead  bool // A longer log would have given more.
}

// Offer returns where the first of the available records before head lie, up to so many of them. It changes nothing.
func (p *Partition) Offer(rules Rules, head ledger.Offset, most int64) (o Offer) {
	if !p.Started() {
		return o
	}
	limit := p.limit(rules)
	for _, r := range p.available() {
		if r.fresh() {
			r.To = min(r.To, limit)
		}
		if n := min(int64(min(r.To, head)-r.From), most-o.Records); n > 0 {
			if o.Records == 0 {
				o.From = r.From
			}
			o.To, o.Records = r.From+ledger.Offset(n), o.Records+n
		}
	}
	o.AtHead = o.Records < most && head < limit
	return o
}

// limit is the offset from which no record is delivered for the first time. Stranded records do not hold it back.
func (p *Partition) limit(rules Rules) ledger.Offset {
	oldest, stranded := p.start, int64(0)
	for _, r := range p.runs {
		if r.stranded {
			stranded += r.Len()
		}
		if !r.stranded && r.Status != sharestate.Done || stranded > maxStranded {
			break
		}
		oldest = r.To
	}
	return oldest + min(ledger.Offset(rules.MaxLocks), math.MaxInt64-oldest)
}

// available returns the runs of available records. The last is all that lies beyond the end.
func (p *Partition) available() (runs []run) {
	for _, r := range p.runs {
		if r.Status == sharestate.Available {
			runs = append(runs, r)
		}
	}
	return append(runs, run{Run: sharestate.Run{Range: sharestate.Range{From: p.end(), To: math.MaxInt64}}})
}

// A Reading is what a gateway has found in the log: every batch that has an offset in the range, in order. An offset in the range
// that no batch has is not to be delivered. Key compaction or a jump has left it empty, or it is a marker or was aborted.
type Reading struct {
	sharestate.Range
	Batches []sharestate.Range
}

// voids returns the offsets of the reading that no batch has.
func (r Reading) voids() (voids []sharestate.Range) {
	next := r.From
	for _, b := range r.Batches {
		if b.From > next {
			voids = append(voids, sharestate.Range{From: next, To: b.From})
		}
		next = max(next, b.To)
	}
	if r.To > next {
		voids = append(voids, sharestate.Range{From: next, To: r.To})
	}
	return voids
}

// An Appetite says how many records a member wants.
type Appetite struct {
	MaxRecords int64
	Exact      bool  // MaxRecords is a limit. Otherwise the last batch is delivered whole.
	BatchSize  int64 // Unless Exact is set, a Delivery ends at the first batch that makes it this long.
}

// A Delivery is records that a member has acquired.
type Delivery struct {
	sharestate.Range
	Count int16 // 1 for the first delivery.
}

// Acquire locks the available records of a reading for a member, as far as its appetite and the rules go.
func (p *Partition) Acquire(now time.Time, rules Rules, holder sharestate.Holder, read Reading, want Appetite) []Delivery {
	if !p.Started() {
		return nil
	}
	p.edit(read.voids(), func(_ int, r *run) {
		if r.Status == sharestate.Available {
			p.finish(r)
		}
	})
	c := choice{rules: rules, want: want, limit: p.limit(rules)}
	c.from(read.Batches, p.available())
	ranges := make([]sharestate.Range, len(c.deliveries))
	for i, d := range c.deliveries {
		ranges[i] = d.Range
	}
	p.edit(ranges, func(i int, r *run) {
		r.Status, r.Deliveries, r.Holder = sharestate.Acquired, r.Deliveries+1, holder
		r.until, r.width = now.Add(rules.LockDuration), cmp.Or(r.width, ranges[i].Len())
	})
	p.tally.Delivered += c.records
	p.reached = max(p.reached, p.end())
	return c.deliveries
}

// A choice gathers the records of one acquisition.
type choice struct {
	rules Rules
	want  Appetite
	limit ledger.Offset

	deliveries []Delivery
	records    int64
	suspects   int16 // If it is not 0, only records with this many deliveries are taken.
}

// from takes the records that lie both in a batch and in an available run.
func (c *choice) from(batches []sharestate.Range, available []run) {
	for _, b := range batches {
		if c.records >= c.want.MaxRecords {
			return
		}
		for available[0].To <= b.From {
			available = available[1:]
		}
		for _, r := range available {
			if r.From >= b.To {
				break
			}
			r.From, r.To = max(r.From, b.From), min(r.To, b.To)
			if !c.admits(r) {
				return
			}
			c.take(r)
		}
	}
}

// admits reports whether the records may join those that are taken. One bad record can fail all that are delivered with it. So
// from half the limit on, records go with ever fewer others, and alone on their last delivery.
func (c *choice) admits(r run) bool {
	half := max(2, (c.rules.DeliveryLimit+1)/2)
	switch {
	case c.suspects != 0:
		return r.Deliveries == c.suspects
	case r.Deliveries < half:
		return true
	case c.records > 0:
		return false
	}
	most := max(1, r.width>>(r.Deliveries-half+1))
	if r.Deliveries >= c.rules.DeliveryLimit-1 {
		most = 1
	}
	c.suspects, c.want.Exact, c.want.MaxRecords = r.Deliveries, true, min(most, c.want.MaxRecords)
	return true
}

func (c *choice) take(r run) {
	if r.fresh() && (c.want.Exact || r.From >= c.limit) {
		r.To = min(r.To, c.limit)
	} else if r.fresh() && r.To-c.limit > maxOvershoot {
		r.To = c.limit + maxOvershoot
	}
	if room := c.want.MaxRecords - c.records; c.want.Exact && r.Len() > room {
		r.To = r.From + ledger.Offset(room)
	}
	if r.Len() <= 0 {
		return
	}
	c.records += r.Len()
	if n := len(c.deliveries); n > 0 {
		last := &c.deliveries[n-1]
		long := !c.want.Exact && c.want.BatchSize > 0 && last.Len() >= c.want.BatchSize
		if last.To == r.From && last.Count == r.Deliveries+1 && !long {
			last.To = r.To
			return
		}
	}
	c.deliveries = append(c.deliveries, Delivery{Range: r.Range, Count: r.Deliveries + 1})
}
