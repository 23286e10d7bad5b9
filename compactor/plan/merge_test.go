package plan

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/silt/silt/internal/ledger"
)

const full = 4 << 20

func row(start, end ledger.Offset, tier int16) ledger.Row {
	return ledger.Row{Tier: tier, Slices: []ledger.Slice{{Start: start, End: end, Length: int64(end - start), Merged: tier > 0}}}
}

// grow returns a partition's rows after some rounds of writing and merging. Each offset stands for one byte.
func grow(t *testing.T, rounds int, bytes func() int64) (rows []ledger.Row) {
	var head ledger.Offset
	for range rounds {
		merged := len(rows)
		for end := head + ledger.Offset(bytes()); head < end; head = rows[len(rows)-1].End() {
			rows = append(rows, row(head, min(end, head+1<<20), 0))
		}
		for _, m := range Merges(slices.Clone(rows[max(merged-MaxSmallRows, 0):]), full) {
			at := slices.IndexFunc(rows, func(r ledger.Row) bool { return r.Start() == m[0].Start() })
			rows = slices.Replace(rows, at, at+len(m), row(m[0].Start(), m[len(m)-1].End(), m.Tier()+1))
		}
		if most := 20 + int(head*300>>30); len(rows) > most {
			t.Fatalf("%d rows for %d bytes", len(rows), head)
		}
	}
	for i, r := range rows {
		if r.Tier == 0 || r.Bytes() >= 2*full || i > 0 && r.Start() != rows[i-1].End() {
			t.Fatalf("row %d is %+v", i, r)
		}
	}
	return rows
}

func TestNoByteIsMergedAFourthTimeInAThousandRoundsAtAnyPace(t *testing.T) {
	for pace := int64(1); pace < 16<<20; pace *= 3 {
		r := rand.New(rand.NewPCG(uint64(pace), 0))
		if tier := Merge(grow(t, 1000, func() int64 { return 1 + r.Int64N(2*pace) })).Tier(); tier > 3 {
			t.Errorf("%d bytes a round reach tier %d", pace, tier)
		}
	}
}

func TestSlowestPartitionStaysSmallForEver(t *testing.T) {
	if tier := Merge(grow(t, 25_000, func() int64 { return 10 })).Tier(); tier > 5 {
		t.Errorf("it reaches tier %d", tier)
	}
}

func TestNothingIsMergedAcrossAMissingRow(t *testing.T) {
	merges := Merges([]ledger.Row{row(0, 5, 0), row(6, 9, 0), row(9, 10, 0)}, full)
	if len(merges) != 2 || len(merges[0]) != 1 {
		t.Errorf("got %+v", merges)
	}
}
