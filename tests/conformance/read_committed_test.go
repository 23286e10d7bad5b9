package conformance

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

func committedFetch(r read) *kmsg.FetchRequest {
	req := fetchRequest(r)
	req.IsolationLevel = readCommitted
	return req
}

func endlessCommittedFetch(r read) *kmsg.FetchRequest {
	req := endlessFetch(1, r)
	req.IsolationLevel = readCommitted
	return req
}

func (c *client) fetchCommitted(r read) fetchResult {
	c.t.Helper()
	return only(c.t, c.fetchAll(committedFetch(r)))
}

func (c *client) listCommitted(p partition, timestamp int64) offsetResult {
	c.t.Helper()
	req := listOffsetsRequest(p, timestamp)
	req.IsolationLevel = readCommitted
	return only(c.t, only(c.t, ask(c, req).Topics).Partitions)
}

// wantEnds checks the last stable offset and the high watermark, in ListOffsets and in Fetch.
func (c *client) wantEnds(p partition, stable, high int64) {
	c.t.Helper()
	wantOffset(c.t, c.listCommitted(p, latest), stable, -1)
	wantOffset(c.t, c.listOffset(p, latest), high, -1)
	for _, result := range []fetchResult{c.fetch(p.from(high)), c.fetchCommitted(p.from(stable))} {
		want(c.t, "last stable offset", result.LastStableOffset, stable)
		want(c.t, "high watermark", result.HighWatermark, high)
	}
}

// contents returns a batch's values, or the outcome that it marks.
func contents(t *testing.T, batch wire.Batch) []string {
	t.Helper()
	return each(decode(t, batch), func(r wire.Record) string {
		if batch.Attributes&controlBit != 0 {
			return outcome(binary.BigEndian.Uint32(r.Key) == 1).String()
		}
		return string(r.Value)
	})
}

// wantLog checks all that a short partition holds, markers included.
func (c *client) wantLog(p partition, entries ...string) {
	c.t.Helper()
	var got []string
	for _, batch := range batchesIn(c.t, c.fetch(p.from(0))) {
		got = append(got, contents(c.t, batch)...)
	}
	want(c.t, "log", got, entries)
}

// wantCommitted checks what Java's read_committed consumer would deliver from a short partition.
func (c *client) wantCommitted(p partition, values ...string) {
	c.t.Helper()
	result := c.fetchCommitted(p.from(0))
	var got []string
	dropping := map[int64]bool{}
	for _, batch := range batchesIn(c.t, result) {
		for _, aborted := range result.AbortedTransactions {
			if aborted.FirstOffset == batch.FirstOffset {
				dropping[aborted.ProducerID] = true
			}
		}
		if batch.Attributes&controlBit != 0 {
			delete(dropping, batch.ProducerID)
		} else if !dropping[batch.ProducerID] {
			got = append(got, contents(c.t, batch)...)
		}
	}
	want(c.t, "committed values", got, values)
}

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

func (x *transactor) abortedFrom(offset int64) abortedTransaction {
	return abortedTransaction{ProducerID: x.id, FirstOffset: offset}
}

func TestCommittedFetchStopsAtTheStableOffsetAndListsAborts(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, version2)
	p := x.newPartition()
	x.write(p, batchOf("plain"))
	x.add(p, "aborted")
	x.end(abort)
	x.add(p, "open")
	x.write(p, batchOf("held back"))
	forEachVersion(t, kmsg.Fetch, func(t *testing.T, c *client, _ int16) {
		c.wantEnds(p, 3, 5)
		result := c.fetchCommitted(p.from(0))
		want(t, "committed batches", baseOffsets(t, result), []int64{0, 1, 2})
		want(t, "aborted", result.AbortedTransactions, []abortedTransaction{x.abortedFrom(1)})
		for offset := int64(3); offset <= 5; offset++ {
			want(t, "batches past the stable offset", baseOffsets(t, c.fetchCommitted(p.from(offset))), nil)
		}
		result = c.fetch(p.from(0))
		want(t, "uncommitted batches", baseOffsets(t, result), []int64{0, 1, 2, 3, 4})
		want(t, "aborted for read_uncommitted", result.AbortedTransactions, nil)
	})
}

