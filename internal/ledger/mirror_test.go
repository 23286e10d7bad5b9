package ledger

import (
	"testing"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/golden"
)

func mirroredSlice() Slice {
	return Slice{
		Start: 100, End: 120, Segment: segment.ID{Writer: 7, Number: 9}, SegmentBytes: 900, Position: 32, Length: 800,
		MaxTimestamp: 5, CommittedAt: 1000, Merged: true, Checksum: 77,
	}
}

func TestAMirrorsEntryStaysReadable(t *testing.T) {
	s, entries := NewScratch(), Entries{}
	s.open[0] = true
	s.AssumeCreated(64)
	one, two := Identity{1, 3}, Identity{2, 0}
	c := Copy{Partition: Partition{ID: 64}, Resume: 100, Start: 100, Slices: []Slice{mirroredSlice()}, Turns: []Turn{
		{one, 100, Ongoing}, {two, 105, Ongoing}, {one, 110, Aborted},
	}}
	wantEqual(t, "outcome", Mirror(s, entries, c, 1000), Stored)
	wantEqual(t, "a repeat", Mirror(s, entries, c, 1000), OutOfOrder)
	e := must(UnpackEntry(golden.Check(t, "v3.mirror-entry", entries[0].Pack())))
	wantEqual(t, "entry", e, entries[0])
	wantEqual(t, "aborts", e.Aborts, []Abort{{64, AbortedTransaction{OpenTransaction{1, 100}, 110, 105}}})
}

// Otherwise old records that the source still had would expire the moment that their topic is promoted.
func TestAMirroredBatchArrivesAtItsCommit(t *testing.T) {
	row := Rows(Partition{}, []Slice{mirroredSlice()})[0]
	wantEqual(t, "arrival", row.ArrivalOf(LogBatch{Base: 100, Batch: batch.Empty(20, 5)}).Latest, 1000)
}

func TestAHoleIsRefusedOnceItCanHaveHeldAnOpenTransactionsMarker(t *testing.T) {
	const openedAt, markerLife = 1000, 600
	one, two := Identity{1, 3}, Identity{2, 0}
	for name, c := range map[string]struct {
		hole  Offset
		turns []Turn
		now   int64
		want  Outcome
	}{
		"soon after its records":        {105, nil, openedAt + 299, Stored},
		"long after its records":        {105, nil, openedAt + 300, NoTransaction},
		"without a hole":                {0, nil, openedAt + 300, Stored},
		"after more of its records":     {105, []Turn{{one, 100, Ongoing}}, openedAt + 300, Stored},
		"after its marker":              {105, []Turn{{one, 100, Aborted}}, openedAt + 300, Stored},
		"after another's marker":        {105, []Turn{{two, 100, Aborted}}, openedAt + 300, NoTransaction},
		"before what may be a next one": {105, []Turn{{one, 110, Ongoing}, {one, 111, Committed}}, openedAt + 300, NoTransaction},
	} {
		s := NewScratch()
		s.open[0], s.logs[64] = true, Log{Head: 100, Open: []OpenTransaction{{1, 90}}}
		s.Producers[ProducerKey{64, 1}] = Producer{WrittenAt: openedAt, Open: true, OpenSince: 90}
		copied := Copy{
			Partition: Partition{ID: 64}, From: 100, Resume: 100, Slices: []Slice{mirroredSlice()}, Turns: c.turns, Hole: c.hole, MarkerLife: markerLife,
		}
		wantEqual(t, name, Mirror(s, Entries{}, copied, c.now), c.want)
	}
}
