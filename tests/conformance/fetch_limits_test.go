package conformance

import (
	"math"
	"testing"

	"github.com/silt/silt/internal/testkit/wire"
)

func TestFetchSpendsItsBytesInRequestOrder(t *testing.T) {
	const unlimited = math.MaxInt32
	writer := connect(t)
	topic := writer.newTopic(3)
	a, b, empty := topic.partition(0).from(0), topic.partition(1).from(0), topic.partition(2).from(0)
	other := writer.newPartition().from(0)
	for _, r := range []read{a, b, other} {
		writer.write(r.partition, batchOfSize(1000), batchOfSize(1000), batchOfSize(1000))
	}

	for name, tc := range map[string]struct {
		maxBytes int32
		reads    []read
		batches  []int
	}{
		"no limit":                               {unlimited, []read{a, b}, []int{3, 3}},
		"a limit for each partition":             {unlimited, []read{a.upTo(2000), b.upTo(1999)}, []int{2, 1}},
		"a limit for the response":               {4000, []read{a, b}, []int{3, 1}},
		"the same the other way round":           {4000, []read{b, a}, []int{3, 1}},
		"across topics":                          {4000, []read{other, a, b}, []int{3, 1, 0}},
		"only the first exceeds its own limit":   {unlimited, []read{a.upTo(10), b.upTo(10)}, []int{1, 0}},
		"only the first exceeds the total limit": {10, []read{a, b}, []int{1, 0}},
		"the first is the first with records":    {10, []read{empty, b, a}, []int{0, 1, 0}},
		"limits of zero":                         {0, []read{a.upTo(0), b.upTo(0)}, []int{1, 0}},
		"one that does not fit stops no other":   {unlimited, []read{a.upTo(1000), b.upTo(10), other}, []int{1, 0, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			req := fetchRequest(tc.reads...)
			req.MaxBytes = tc.maxBytes
			results := connect(t).fetchAll(req)
			want(t, "partitions", each(results, func(r fetchResult) int32 { return r.Partition }), each(tc.reads, func(r read) int32 { return r.index }))
			want(t, "batches", each(results, func(r fetchResult) int { return len(batchesIn(t, r)) }), tc.batches)
		})
	}
}

func TestFetchNeverSkipsABatchThatDoesNotFit(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	c.write(p, batchOfSize(500), batchOfSize(5000), batchOfSize(500))
	result := c.fetch(p.from(0).upTo(2000))
	want(t, "batches", baseOffsets(t, result), []int64{0})

	_, fragment, err := wire.SplitBatches(result.RecordBatches)
	must(t, err)
	want(t, "bytes of the next batch", len(fragment), pick(wholeBatches, 1500, 0))
}
