package conformance

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/testkit/wire"
)

const (
	keepAnHour = "retention.ms=3600000"
	// tinySegments has Kafka start a segment at each batch that is 2 ms younger than the segment's
	// first. On Silt it lets an old record expire as soon as it is written.
	tinySegments = "segment.ms=1"
)

func batchAt(timestamps ...int64) wire.Batch {
	return wire.NewBatch(wire.Uncompressed, recordsAt(timestamps...)...)
}

func (c *client) awaitStart(p partition, start int64) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the log to start at ", start), func() bool { return c.listOffset(p, earliest).Offset >= start })
	wantOffset(c.t, c.listOffset(p, earliest), start, -1)
}

// awaitRetention waits until retention has looked at all that was written so far, so that a case can tell what it kept. It writes
// two expired records in turn. Once the second is removed, the round of retention that removed the first is over.
func (c *client) awaitRetention() {
	c.t.Helper()
	witness := c.newPartition(keepAnHour, tinySegments)
	for end := range int64(2) {
		c.write(witness, batchAt(someTime))
		c.awaitStart(witness, end+1)
	}
}

func TestRetentionRemovesOldBatchesFromTheFront(t *testing.T) {
	t.Parallel()
	c, now := connect(t), time.Now().UnixMilli()
	p := c.newPartition(keepAnHour, tinySegments)
	c.write(p, batchAt(someTime, someTime+1), batchAt(someTime+10), batchAt(now), batchAt(now+10))
	c.awaitStart(p, 3)

	wantFetchError(t, c.fetch(p.from(0)), kerr.OffsetOutOfRange)
	wantFetchError(t, c.fetch(p.from(2)), kerr.OffsetOutOfRange)
	want(t, "log start", c.fetch(p.from(3)).LogStartOffset, 3)
	want(t, "records", decode(t, c.batchesFrom(p, 3)...), numbered(3, recordsAt(now, now+10)))
	wantOffset(t, c.listOffset(p, someTime), 3, now)
	wantOffset(t, c.listOffset(p, latest), 5, -1)
}

func TestOneYoungRecordKeepsItsBatchAndAllThatFollows(t *testing.T) {
	t.Parallel()
	c, now := connect(t), time.Now().UnixMilli()
	p := c.newPartition(keepAnHour, tinySegments)
	c.write(p, batchAt(someTime), batchAt(someTime, now, someTime), batchAt(someTime))
	c.awaitRetention()
	c.awaitStart(p, 1)
	want(t, "records", decode(t, c.batchesFrom(p, 1)...), numbered(1, recordsAt(someTime, now, someTime, someTime)))
}

func TestAFullyExpiredPartitionStartsAtItsEndAndGoesOn(t *testing.T) {
	t.Parallel()
	c := connect(t)
	p, writer := c.newPartition(keepAnHour, tinySegments), c.newProducer()
	wantStoredAt(t, c.produce(p, writer.batch(0, "a", "b", "c")), 0)
	c.awaitStart(p, 3)

	c.wantEnds(p, 3, 3)
	wantFetchError(t, c.fetch(p.from(2)), kerr.OffsetOutOfRange)
	want(t, "batches at the end", baseOffsets(t, c.fetch(p.from(3))), nil)
	wantNoOffset(t, c.listOffset(p, someTime), noError)
	wantNoOffset(t, c.listOffset(p, largestTimestamp), noError)

	now := time.Now().UnixMilli()
	result := c.produce(p, batchAt(now).From(writer.id, writer.epoch, 3).Bytes())
	wantStoredAt(t, result, 3)
	want(t, "log start", result.LogStartOffset, 3)
	want(t, "records", decode(t, c.batchesFrom(p, 3)...), numbered(3, recordsAt(now)))
}

