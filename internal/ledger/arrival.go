package ledger

import (
	"math"
	"sort"
)

const (
	// A merged row has at most maxArrivals, which are right to within finestArrival milliseconds if so few allow it.
	maxArrivals   = 16
	finestArrival = 1000
)

// An Arrival says when some consecutive batches of a merged row were committed. The row's slice knows only the newest commit,
// which can be days after the first. Ordinary batches need one Arrival between them, because their timestamps tell the rest.
type Arrival struct {
	End              Offset // The batches are those before it that no earlier Arrival covers.
	Earliest, Latest int64  // Each was committed between these times,
	Lag              int64  // and at most this long after its largest timestamp.
}

// commitOf returns the latest time at which a batch with that timestamp can have been committed.
func (a Arrival) commitOf(timestamp int64) int64 {
	return min(min(max(timestamp, 0), a.Latest)+a.Lag, a.Latest)
}

// doubt is the most by which commitOf can be too late.
func (a Arrival) doubt() int64 { return min(a.Latest-a.Earliest, a.Lag) }

func (a Arrival) join(next Arrival) Arrival {
	return Arrival{End: next.End, Earliest: min(a.Earliest, next.Earliest), Latest: max(a.Latest, next.Latest), Lag: max(a.Lag, next.Lag)}
}

// Stamped returns one batch's Arrival for that batch with another largest timestamp, as key compaction can give it.
func (a Arrival) Stamped(timestamp int64) Arrival {
	a.Lag = max(a.Latest-max(timestamp, 0), 0)
	return a
}

// ArrivalOf returns the Arrival of just one of the row's batches.
func (r Row) ArrivalOf(b LogBatch) Arrival {
	around := r.arrivalAround(b.End(), b.MaxTimestamp())
	latest := around.commitOf(b.MaxTimestamp())
	return Arrival{End: b.End(), Earliest: min(around.Earliest, latest), Latest: latest}.Stamped(b.MaxTimestamp())
}

// FirstCommit returns the latest time at which the row's first batch can have been committed.
func (r Row) FirstCommit() int64 {
	return r.arrivalAround(r.Start()+1, r.FirstStamp).commitOf(r.FirstStamp)
}

// arrivalAround returns an Arrival that covers the batch with that end and timestamp.
func (r Row) arrivalAround(end Offset, timestamp int64) Arrival {
	if i := sort.Search(len(r.Arrivals), func(i int) bool { return r.Arrivals[i].End >= end }); i < len(r.Arrivals) {
		return r.Arrivals[i]
	}
	s := r.Slices[sort.Search(len(r.Slices)-1, func(i int) bool { return r.Slices[i].End >= end })]
	if s.Merged && timestamp >= 0 { // It was merged without arrivals, so its timestamps are all there is to go by.
		return Arrival{Earliest: s.CommittedAt, Latest: s.CommittedAt}
	}
	return Arrival{Earliest: s.CommittedAt, Latest: s.CommittedAt, Lag: math.MaxInt64 / 2}
}

// JoinArrivals makes a few arrivals of many, in place. No batch's commit then seems earlier than it did.
func JoinArrivals(all []Arrival) []Arrival {
	for doubt := int64(finestArrival); ; doubt *= 2 {
		joined := all[:0]
		for _, a := range all {
			if last := len(joined) - 1; last >= 0 && joined[last].join(a).doubt() <= doubt {
				joined[last] = joined[last].join(a)
			} else {
				joined = append(joined, a)
			}
		}
		all = joined
		if len(all) <= maxArrivals {
			return all
		}
	}
}

// PackArrivals returns arrivals as an index row holds them, which is nil if there are none.
func PackArrivals(all []Arrival) []byte {
	if len(all) == 0 {
		return nil
	}
	p := newPacker(16 + 12*len(all))
	p.int(int64(len(all)))
	var last Arrival
	for _, a := range all {
		p.int(int64(a.End - last.End))
		p.int(a.Earliest - last.Earliest)
		p.int(a.Latest - a.Earliest)
		p.int(a.Lag)
		last = a
	}
	return p
}

// UnpackArrivals is the inverse of PackArrivals.
func UnpackArrivals(data []byte) ([]Arrival, error) {
	if data == nil {
		return nil, nil
	}
	u := newUnpacker(data)
	var a Arrival
	all := list(u, func() Arrival {
		a.End += Offset(u.int())
		a.Earliest += u.int()
		a.Latest = a.Earliest + u.int()
		a.Lag = u.int()
		return a
	})
	return all, u.finish("index row's arrivals")
}