func TestCommittedListOffsetsStopsAtTheStableOffset(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, version2)
	p := x.newPartition()
	x.write(p, wire.NewBatch(wire.Uncompressed, recordsAt(someTime-1)...))
	x.add(p, "open")
	for version := int16(2); version <= apis[kmsg.ListOffsets].max; version++ {
		x.pin(kmsg.ListOffsets, version)
		x.wantEnds(p, 1, 2)
		wantOffset(t, x.listCommitted(p, someTime-1), 0, someTime-1)
		wantOffset(t, x.listOffset(p, someTime), 1, someTime)
		wantNoOffset(t, x.listCommitted(p, someTime), noError)
	}
	wantNoOffset(t, x.listCommitted(p, largestTimestamp), noError)
}

func TestStableOffsetIsTheFirstWriteOfTheOldestOpenTransaction(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, first *transactor) {
		second, p := newTransactor(t, first.protocol), first.newPartition()
		second.enrol(p)
		first.write(p, batchOf("plain"))
		first.wantEnds(p, 1, 1)
		first.add(p, "a")
		second.add(p, "b")
		first.add(p, "c")
		first.wantEnds(p, 1, 4)
		first.end(commit)
		first.wantEnds(p, 2, 5)
		second.end(abort)
		first.wantEnds(p, 6, 6)
		first.wantCommitted(p, "plain", "a", "c")
	})
}

func TestAbortedListHoldsWhatOverlapsTheFetchInTheOrderOfMarkers(t *testing.T) {
	t.Parallel()
	long, short := newTransactor(t, olderProtocol), newTransactor(t, version2)
	p := long.newPartition()
	long.add(p, "long")
	for range 2 {
		short.add(p, "short")
		short.end(abort)
	}
	long.end(abort)
	long.add(p, "kept")
	long.end(commit)
	long.wantLog(p, "long", "short", "Abort", "short", "Abort", "Abort", "kept", "Commit")

	all := []abortedTransaction{short.abortedFrom(1), short.abortedFrom(3), long.abortedFrom(0)}
	for offset, expected := range map[int64][]abortedTransaction{0: all, 2: all, 3: all[1:], 5: all[2:], 6: {}} {
		want(t, fmt.Sprint("aborted from ", offset), long.fetchCommitted(p.from(offset)).AbortedTransactions, expected)
	}
	// The list may hold more than a short fetch needs.
	listed := long.fetchCommitted(p.from(0).upTo(1)).AbortedTransactions
	want(t, "an abort whose marker is past the fetch is listed",
		slices.ContainsFunc(listed, func(a abortedTransaction) bool { return a.ProducerID == long.id }), true)
	long.wantCommitted(p, "kept")
}

func TestMarkerIsARealBatch(t *testing.T) {
	t.Parallel()
	forEachOutcome(t, func(t *testing.T, x *transactor, o outcome) {
		p, writer := x.newPartition(), x.producer
		x.add(p, "a", "b")
		before := time.Now()
		x.end(o)
		want(t, "attributes of the data", batchesIn(t, x.fetch(p.from(0)))[0].Attributes, transactionalBit)

		batch := only(t, batchesIn(t, x.fetchCommitted(p.from(2).upTo(1))))
		want(t, "attributes", batch.Attributes, transactionalBit|controlBit)
		want(t, "producer", producer{batch.ProducerID, batch.ProducerEpoch}, byProtocol(x, writer, writer.atEpoch(1)))
		want(t, "sequence", batch.FirstSequence, -1)
		want(t, "leader epoch", batch.PartitionLeaderEpoch, firstLeaderEpoch())
		record := only(t, decode(t, batch))
		want(t, "offset", record.Offset, 2)
		want(t, "version and type", record.Key, map[outcome][]byte{abort: {0, 0, 0, 0}, commit: {0, 0, 0, 1}}[o])
		want(t, "version and coordinator epoch", record.Value, make([]byte, 6))
		wantSince(t, "timestamp", record.Timestamp, before)
		wantOffset(t, x.listOffset(p, someTime+1), 2, record.Timestamp)
	})
}

func TestEndOfATransactionWakesACommittedFetch(t *testing.T) {
	t.Parallel()
	forEachOutcome(t, func(t *testing.T, x *transactor, o outcome) {
		p, reader := x.newPartition(), connect(t)
		reader.send(endlessCommittedFetch(p.from(0)))
		x.add(p, "a")
		x.end(o)
		want(t, "batches", baseOffsets(t, only(t, reader.fetched())), []int64{0, 1})
	})
}