func TestRetentionBytesLeavesAtLeastThatMany(t *testing.T) {
	t.Parallel()
	for limit, start := range map[int]int64{3500: 1, 2001: 2, 2000: 3, 0: 5} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			t.Parallel()
			c := connect(t)
			p := c.newPartition(tinySegments, fmt.Sprint("retention.bytes=", limit))
			for i := range int64(5) {
				batch := batchOfSize(1000)
				batch.FirstTimestamp, batch.MaxTimestamp = someTime+10*i, someTime+10*i
				c.write(p, batch)
			}
			c.awaitRetention()
			c.awaitStart(p, start)
			want(t, "batches left", int64(len(c.batchesFrom(p, start))), 5-start)
		})
	}
}

func TestRetentionFollowsAChangedConfig(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		before []string
		change configChange
	}{
		"a shorter time":             {nil, set("retention.ms", "3600000")},
		"the default time":           {nil, unset("retention.ms")},
		"a size":                     {nil, set("retention.bytes", "0")},
		"delete on top of compact":   {list(keepAnHour, "retention.bytes=0", compact), appendTo("cleanup.policy", "delete")},
		"delete in place of nothing": {list(keepAnHour, "cleanup.policy="), set("cleanup.policy", "delete")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := connect(t)
			p := c.newPartition(append(list(tinySegments), tc.before...)...)
			lastMonth := time.Now().AddDate(0, -1, 0).UnixMilli()
			c.write(p, wire.NewBatch(wire.Uncompressed, wire.Record{Timestamp: lastMonth, Key: []byte("k"), Value: []byte("v")}))
			c.awaitRetention()
			c.wantValues(p, "v")

			wantCode(t, c.incrementalAlter(p.name, tc.change), noError)
			c.awaitStart(p, 1)
		})
	}
}

func TestLogAppendTimeKeepsRecordsThatClaimToBeOld(t *testing.T) {
	t.Parallel()
	c := connect(t)
	p := c.newPartition(keepAnHour, tinySegments, "message.timestamp.type=LogAppendTime")
	c.write(p, batchOf("a"))
	c.awaitRetention()
	c.wantValues(p, "a")
}

// startAfterRetention writes batches to one segment, sets retention.ms, and waits for the partition to have that start.
func (c *client) startAfterRetention(retention string, start int64, batches ...wire.Batch) partition {
	c.t.Helper()
	p := c.newPartition()
	c.write(p, batches...)
	wantCode(c.t, c.incrementalAlter(p.name, set("retention.ms", retention)), noError)
	c.settle()
	c.awaitRetention()
	c.awaitStart(p, start)
	return p
}

func TestAnExpiredBatchNeedsNoSegmentOfItsOwn(t *testing.T) {
	t.Parallel()
	soon := time.Now().Add(30 * time.Minute).UnixMilli()
	connect(t).startAfterRetention("1", pick[int64](noSegmentFiles, 0, 1), batchAt(someTime), batchAt(soon))
}

func TestABackfillStaysBesideANewerRecord(t *testing.T) {
	t.Parallel()
	connect(t).startAfterRetention("3600000", 0, batchAt(someTime), batchAt(time.Now().UnixMilli()))
}

func TestABackfillAloneStaysUntilItsSegmentTimeIsOver(t *testing.T) {
	t.Parallel()
	c := connect(t)
	p := c.startAfterRetention("3600000", pick[int64](backfillsStay, 1, 0), batchAt(someTime))
	wantCode(t, c.incrementalAlter(p.name, set("segment.ms", "1")), noError)
	c.awaitStart(p, 1)
}

func TestAnAbortedTransactionStaysAbortedOnceItsBeginningHasExpired(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, version2)
	p := x.newPartition(tinySegments)
	x.add(p, "old")
	x.addBatch(p, batchAt(time.Now().UnixMilli()))
	x.end(abort)
	wantCode(t, x.incrementalAlter(p.name, set("retention.ms", "3600000")), noError)
	x.awaitStart(p, 1)

	aborted := only(t, x.fetchCommitted(p.from(1)).AbortedTransactions)
	want(t, "aborted producer", aborted.ProducerID, x.id)
	want(t, "aborted from the start or before", aborted.FirstOffset <= 1, true)
	x.wantEnds(p, 3, 3)
}
