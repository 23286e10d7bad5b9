package conformance

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

type fetchResult = kmsg.FetchResponseTopicPartition

const readCommitted = 1

// A read is one partition's part of a fetch.
type read struct {
	partition
	offset   int64
	maxBytes int32
}

func (p partition) from(offset int64) read { return read{p, offset, math.MaxInt32} }

func (r read) upTo(maxBytes int32) read { return read{r.partition, r.offset, maxBytes} }

// fetchRequest uses no session and waits for nothing.
func fetchRequest(reads ...read) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch = -1, -1
	for _, r := range reads {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != r.name {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: r.name, TopicID: r.id})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = r.index, r.offset, r.maxBytes
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, p)
	}
	return req
}

// endlessFetch waits for minBytes for as long as the protocol allows.
func endlessFetch(minBytes int32, reads ...read) *kmsg.FetchRequest {
	req := fetchRequest(reads...)
	req.MinBytes, req.MaxWaitMillis = minBytes, math.MaxInt32
	return req
}

// fetched reads the answer to a Fetch, and returns its partitions in order.
func (c *client) fetched() []fetchResult {
	c.t.Helper()
	resp := receive[*kmsg.FetchResponse](c)
	wantCode(c.t, resp.ErrorCode, noError)
	var results []fetchResult
	for _, topic := range resp.Topics {
		results = append(results, topic.Partitions...)
	}
	return results
}

func (c *client) fetchAll(req *kmsg.FetchRequest) []fetchResult {
	c.t.Helper()
	c.send(req)
	return c.fetched()
}

func (c *client) fetch(r read) fetchResult {
	c.t.Helper()
	return only(c.t, c.fetchAll(fetchRequest(r)))
}

// batchesIn returns the whole batches of a partition that must have no error.
func batchesIn(t *testing.T, result fetchResult) []wire.Batch {
	t.Helper()
	wantCode(t, result.ErrorCode, noError)
	want(t, "records are null", result.RecordBatches == nil, false)
	batches, _, err := wire.SplitBatches(result.RecordBatches)
	must(t, err)
	return batches
}

func baseOffsets(t *testing.T, result fetchResult) []int64 {
	t.Helper()
	return each(batchesIn(t, result), func(b wire.Batch) int64 { return b.FirstOffset })
}

func decode(t *testing.T, batches ...wire.Batch) []wire.Record {
	t.Helper()
	var records []wire.Record
	for _, batch := range batches {
		decoded, err := batch.Decode()
		must(t, err)
		records = append(records, decoded...)
	}
	return records
}

// readAll returns every record of a partition, and checks that the offsets have no gaps.
func (c *client) readAll(p partition) []wire.Record {
	c.t.Helper()
	var records []wire.Record
	for {
		result := c.fetch(p.from(int64(len(records))))
		more := decode(c.t, batchesIn(c.t, result)...)
		records = append(records, more...)
		if len(more) == 0 || int64(len(records)) >= result.HighWatermark {
			want(c.t, "high watermark", result.HighWatermark, int64(len(records)))
			want(c.t, "records by offset", records, numbered(0, records))
			return records
		}
	}
}

// batchesFrom returns the batches from an offset to the end. Like a consumer, it needs each fetch to advance its offset.
func (c *client) batchesFrom(p partition, offset int64) (batches []wire.Batch) {
	c.t.Helper()
	for {
		result := c.fetch(p.from(offset))
		more := batchesIn(c.t, result)
		if offset == result.HighWatermark {
			return batches
		}
		from := offset
		for _, batch := range more {
			batches, offset = append(batches, batch), batch.FirstOffset+int64(batch.LastOffsetDelta)+1
		}
		if offset <= from {
			c.t.Fatalf("a reader is stuck at offset %d, before the end at %d", from, result.HighWatermark)
		}
	}
}

func (c *client) wantValues(p partition, values ...string) {
	c.t.Helper()
	want(c.t, "values", each(c.readAll(p), func(r wire.Record) string { return string(r.Value) }), values)
}

func wantFetchError(t *testing.T, result fetchResult, code *kerr.Error) {
	t.Helper()
	wantCode(t, result.ErrorCode, code)
	want(t, "records", result.RecordBatches, []byte{})
	want(t, "high watermark", result.HighWatermark, -1)
	want(t, "last stable offset", result.LastStableOffset, -1)
	want(t, "log start", result.LogStartOffset, -1)
	want(t, "preferred replica", result.PreferredReadReplica, -1)
}

func TestFetchReturnsRecordsAndWatermarks(t *testing.T) {
	writer := connect(t)
	p := writer.newPartition()
	writer.write(p, batchOf("a", "b"), batchOf("c"))

	forEachVersion(t, kmsg.Fetch, func(t *testing.T, c *client, version int16) {
		for offset, records := range map[int64][]wire.Record{0: numbered(0, recordsOf("a", "b", "c")), 3: nil} {
			resp := ask(c, fetchRequest(p.from(offset)))
			wantCode(t, resp.ErrorCode, noError)
			want(t, "session", resp.SessionID, 0)
			topic := only(t, resp.Topics)
			want(t, "topic name", topic.Topic, since(version, 13, "", p.name))
			want(t, "topic id", topic.TopicID, since(version, 13, p.id, topicID{}))

			result := only(t, topic.Partitions)
			want(t, "records", decode(t, batchesIn(t, result)...), records)
			want(t, "high watermark", result.HighWatermark, 3)
			want(t, "last stable offset", result.LastStableOffset, 3)
			want(t, "log start", result.LogStartOffset, since[int64](version, 5, 0, -1))
			want(t, "aborted transactions", len(result.AbortedTransactions), 0)
			want(t, "preferred replica", result.PreferredReadReplica, -1)
			want(t, "current leader", result.CurrentLeader, kmsg.NewFetchResponseTopicPartitionCurrentLeader())
			want(t, "diverging epoch", result.DivergingEpoch, kmsg.NewFetchResponseTopicPartitionDivergingEpoch())
		}
	})
}

