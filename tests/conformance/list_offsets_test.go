package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

type offsetResult = kmsg.ListOffsetsResponseTopicPartition

// The timestamps that stand for special queries.
const (
	latest                = -1
	earliest              = -2
	largestTimestamp      = -3
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

func listOffsetsRequest(p partition, timestamp int64) *kmsg.ListOffsetsRequest {
	query := kmsg.NewListOffsetsRequestTopicPartition()
	query.Partition, query.Timestamp, query.MaxNumOffsets = p.index, timestamp, 1
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID = -1
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{query}}}
	return req
}

func (c *client) listOffset(p partition, timestamp int64) offsetResult {
	c.t.Helper()
	return only(c.t, only(c.t, ask(c, listOffsetsRequest(p, timestamp)).Topics).Partitions)
}

func wantOffset(t *testing.T, result offsetResult, offset, timestamp int64) {
	t.Helper()
	wantCode(t, result.ErrorCode, noError)
	want(t, "offset", result.Offset, offset)
	want(t, "timestamp", result.Timestamp, timestamp)
}

func wantNoOffset(t *testing.T, result offsetResult, code *kerr.Error) {
	t.Helper()
	wantCode(t, result.ErrorCode, code)
	want(t, "offset", result.Offset, -1)
	want(t, "timestamp", result.Timestamp, -1)
	want(t, "leader epoch", result.LeaderEpoch, -1)
}

func TestListOffsetsFindsBothEnds(t *testing.T) {
	writer := connect(t)
	p := writer.newPartition()
	writer.write(p, batchOf("a", "b"), batchOf("c"))

	forEachVersion(t, kmsg.ListOffsets, func(t *testing.T, c *client, version int16) {
		for query, offset := range map[int64]int64{earliest: 0, latest: 3} {
			result := c.listOffset(p, query)
			if version == 0 {
				wantCode(t, result.ErrorCode, noError)
				want(t, "offsets", result.OldStyleOffsets, []int64{offset})
				continue
			}
			wantOffset(t, result, offset, -1)
			want(t, "leader epoch", result.LeaderEpoch, since(version, 4, firstLeaderEpoch(), -1))
		}
	})
}

func TestListOffsetsServesEachSpecialQueryFromItsVersion(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	c.write(p, wire.NewBatch(wire.Uncompressed, recordsAt(10, 30, 20)...))

	for query, tc := range map[int64]struct {
		added             int16
		offset, timestamp int64
	}{
		largestTimestamp:      {7, 1, 30},
		earliestLocal:         {8, 0, -1},
		latestTiered:          {9, -1, -1},
		earliestPendingUpload: {11, -1, -1},
		-7:                    {added: 12},
	} {
		t.Run(fmt.Sprint(query), func(t *testing.T) {
			for version := int16(1); version <= apis[kmsg.ListOffsets].max; version++ {
				result := connect(t).pin(kmsg.ListOffsets, version).listOffset(p, query)
				if version >= tc.added {
					wantOffset(t, result, tc.offset, tc.timestamp)
				} else {
					wantNoOffset(t, result, kerr.UnsupportedVersion)
				}
			}
		})
	}
}

func TestListOffsetsOnAnEmptyPartition(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	for _, query := range []int64{earliest, latest, earliestLocal} {
		wantOffset(t, c.listOffset(p, query), 0, -1)
	}
	for _, query := range []int64{0, someTime, largestTimestamp, latestTiered, earliestPendingUpload} {
		wantNoOffset(t, c.listOffset(p, query), noError)
	}
}

func TestListOffsetsFindsTheFirstRecordAtOrAfterATime(t *testing.T) {
	for _, codec := range wire.Codecs {
		t.Run(codec.String(), func(t *testing.T) {
			c := connect(t)
			p := c.newPartition()
			for _, timestamps := range [][]int64{{2, 4, 6, 8}, {3, 1}, {20, 12, 30, 30}, {30, 25}} {
				c.write(p, wire.NewBatch(codec, recordsAt(timestamps...)...))
			}
			wantOffset(t, c.listOffset(p, 0), 0, 2)
			wantOffset(t, c.listOffset(p, 3), 1, 4)
			wantOffset(t, c.listOffset(p, 5), 2, 6)
			wantOffset(t, c.listOffset(p, 8), 3, 8)
			wantOffset(t, c.listOffset(p, 12), 6, 20)
			wantOffset(t, c.listOffset(p, 25), 8, 30)
			wantOffset(t, c.listOffset(p, largestTimestamp), 8, 30)
			wantNoOffset(t, c.listOffset(p, 31), noError)
		})
	}
}

func TestListOffsetsByTimePassesOverRecordsWithoutOne(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	c.write(p, wire.NewBatch(wire.Uncompressed, recordsAt(-1, -1)...))
	wantNoOffset(t, c.listOffset(p, 0), noError)

	c.write(p, wire.NewBatch(wire.Uncompressed, recordsAt(-1, 5)...))
	wantOffset(t, c.listOffset(p, 0), 3, 5)
	wantOffset(t, c.listOffset(p, largestTimestamp), 3, 5)
}

func TestLatestOffsetIncludesEveryAcknowledgedWrite(t *testing.T) {
	writer, reader := connect(t), connect(t)
	p := writer.newPartition()
	for n := range int64(20) {
		writer.write(p, batchOf("a"))
		req := listOffsetsRequest(p, latest)
		req.IsolationLevel = int8(n % 2)
		wantOffset(t, only(t, only(t, ask(reader, req).Topics).Partitions), n+1, -1)
	}
}

func TestListOffsetsOfWhatDoesNotExist(t *testing.T) {
	c := connect(t)
	known := c.newTopic(1)
	for _, p := range []partition{unknownTopic().partition(0), topic{name: "a b"}.partition(0), known.partition(1), known.partition(-1)} {
		wantNoOffset(t, c.listOffset(p, latest), kerr.UnknownTopicOrPartition)
	}
}

func TestListOffsetsRefusesAPartitionNamedTwice(t *testing.T) {
	c := connect(t)
	req := listOffsetsRequest(c.newPartition(), latest)
	queries := &req.Topics[0].Partitions
	*queries = append(*queries, (*queries)[0])
	wantNoOffset(t, only(t, only(t, ask(c, req).Topics).Partitions), kerr.InvalidRequest)
}
