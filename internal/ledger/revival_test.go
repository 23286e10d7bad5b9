package ledger

import (
	"testing"

	"github.com/silt/silt/internal/testkit/golden"
)

func hidingEntry() *Entry {
	return &Entry{Deleted: []PartitionID{64}, Hidden: []PartitionID{128, 192}, Revived: []Revival{{256, 1 << 40}, {320, 0}}}
}

func TestVersion2StaysReadable(t *testing.T) {
	wantEqual(t, "entry", must(UnpackEntry(golden.Check(t, "v2.entry", hidingEntry().Pack()))), hidingEntry())
}

func stamped(sequence int32, timestamp int64) Batch {
	b := sequenced(0, sequence, 1)
	b.MaxTimestamp = timestamp
	return b
}

// revivedAfter returns a shard whose partition took a producer's first n batches, and was then hidden and revived.
func revivedAfter(t *testing.T, n int32) *shardTest {
	s := newShardTest(t)
	for i := range n {
		s.want(stamped(i, 100), Stored, Offset(i))
	}
	s.apply(&Entry{Hidden: []PartitionID{orders.ID}})
	s.want(stamped(n, 100), Gone, 0)
	s.apply(&Entry{Revived: []Revival{{orders.ID, Offset(n)}}})
	return s
}

func TestRetryAcrossARevivalIsADuplicate(t *testing.T) {
	s := revivedAfter(t, 3)
	s.want(stamped(2, 100), Duplicate, 2)
	s.want(stamped(3, 100), Stored, 3)
	s.want(stamped(2, 100), Duplicate, 2)
}

func TestProducerThatCountsAfreshAfterARevivalLosesNothing(t *testing.T) {
	for _, n := range []int32{1, 3, 2 * rememberedBatches} {
		s := revivedAfter(t, n)
		if n > 1 {
			s.want(stamped(1, 200), Early, NoOffset)
		}
		s.want(stamped(0, 200), Stored, Offset(n))
		s.want(stamped(1, 200), Stored, Offset(n)+1)
		s.want(stamped(0, 200), Duplicate, Offset(n))
	}
}

func TestProducerThatWentOnInAnotherTopicResumesAfterARevival(t *testing.T) {
	s, b := revivedAfter(t, 3), stamped(50, 200)
	s.want(b, Early, NoOffset)
	b.Resume = true
	s.want(b, Stored, 3)
	s.want(stamped(51, 200), Stored, 4)
	s.want(stamped(20, 200), OutOfOrder, 0)
}