func TestFetchStartsWithTheBatchThatHoldsTheOffset(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	c.write(p, batchOf("a", "b"), batchOf("c", "d", "e"), batchOf("f"))
	for offset, batches := range [][]int64{{0, 2, 5}, {0, 2, 5}, {2, 5}, {2, 5}, {2, 5}, {5}, nil} {
		want(t, fmt.Sprint("batches from ", offset), baseOffsets(t, c.fetch(p.from(int64(offset)))), batches)
	}
}

func TestFetchOfCommittedRecordsSeesPlainOnes(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	c.write(p, batchOf("a"))
	req := fetchRequest(p.from(0))
	req.IsolationLevel = readCommitted
	result := only(t, c.fetchAll(req))
	want(t, "batches", baseOffsets(t, result), []int64{0})
	want(t, "last stable offset", result.LastStableOffset, 1)
	want(t, "aborted transactions", len(result.AbortedTransactions), 0)
}

func TestFetchFailsAtOnceOutsideTheLog(t *testing.T) {
	writer := connect(t)
	p := writer.newPartition()
	writer.write(p, batchOf("a"))

	forEachVersion(t, kmsg.Fetch, func(t *testing.T, c *client, version int16) {
		for r, code := range map[read]*kerr.Error{
			p.from(2):                           kerr.OffsetOutOfRange,
			p.from(-1):                          kerr.OffsetOutOfRange,
			p.from(math.MaxInt64):               kerr.OffsetOutOfRange,
			p.partition(1).from(0):              kerr.UnknownTopicOrPartition,
			p.partition(-1).from(0):             kerr.UnknownTopicOrPartition,
			unknownTopic().partition(0).from(0): since(version, 13, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition),
		} {
			wantFetchError(t, only(t, c.fetchAll(endlessFetch(1, r))), code)
		}
	})
}

func TestFetchServesTheOtherPartitionsOfOneThatFails(t *testing.T) {
	c := connect(t)
	topic := c.newTopic(3)
	c.write(topic.partition(1), batchOf("a"))

	results := map[int32]fetchResult{}
	for _, result := range c.fetchAll(fetchRequest(topic.partition(9).from(0), topic.partition(0).from(5), topic.partition(1).from(0), topic.partition(2).from(0))) {
		results[result.Partition] = result
	}
	want(t, "partitions", len(results), 4)
	wantFetchError(t, results[9], kerr.UnknownTopicOrPartition)
	wantFetchError(t, results[0], kerr.OffsetOutOfRange)
	want(t, "batches of partition 1", baseOffsets(t, results[1]), []int64{0})
	want(t, "batches of partition 2", baseOffsets(t, results[2]), nil)
}

func TestFetchAnswersAPartitionNamedTwiceOnceFromTheLastOffset(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	c.write(p, batchOf("a"), batchOf("b"))
	want(t, "batches", baseOffsets(t, only(t, c.fetchAll(fetchRequest(p.from(0), p.from(1))))), []int64{1})
}

func TestFetchOfNothingIsAnsweredAtOnce(t *testing.T) {
	want(t, "partitions", len(connect(t).fetchAll(endlessFetch(1))), 0)
}

func TestFetchWaitsOutItsTimeForMinBytes(t *testing.T) {
	const wait = 200 * time.Millisecond
	c := connect(t)
	p := c.newPartition()
	c.write(p, batchOf("a"))
	for offset, batches := range [][]int64{{0}, nil} {
		req := fetchRequest(p.from(int64(offset)))
		req.MinBytes, req.MaxWaitMillis = 10_000, int32(wait.Milliseconds())
		start := time.Now()
		result := only(t, c.fetchAll(req))
		if waited := time.Since(start); waited < wait*9/10 {
			t.Errorf("answered after %v, want %v", waited, wait)
		}
		want(t, "batches", baseOffsets(t, result), batches)
		want(t, "high watermark", result.HighWatermark, 1)
		want(t, "last stable offset", result.LastStableOffset, 1)
		want(t, "log start", result.LogStartOffset, 0)
	}
}

func TestFetchWithoutMinBytesNeverWaits(t *testing.T) {
	c := connect(t)
	want(t, "batches", baseOffsets(t, only(t, c.fetchAll(endlessFetch(0, c.newPartition().from(0))))), nil)
}

func TestWaitingFetchWakesOnceMinBytesAreWritten(t *testing.T) {
	reader, writer := connect(t), connect(t)
	idle, busy := writer.newPartition(), writer.newPartition()
	reader.send(endlessFetch(1500, idle.from(0), busy.from(0)))
	writer.write(busy, batchOfSize(1000), batchOfSize(1000))

	batches := each(reader.fetched(), func(r fetchResult) []int64 { return baseOffsets(t, r) })
	want(t, "batches", batches, [][]int64{nil, {0, 1}})
}

func TestWaitingFetchWakesWhenItsTopicIsDeleted(t *testing.T) {
	reader, admin := connect(t), connect(t)
	p := admin.newPartition()
	reader.send(endlessFetch(1, p.from(0)))
	wantCode(t, admin.deleteTopic(p.name).ErrorCode, noError)
	// Which error it is depends on how far the deletion has come.
	code := only(t, reader.fetched()).ErrorCode
	want(t, fmt.Sprintf("error %d is retriable", code), kerr.IsRetriable(kerr.ErrorForCode(code)), true)
}
