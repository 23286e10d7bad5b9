package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func endOfEpochRequest(p partition, epoch, current int32) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic:      p.name,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: p.index, LeaderEpoch: epoch, CurrentLeaderEpoch: current}},
	}}}
}

// endOfEpoch asks where an epoch ended. current is the leader epoch that the client believes to be in force.
func (c *client) endOfEpoch(p partition, epoch, current int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	c.t.Helper()
	req := endOfEpochRequest(p, epoch, current)
	return only(c.t, only(c.t, ask(c, req).Topics).Partitions)
}

func TestOffsetForLeaderEpochGivesTheEndOfTheLog(t *testing.T) {
	writer := connect(t)
	p := writer.newPartition()
	writer.write(p, batchOf("a", "b"))

	forEachVersion(t, kmsg.OffsetForLeaderEpoch, func(t *testing.T, c *client, _ int16) {
		result := c.endOfEpoch(p, 0, -1)
		wantCode(t, result.ErrorCode, noError)
		want(t, "epoch", result.LeaderEpoch, firstLeaderEpoch())
		want(t, "end offset", result.EndOffset, 2)

		for _, neverUsed := range []int32{-1, 5} {
			result = c.endOfEpoch(p, neverUsed, -1)
			wantCode(t, result.ErrorCode, noError)
			want(t, "epoch", result.LeaderEpoch, -1)
			want(t, "end offset", result.EndOffset, pick[int64](leaderEpochs, -1, 2))
		}
	})
}

func TestOffsetForLeaderEpochOfWhatDoesNotExist(t *testing.T) {
	c := connect(t)
	for _, p := range []partition{unknownTopic().partition(0), c.newTopic(1).partition(1)} {
		result := c.endOfEpoch(p, 0, -1)
		wantCode(t, result.ErrorCode, kerr.UnknownTopicOrPartition)
		want(t, "epoch", result.LeaderEpoch, -1)
		want(t, "end offset", result.EndOffset, -1)
	}
}

func TestRequestsFromALaterLeaderEpoch(t *testing.T) {
	const later = 5
	c := connect(t)
	p := c.newPartition()
	code := pick(leaderEpochs, kerr.UnknownLeaderEpoch, noError)

	fetch := fetchRequest(p.from(0))
	fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = later
	wantCode(t, only(t, c.fetchAll(fetch)).ErrorCode, code)

	list := listOffsetsRequest(p, latest)
	list.Topics[0].Partitions[0].CurrentLeaderEpoch = later
	wantCode(t, only(t, only(t, ask(c, list).Topics).Partitions).ErrorCode, code)

	wantCode(t, c.endOfEpoch(p, 0, later).ErrorCode, code)
}

func TestLeaderEpochOfAProducedBatchIsOverwritten(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	batch := batchOf("a")
	batch.PartitionLeaderEpoch = 42
	c.write(p, batch)
	want(t, "epoch", only(t, batchesIn(t, c.fetch(p.from(0)))).PartitionLeaderEpoch, firstLeaderEpoch())
}
