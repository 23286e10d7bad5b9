package ledger

import (
	"math"
	"reflect"
	"testing"

	"github.com/silt/silt/internal/segment"
)

const batchBytes = 100

var orders = Partition{ID: 64, Shard: 0}

// A shardTest commits to one view, as a gateway would.
type shardTest struct {
	*testing.T
	view         *View
	entries      []*Entry
	transactions map[string]*Transaction
}

func newShardTest(t *testing.T) *shardTest {
	s := &shardTest{T: t, view: NewView(Tip{}, map[PartitionID]*Log{})}
	s.apply(&Entry{Created: []PartitionID{orders.ID}})
	return s
}

func (s *shardTest) apply(e *Entry) {
	s.Helper()
	if err := s.view.Apply(Tip{Seq: s.view.Tip().Seq + 1}, e); err != nil {
		s.Fatal(err)
	}
	s.entries = append(s.entries, e)
}

func (s *shardTest) decide(batches ...Batch) Decision {
	s.Helper()
	needs, rows := Needs{Partitions: []PartitionID{orders.ID}}, StoredProducers{Mark: math.MaxInt64, Producers: map[ProducerKey]Producer{}}
	var position int64
	for i := range batches {
		batches[i].Position, position = position, position+batches[i].Length
		if key, ok := batches[i].ProducerKey(); ok {
			needs.Producers, rows.Producers[key] = append(needs.Producers, key), Producer{}
		}
	}
	scratch := NewScratch()
	if !s.view.CopyTo(scratch, orders.Shard, needs, rows) {
		s.Fatal("the view lacks something")
	}
	scratch.Transactions = s.transactions
	return Decide(scratch, []Chunk{{Segment: segment.ID{Writer: 1, Number: int64(len(s.entries))}, Batches: batches}}, commitTime)
}

func (s *shardTest) commit(batches ...Batch) []Verdict {
	s.Helper()
	d := s.decide(batches...)
	if e := d.Entries[orders.Shard]; e != nil {
		s.apply(e)
	}
	return d.Verdicts[0]
}

func (s *shardTest) want(b Batch, outcome Outcome, offset Offset) {
	s.Helper()
	if v := s.commit(b)[0]; v.Outcome != outcome || v.Offset != offset {
		s.Errorf("epoch %d, sequence %d: got outcome %d at %d, want %d at %d", b.Epoch, b.Sequence, v.Outcome, v.Offset, outcome, offset)
	}
}

func (s *shardTest) log() Log {
	l, _ := s.view.Log(orders.ID)
	return l
}

func plain(count int32) Batch {
	return Batch{Partition: orders, Length: batchBytes, Count: count, Producer: -1}
}

func sequenced(epoch int16, sequence, count int32) Batch {
	return Batch{Partition: orders, Length: batchBytes, Count: count, Producer: 7, Epoch: epoch, Sequence: sequence}
}

func outcomes(verdicts []Verdict) (got []Outcome) {
	for _, v := range verdicts {
		got = append(got, v.Outcome)
	}
	return got
}

func wantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestResendOfTheLastFiveGetsItsOriginalOffset(t *testing.T) {
	s := newShardTest(t)
	for i := range int32(6) {
		s.want(sequenced(0, 2*i, 2), Stored, Offset(3*i))
		s.commit(plain(1))
	}
	for i := int32(1); i < 6; i++ {
		s.want(sequenced(0, 2*i, 2), Duplicate, Offset(3*i))
	}
	s.want(sequenced(0, 0, 2), OldDuplicate, 0)
	s.want(sequenced(0, 0, 3), OutOfOrder, 0)
	s.want(sequenced(0, 10, 1), OutOfOrder, 0)
	s.want(sequenced(0, math.MaxInt32-1, 2), OutOfOrder, 0)
	wantEqual(t, "head", s.log().Head, 18)
}

