package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// logDirsRequest asks about all partitions if it is given none.
func logDirsRequest(partitions ...partition) *kmsg.DescribeLogDirsRequest {
	return &kmsg.DescribeLogDirsRequest{Topics: each(partitions, func(p partition) kmsg.DescribeLogDirsRequestTopic {
		return kmsg.DescribeLogDirsRequestTopic{Topic: p.name, Partitions: []int32{p.index}}
	})}
}

func (p partition) label() string { return fmt.Sprint(p.name, "/", p.index) }

// sizes returns the bytes of each partition that the answer lists, by label.
func (c *client) sizes(req *kmsg.DescribeLogDirsRequest) map[string]int64 {
	c.t.Helper()
	resp := ask(c, req)
	want(c.t, "errors", errorCodes(resp), nil)
	sizes := map[string]int64{}
	for _, t := range only(c.t, resp.Dirs).Topics {
		for _, p := range t.Partitions {
			sizes[topic{name: t.Topic}.partition(p.Partition).label()] += p.Size
			want(c.t, "lag", p.OffsetLag, 0)
			want(c.t, "is a future replica", p.IsFuture, false)
		}
	}
	return sizes
}

func TestDescribeLogDirsGivesTheSizesOfWhatIsAskedFor(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.DescribeLogDirs, func(t *testing.T, c *client, version int16) {
		topic := c.newTopic(3)
		full, empty, other := topic.partition(0), topic.partition(1), topic.partition(2)
		c.write(full, batchOfSize(1000), batchOfSize(500))
		c.write(other, batchOfSize(300))

		req := logDirsRequest(full, empty, full, topic.partition(3), unknownTopic().partition(0))
		want(t, "sizes", c.sizes(req), map[string]int64{full.label(): 1500, empty.label(): 0})
		want(t, "a size among all", c.sizes(logDirsRequest())[other.label()], 300)
		want(t, "sizes of an empty list", c.sizes(&kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}}), map[string]int64{})

		dir := only(t, ask(c, req).Dirs)
		want(t, "has a capacity", dir.TotalBytes != -1 || dir.UsableBytes != -1, version >= 4 && pick(noPlacement, true, false))
		want(t, "cordoned", dir.IsCordoned, false)
	})
}

// On Silt the batches meanwhile go from the journal to the index, and from small segments to a merged one.
func TestAPartitionsSizeCountsEachBatchOnceAsItAges(t *testing.T) {
	t.Parallel()
	c := connect(t)
	p := c.newPartition()
	for round := range int64(2) {
		c.write(p, batchOfSize(1000))
		expected := map[string]int64{p.label(): 1000 * (round + 1)}
		want(t, "after a write", c.sizes(logDirsRequest(p)), expected)
		c.awaitFold()
		want(t, "later", c.sizes(logDirsRequest(p)), expected)
	}
}

// awaitFold waits until Silt has folded all that was written so far into its index. It writes an expired record to every shard,
// through a witness topic, and waits for retention to remove them. Retention removes only what has been folded.
func (c *client) awaitFold() {
	c.t.Helper()
	if broker.isKafka {
		return
	}
	const shards = 64
	witness := c.newTopic(shards, keepAnHour, tinySegments)
	req := produceRequest(witness.partition(0), batchAt(someTime).Bytes())
	for index := int32(1); index < shards; index++ {
		addRecords(req, witness.partition(index), batchAt(someTime).Bytes())
	}
	want(c.t, "errors", errorCodes(ask(c, req)), nil)
	for index := range int32(shards) {
		c.awaitStart(witness.partition(index), 1)
	}
}

func TestAPartitionsSizeFallsOnceItsRecordsAreDeleted(t *testing.T) {
	t.Parallel()
	c := connect(t)
	p, kept := c.newTopic(1, tinySegments).partition(0), batchAt(someTime+10)
	c.write(p, batchOfSize(1000))
	wantCode(t, c.deleteRecords(p, 1).ErrorCode, noError)
	c.write(p, kept)
	eventually(t, "the size to fall", func() bool { return c.sizes(logDirsRequest(p))[p.label()] == int64(len(kept.Bytes())) })
}
