package compactor

import (
	"strings"
	"sync/atomic"
	"testing"
)

func TestBusyPartitionsAreMergedSideBySideAndShareTheirGETs(t *testing.T) {
	const segments = 12
	r := newRig(t)
	a, b, c, w := r.topic("a"), r.topic("b"), r.topic("c"), r.worker()
	// Each slice is full, and three fill a merged segment.
	record := []string{"k=" + strings.Repeat("x", int(w.sizes.fullSlice))}
	for range segments {
		r.produce(send{to: a, records: record}, send{to: b, records: record}, send{to: c, records: record})
		r.check(w.catchUp(r.Context()))
	}
	var gets atomic.Int64
	w.after = func(op string) error {
		if op == "get" {
			gets.Add(1)
		}
		return nil
	}
	w.round()
	r.want("merged slices", r.number(`SELECT count(*) FROM slices WHERE tier > 0`), 3*segments)
	r.want("GETs", gets.Load(), int64(segments))
}
