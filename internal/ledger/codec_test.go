package ledger

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/golden"
)

func sampleEntry() *Entry {
	first, second := sequenced(2, 0, 3), sequenced(2, 3, 4)
	second.Transaction = &Membership{}
	first.MaxTimestamp, second.MaxTimestamp = 1_700_000_000_000, -1
	id := segment.ID{Writer: 0x0123456789abcdef, Number: 42}
	return &Entry{
		Created: []PartitionID{64, 128},
		Appends: []Append{
			{64, Slice{End: 7, Segment: id, SegmentBytes: 4096, Position: 56, Length: 200, MaxTimestamp: 1_700_000_000_000, CommittedAt: 1_700_000_000_123}},
			{64, markerSlice(Marker{Aborted, Identity{7, 3}}, 7, 1_700_000_000_123)},
			{128, Slice{Start: 1 << 40, End: 1<<40 + 1, Segment: id, SegmentBytes: 4096, Position: 256, Length: 3836, MaxTimestamp: -1, CommittedAt: 1_700_000_000_123}},
		},
		Producers: []ProducerChange{
			{ProducerKey{64, 7}, Producer{}.after(&first, 0, 5).after(&second, 3, 1_700_000_000_123)},
			{Key: ProducerKey{128, 3}},
		},
		Aborts:  []Abort{{64, AbortedTransaction{OpenTransaction{7, 0}, 7, 8}}},
		Starts:  []NewStart{{128, 9}},
		Deleted: []PartitionID{192},
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestVersion1StaysReadable(t *testing.T) {
	e := sampleEntry()
	e.Appends[2].Slice.Spooled = true
	wantEqual(t, "entry", must(UnpackEntry(golden.Check(t, "v1.entry", e.Pack()))), e)
	slices := []Slice{e.Appends[0].Slice, e.Appends[1].Slice, e.Appends[2].Slice}
	wantEqual(t, "slices", must(UnpackSlices(golden.Check(t, "v1.slices", PackSlices(slices)))), slices)
	merged := slices[:1:1]
	merged[0].SegmentBytes, merged[0].Merged, merged[0].Checksum, merged[0].Vacant = 0, true, 0xfedcba98, 2
	merged[0].Undated = true
	wantEqual(t, "merged slice", must(UnpackSlices(golden.Check(t, "v1.merged-slice", PackSlices(merged)))), merged)
	p := e.Producers[0].Producer
	wantEqual(t, "producer", must(UnpackProducer(golden.Check(t, "v1.producer", p.Pack()))), p)
	resuming := sequenced(2, 7, 3)
	p = Producer{}.after(&resuming, 4, 5)
	wantEqual(t, "resumed producer", must(UnpackProducer(golden.Check(t, "v1.resumed-producer", p.Pack()))), p)
	txn := &Transaction{
		Identity: Identity{7, 3}, Last: Identity{7, 2}, Retired: 5, State: Ongoing, Serial: 9, TimeoutMs: 60_000,
		StartedAt: 1_700_000_000_000, Partitions: []Partition{{64, 0}, {129, 1}}, Groups: []string{"", "billing"},
	}
	wantEqual(t, "transaction", must(UnpackTransaction(golden.Check(t, "v1.transaction", txn.Pack()))), txn)
}

func TestCutPaddedOrNewerEntryIsUnreadable(t *testing.T) {
	packed := sampleEntry().Pack()
	bad := [][]byte{append([]byte{versionHiding}, packed[1:]...), append([]byte{versionHiding + 1}, packed[1:]...), append(sampleEntry().Pack(), 0)}
	for n := range packed {
		bad = append(bad, packed[:n])
	}
	for _, data := range bad {
		if _, err := UnpackEntry(data); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%x: got %v", data, err)
		}
	}
}

func FuzzUnpackEntry(f *testing.F) {
	f.Add(sampleEntry().Pack())
	f.Add(hidingEntry().Pack())
	f.Fuzz(func(t *testing.T, data []byte) {
		if e, err := UnpackEntry(data); err == nil {
			wantEqual(t, "repacked", must(UnpackEntry(e.Pack())), e)
		}
	})
}

// Whatever producers send, the packed entries must lead to the state that Decide reached, whether they are replayed or folded.
func TestReplayAndFoldAgreeWithTheDecisions(t *testing.T) {
	for seed := range uint64(200) {
		r, s := rand.New(rand.NewPCG(seed, 0)), newShardTest(t)
		var stored Offset
		for range 30 {
			batches := make([]Batch, 1+r.IntN(4))
			for i := range batches {
				batches[i] = sequenced(int16(r.IntN(20)/19), r.Int32N(6), 1+r.Int32N(2))
				batches[i].Producer, batches[i].Stream, batches[i].MaxTimestamp = ProducerID(r.IntN(4)-1), r.Uint64N(3), r.Int64()
			}
			for i, v := range s.commit(batches...) {
				if v.Outcome == Stored {
					wantEqual(t, "offset", v.Offset, stored)
					stored += Offset(batches[i].Count)
				}
			}
		}
		replay := &shardTest{T: t, view: NewView(Tip{}, map[PartitionID]*Log{})}
		for _, e := range s.entries {
			replay.apply(must(UnpackEntry(e.Pack())))
		}
		wantEqual(t, "replayed view", replay.view, s.view)
		folded := Fold(replay.entries)
		wantEqual(t, "folded log", folded.Logs, []FoldedLog{{Partition: orders.ID, Head: stored, Slices: s.log().Recent}})
		wantEqual(t, "folded producers", len(folded.Producers), len(s.view.producers))
		for _, c := range folded.Producers {
			wantEqual(t, "folded producer", c.Producer, s.view.producers[c.Key].Producer)
		}
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}