func TestWhatAResumedProducerSkippedIsNoDuplicate(t *testing.T) {
	s := newShardTest(t)
	for i := range int32(6) {
		b := sequenced(0, 7+i, 1)
		b.Resume = i == 0
		s.want(b, Stored, Offset(i))
	}
	s.want(sequenced(0, 6, 1), OutOfOrder, 0)

	for i := range int32(6) {
		s.want(sequenced(1, i, 1), Stored, Offset(6+i))
	}
	s.want(sequenced(1, 0, 1), OldDuplicate, 0)
}

func TestBatchAheadOfItsProducerIsEarly(t *testing.T) {
	s := newShardTest(t)
	s.want(sequenced(0, 5, 1), Early, NoOffset)
	s.want(sequenced(0, 0, 1), Stored, 0)
	s.want(sequenced(0, 2, 1), Early, 0)
	s.want(sequenced(1, 1, 1), Early, 0)
	wantEqual(t, "head", s.log().Head, 1)
}

func TestHigherEpochStartsAfreshAndFencesTheLower(t *testing.T) {
	s := newShardTest(t)
	s.want(sequenced(0, 0, 1), Stored, 0)
	s.want(sequenced(3, 0, 1), Stored, 1)
	s.want(sequenced(3, 0, 1), Duplicate, 1)
	s.want(sequenced(0, 1, 1), StaleEpoch, 0)
}

func TestSequenceWrapsToZero(t *testing.T) {
	s := newShardTest(t)
	resumed := sequenced(0, math.MaxInt32-1, 2)
	resumed.Resume = true
	s.want(resumed, Stored, 0)
	s.want(sequenced(0, 1, 1), Early, 0)
	s.want(sequenced(0, 0, 1), Stored, 2)
	s.want(sequenced(0, math.MaxInt32-1, 2), Duplicate, 0)
}

func TestResumeSkipsNoGapOfAKnownProducer(t *testing.T) {
	s := newShardTest(t)
	s.want(sequenced(0, 0, 1), Stored, 0)
	ahead := sequenced(0, 9, 1)
	ahead.Resume = true
	s.want(ahead, Early, 0)
}

func TestFailedBatchDropsTheRestOfItsStream(t *testing.T) {
	s := newShardTest(t)
	withdrawn, other := plain(1), plain(1)
	withdrawn.Withdrawn, other.Stream = true, 1
	wantEqual(t, "outcomes", outcomes(s.commit(plain(1), withdrawn, plain(1), other)), []Outcome{Stored, Dropped, Dropped, Stored})
}

func TestDuplicateSplitsItsSliceAndIsNeverServed(t *testing.T) {
	s := newShardTest(t)
	s.commit(sequenced(0, 0, 1), sequenced(0, 1, 1), sequenced(0, 1, 1), sequenced(0, 2, 1))
	var got [][4]int64
	for _, slice := range s.log().Recent {
		got = append(got, [4]int64{int64(slice.Start), int64(slice.End), slice.Position, slice.Length})
	}
	wantEqual(t, "slices", got, [][4]int64{{0, 2, 0, 2 * batchBytes}, {2, 3, 3 * batchBytes, batchBytes}})
}

func TestDecidingLeavesTheViewAlone(t *testing.T) {
	s := newShardTest(t)
	s.decide(sequenced(0, 0, 5))
	s.want(sequenced(0, 0, 5), Stored, 0)
}

func TestDeletedPartitionTakesNothing(t *testing.T) {
	s := newShardTest(t)
	s.apply(&Entry{Deleted: []PartitionID{orders.ID}})
	s.want(plain(1), Gone, 0)
}

func TestFullBacklogRefusesWritesUntilItIsFolded(t *testing.T) {
	s := newShardTest(t)
	for s.view.Backlog() < MaxBacklog {
		s.commit(plain(1))
	}
	head := s.log().Head
	s.want(plain(1), Dropped, 0)
	s.view.Evict(s.view.Tip().Seq)
	s.want(plain(1), Stored, head)
}
