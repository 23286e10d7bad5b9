package ledger

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/testkit/golden"
)

func TestArrivalsStayReadable(t *testing.T) {
	all := []Arrival{{7, 1_700_000_000_000, 1_700_000_300_000, 12}, {1 << 40, 1_700_000_400_000, 1_700_000_400_500, 1 << 31}}
	wantEqual(t, "arrivals", must(UnpackArrivals(golden.Check(t, "v1.arrivals", PackArrivals(all)))), all)
}

// mergedOneByOne commits a batch every hour, and merges each into the row before it.
// It returns the final row, and for each batch how much later than its true commit time the row says that it was committed.
func mergedOneByOne(count int, timestamp func(commit int64) int64) (row Row, late []int64) {
	const first, hour = 1_700_000_000_000, 3_600_000
	var batches []LogBatch
	for i := range int64(count) {
		var arrivals []Arrival
		for _, b := range batches {
			arrivals = append(arrivals, row.ArrivalOf(b))
		}
		s := Slice{Start: Offset(i), End: Offset(i + 1), CommittedAt: first + i*hour}
		batches = append(batches, LogBatch{Base: s.Start, Batch: batch.Empty(1, timestamp(s.CommittedAt))})
		arrivals = append(arrivals, Row{Slices: []Slice{s}}.ArrivalOf(batches[i]))
		row = Row{Slices: []Slice{{End: s.End, CommittedAt: s.CommittedAt, Merged: true}}, Arrivals: JoinArrivals(arrivals)}
	}
	for i, b := range batches {
		late = append(late, row.ArrivalOf(b).Latest-(first+int64(i)*hour))
	}
	return row, late
}

func TestMergedBatchNeverSeemsCommittedEarlierThanItWas(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	row, late := mergedOneByOne(300, func(commit int64) int64 {
		return []int64{commit, commit - r.Int64N(1<<32), commit + r.Int64N(1<<32), -1, math.MinInt64, math.MaxInt64}[r.IntN(6)]
	})
	wantEqual(t, "few arrivals", len(row.Arrivals) <= maxArrivals, true)
	for i, by := range late {
		if by < 0 {
			t.Errorf("batch %d seems %d ms early", i, -by)
		}
	}
}

func TestOrdinaryBatchesShareOneArrivalThatIsRightToASecond(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	row, late := mergedOneByOne(300, func(commit int64) int64 { return commit - r.Int64N(1000) })
	wantEqual(t, "arrivals", len(row.Arrivals), 1)
	for i, by := range late {
		if by < 0 || by > 1000 {
			t.Errorf("batch %d seems %d ms late", i, by)
		}
	}
}
