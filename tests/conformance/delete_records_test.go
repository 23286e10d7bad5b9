package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type trimResult = kmsg.DeleteRecordsResponseTopicPartition

func deleteRecordsRequest(p partition, before int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: longTimeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: p.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.index, Offset: before}}},
	}}
}

// deleteRecords asks to delete what lies before an offset.
func (c *client) deleteRecords(p partition, before int64) trimResult {
	c.t.Helper()
	resp := ask(c, deleteRecordsRequest(p, before))
	return only(c.t, only(c.t, resp.Topics).Partitions)
}

func wantLogStart(t *testing.T, result trimResult, offset int64) {
	t.Helper()
	wantCode(t, result.ErrorCode, noError)
	want(t, "low watermark", result.LowWatermark, offset)
}

func TestDeleteRecordsMovesTheLogStartIntoABatch(t *testing.T) {
	forEachVersion(t, kmsg.DeleteRecords, func(t *testing.T, c *client, _ int16) {
		p := c.newPartition()
		c.write(p, batchOf("0", "1", "2", "3", "4"), batchOf("5", "6", "7", "8", "9"))
		wantLogStart(t, c.deleteRecords(p, 7), 7)

		wantOffset(t, c.listOffset(p, earliest), 7, -1)
		wantOffset(t, c.listOffset(p, earliestLocal), 7, -1)
		wantOffset(t, c.listOffset(p, someTime), 7, someTime)
		wantFetchError(t, c.fetch(p.from(6)), kerr.OffsetOutOfRange)
		result := c.fetch(p.from(7))
		want(t, "batches", baseOffsets(t, result), []int64{5})
		want(t, "log start in Fetch", result.LogStartOffset, 7)
		produced := c.produce(p, batchOf("10").Bytes())
		wantStoredAt(t, produced, 10)
		want(t, "log start in Produce", produced.LogStartOffset, 7)
	})
}

func TestDeleteRecordsNeverMovesTheLogStartBack(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	wantLogStart(t, c.deleteRecords(p, 0), 0)
	c.write(p, batchOf("a", "b", "c"))
	for _, offset := range []int64{2, 2, 1, 0} {
		wantLogStart(t, c.deleteRecords(p, offset), 2)
	}
}

func TestDeleteRecordsCanEmptyAPartition(t *testing.T) {
	c := connect(t)
	for _, end := range []int64{2, latest} {
		p, sender := c.newPartition(), c.newProducer()
		wantStoredAt(t, c.produce(p, sender.batch(0, "a", "b")), 0)
		wantLogStart(t, c.deleteRecords(p, end), 2)
		wantOffset(t, c.listOffset(p, earliest), 2, -1)
		c.wantEnds(p, 2, 2)
		wantNoOffset(t, c.listOffset(p, someTime), noError)
		want(t, "batches", baseOffsets(t, c.fetch(p.from(2))), nil)

		wantStoredAt(t, c.produce(p, sender.batch(0, "a", "b")), 0)
		wantStoredAt(t, c.produce(p, sender.batch(2, "c")), 2)
	}
}

func TestDeleteRecordsRefusals(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	c.write(p, batchOf("a"))
	for what, tc := range map[string]struct {
		position
		code *kerr.Error
	}{
		"past the end":         {p.at(2), kerr.OffsetOutOfRange},
		"a negative offset":    {p.at(-2), kerr.OffsetOutOfRange},
		"an unknown partition": {p.partition(1).at(0), kerr.UnknownTopicOrPartition},
		"an unknown topic":     {unknownTopic().partition(0).at(0), kerr.UnknownTopicOrPartition},
		"a compacted topic":    {c.newPartition("cleanup.policy=compact").at(0), kerr.PolicyViolation},
	} {
		want(t, what, c.deleteRecords(tc.partition, tc.offset), trimResult{Partition: tc.index, LowWatermark: -1, ErrorCode: tc.code.Code})
	}
	c.wantValues(p, "a")
	wantLogStart(t, c.deleteRecords(c.newPartition("cleanup.policy=compact,delete"), 0), 0)
}

func TestDeleteRecordsInsideAnOpenTransactionMovesTheStableOffset(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, version2)
	p := x.newPartition()
	x.add(p, "a")
	x.add(p, "b")
	wantLogStart(t, x.deleteRecords(p, 1), 1)
	x.wantEnds(p, 1, 2)
	x.end(abort)
	result := x.fetchCommitted(p.from(1))
	want(t, "batches", baseOffsets(t, result), []int64{1, 2})
	want(t, "aborted", result.AbortedTransactions, []abortedTransaction{x.abortedFrom(0)})
}
