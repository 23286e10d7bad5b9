package ledger

import (
	"errors"
	"testing"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/golden"
)

func slicesAroundAGap() []Slice {
	in := segment.ID{Writer: 7, Number: 9}
	return []Slice{
		{Start: 520, End: 523, Segment: in, SegmentBytes: 400, Position: 44, Length: 300, MaxTimestamp: 90, CommittedAt: 100},
		gapSlice(523, 523+Leap, 200),
		markerSlice(Marker{Outcome: Aborted, Identity: Identity{Producer: 4, Epoch: 2}}, 523+Leap, 201),
		{Start: 524 + Leap, End: 525 + Leap, Segment: in, SegmentBytes: 800, Position: 500, Length: 80, MaxTimestamp: 95, CommittedAt: 210},
	}
}

func TestVersion3StaysReadable(t *testing.T) {
	all := slicesAroundAGap()
	wantEqual(t, "row", must(UnpackSlices(golden.Check(t, "v3.row", PackSlices(all)))), all)
	e := &Entry{Appends: []Append{{Partition: 64, Slice: all[1]}, {Partition: 128, Slice: gapSlice(0, Leap, 200)}}}
	wantEqual(t, "entry", must(UnpackEntry(golden.Check(t, "v3.entry", e.Pack()))), e)

	asVersion1 := PackSlices(all)
	asVersion1[0] = Version
	wantError(t, "a gap under version 1", errorOf(UnpackSlices(asVersion1)), ErrUnreadable)
}

func TestGapIsServedAsAnEmptyBatchAtItsEnd(t *testing.T) {
	gap := slicesAroundAGap()[1]
	batches := must(gap.AppendBatches(nil, nil, false))
	wantEqual(t, "batches", len(batches), 1)
	wantEqual(t, "its end", batches[0].End(), gap.End)
	wantEqual(t, "its records", batches[0].Count(), 0)
	wantEqual(t, "its size", int64(len(batches[0].Batch)), gap.Length)
}

func TestDistanceLeavesGapsOut(t *testing.T) {
	for _, c := range []struct{ from, to, want Offset }{
		{5, 9, 4}, {9, 5, 0}, {523, 523 + Leap, 0}, {500, 530 + Leap, 30}, {500, 530 + 3*Leap, 30}, {600, 530 + Leap, 0}, {523 + Leap, 530 + Leap, 7},
	} {
		wantEqual(t, "distance", Distance(c.from, c.to), c.want)
	}
}

// jumped returns a transactional id whose last known identity was producer 5 at epoch 3, and that a jump has given to producer Leap.
func jumped() *Transaction {
	txn := &Transaction{Identity: Identity{5, 3}, Last: Identity{5, 2}, Retired: -1, State: Committed}
	txn.Jump(Leap)
	return must(UnpackTransaction(txn.Pack()))
}

func TestProducerCannotCommitAcrossAJump(t *testing.T) {
	for _, was := range []Identity{{5, 3}, {5, 900}, {8, 0}} {
		for _, implicit := range []bool{false, true} {
			txn, sender := jumped(), Sender{Identity: was, Implicit: implicit}
			wantError(t, "enrol", txn.Enrol(was, []Partition{orders}, nil, 1), ErrLost)
			wantError(t, "write", txn.AdmitBatch(sender, orders), ErrLost)
			wantError(t, "commit", errorOf(txn.End(sender, true, 0)), ErrLost)
		}
	}
}

func TestProducerAbortsAndGoesOnAfterAJump(t *testing.T) {
	was := Identity{5, 900}
	for _, implicit := range []bool{false, true} {
		txn := jumped()
		txn.Jump(2 * Leap) // The first recovery was stopped, and run again.
		for range 2 {      // The first answer was lost.
			wantError(t, "abort", errorOf(txn.End(Sender{Identity: was, Implicit: implicit}, false, 0)), nil)
		}
		for range 2 {
			wantError(t, "init", errorOf(txn.Init(was, 1000, 0)), nil)
		}
		wantEqual(t, "identity", txn.Identity, Identity{Producer: 2 * Leap})
		wantError(t, "enrol", txn.Enrol(txn.Identity, []Partition{orders}, nil, 1), nil)
	}
}

func TestOnlyOneProducerGetsTheIdentityOfAJump(t *testing.T) {
	txn := jumped()
	if _, err := txn.Init(Identity{5, 2}, 1000, 0); !errors.Is(err, ErrFenced) {
		t.Errorf("a producer that was fenced before the loss got %v", err)
	}
	wantError(t, "the first", errorOf(txn.Init(Identity{5, 4}, 1000, 0)), nil)
	wantError(t, "the second", errorOf(txn.Init(Identity{5, 3}, 1000, 0)), ErrFenced)
}
