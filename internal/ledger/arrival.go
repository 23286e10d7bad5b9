package ledger

import (
	"math"
	"sort"
)

const (
	// A merged row has at most maxArrivals arrivals. They give each batch's commit time to within finestArrival
	// milliseconds, or less exactly if that would take more of them.
	maxArrivals   = 16
	finestArrival = 1000
)

// An Arrival says when some consecutive batches of a merged row were committed. Retention needs that, and the row's slice
// records only the newest commit, which can be days after the first. Batches that were committed soon after their
// timestamps, as is usual, can all share one Arrival, because each one's timestamp plus Lag is close to its commit time.
type Arrival struct {
	End              Offset // The Arrival covers the batches before End that no earlier Arrival covers.
	Earliest, Latest int64  // Each batch was committed between these times.
	Lag              int64  // Each batch was committed at most this long after its largest timestamp.
}

// commitOf returns the latest time at which a batch with that timestamp can have been committed.
func (a Arrival) commitOf(timestamp int64) int64 {
	return min(min(max(timestamp, 0), a.Latest)+a.Lag, a.Latest)
}

// maxError is the most by which the result of commitOf can be later than the true commit time.
func (a Arrival) maxError() int64 { return min(a.Latest-a.Earliest, a.Lag) }

func (a Arrival) join(next Arrival) Arrival {
	return Arrival{End: next.End, Earliest: min(a.Earliest, next.Earliest), Latest: max(a.Latest, next.Latest), Lag: max(a.Lag, next.Lag)}
}

// Stamped takes the Arrival of a single batch, and recomputes its Lag for a new largest timestamp.
// A batch's largest timestamp can change when key compaction removes some of its records.
func (a Arrival) Stamped(timestamp int64) Arrival {
	a.Lag = max(a.Latest-max(timestamp, 0), 0)
	return a
}

// ArrivalOf returns an Arrival that covers only the given batch of the row.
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
	if s.Compacted() && timestamp >= 0 { // The row was merged without arrivals, so the batch's timestamp stands for its commit time.
		return Arrival{Earliest: s.CommittedAt, Latest: s.CommittedAt}
	}
	return Arrival{Earliest: s.CommittedAt, Latest: s.CommittedAt, Lag: math.MaxInt64 / 2}
}

// JoinArrivals joins neighbouring arrivals until at most maxArrivals are left, and overwrites its argument.
// Joining can make a batch's commit seem later, but never earlier, so retention never drops a batch too soon.
func JoinArrivals(all []Arrival) []Arrival {
	for tolerance := int64(finestArrival); ; tolerance *= 2 {
		joined := all[:0]
		for _, a := range all {
			if last := len(joined) - 1; last >= 0 && joined[last].join(a).maxError() <= tolerance {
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

// PackArrivals encodes arrivals for an index row. It returns nil if there are none.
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
