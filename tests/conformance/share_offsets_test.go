package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func alterShareOffsetsRequest(group string, positions ...position) *kmsg.AlterShareGroupOffsetsRequest {
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: each(positions, func(p position) kmsg.AlterShareGroupOffsetsRequestTopic {
		return kmsg.AlterShareGroupOffsetsRequestTopic{
			Topic: p.name, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{Partition: p.index, StartOffset: p.offset}},
		}
	})}
}

func deleteShareOffsetsRequest(group string, topics ...string) *kmsg.DeleteShareGroupOffsetsRequest {
	return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: group, Topics: each(topics, func(name string) kmsg.DeleteShareGroupOffsetsRequestTopic {
		return kmsg.DeleteShareGroupOffsetsRequestTopic{Topic: name}
	})}
}

func (c *client) startSharesAt(group string, positions ...position) {
	c.t.Helper()
	// Kafka's group coordinator learns of a new topic a moment after Metadata does.
	eventually(c.t, "the offsets to be altered", func() bool { return len(errorCodes(ask(c, alterShareOffsetsRequest(group, positions...)))) == 0 })
}

func TestShareLagLeavesOutFinishedRecords(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(2, 2, 2, 4)
	m := q.worker()
	m.takes("0-5#1", about(6))
	m.acknowledge(ackOf(0, 1, ackAccept))
	m.acknowledge(ackOf(3, 5, ackAccept, ackReject, ackRelease))
	q.awaitLag(6)
	forEachVersion(t, kmsg.DescribeShareGroupOffsets, func(t *testing.T, c *client, version int16) {
		for _, req := range []*kmsg.DescribeShareGroupOffsetsRequest{shareOffsetsRequest(q.group), shareOffsetsRequest(q.group, q.partition)} {
			group := only(t, ask(c, req).Groups)
			described := only(t, group.Topics)
			want(t, "group", group.GroupID, q.group)
			want(t, "topic", topic{described.Topic, described.TopicID}, q.topic)
			got := only(t, described.Partitions)
			want(t, "start, lag and epoch", []int64{got.StartOffset, got.Lag, int64(got.LeaderEpoch)},
				[]int64{2, since[int64](version, 1, 6, -1), int64(firstLeaderEpoch())})
		}
	})
}

func TestDescribingShareOffsetsThatDoNotExist(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(1)
	q.startSharesAt(q.group, q.at(0))
	for what, tc := range map[string]struct {
		group string
		p     partition
	}{
		"an unknown group":         {newGroup(t), q.partition},
		"an unknown topic":         {q.group, unknownTopic().partition(0)},
		"a topic that is not read": {q.group, q.newPartition()},
	} {
		got := q.shareOffset(tc.group, tc.p)
		wantAnswer(t, what, got.ErrorCode, noError)
		want(t, "start and lag of "+what, []int64{got.StartOffset, got.Lag}, []int64{-1, -1})
	}

	both := shareOffsetsRequest(q.group)
	both.Groups = append(both.Groups, shareOffsetsRequest(newGroup(t)).Groups...)
	want(t, "topics of each group", each(ask(q.client, both).Groups, func(g kmsg.DescribeShareGroupOffsetsResponseGroup) int { return len(g.Topics) }), []int{1, 0})
}

func TestAlteringShareOffsetsForgetsEveryDelivery(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(3, 3)
	m := q.worker()
	m.takes("0-5#1")
	m.acknowledge(ackOf(0, 2, ackAccept), ackOf(3, 5, ackRelease, ackAccept, ackReject))
	want(t, "with a member", errorCodes(ask(q.client, alterShareOffsetsRequest(q.group, q.at(1)))), codesOf(kerr.NonEmptyGroup))
	m.quit()

	resp := ask(q.client, alterShareOffsetsRequest(q.group, q.at(1)))
	want(t, "errors", errorCodes(resp), nil)
	altered := only(t, resp.Topics)
	want(t, "topic", topic{altered.Topic, altered.TopicID}, q.topic)
	want(t, "starts", q.shareStarts(q.group), map[string]int64{q.label(): 1})
	q.awaitLag(5)
	q.worker().takes("1-5#1")
}

func TestAlteringShareOffsetsCreatesTheGroup(t *testing.T) {
	t.Parallel()
	q := newQueue(t, shareReset+"latest").fill(3)
	q.startSharesAt(q.group, q.at(2))
	q.wantListed(q.group, "share", "Empty", "share")
	q.worker().takes("2#1")
}

func TestAlteringShareOffsetsFailsByPartition(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(3)
	other := q.newPartition()
	resp := ask(q.client, alterShareOffsetsRequest(q.group, unknownTopic().partition(0).at(0), q.at(2), other.topic.partition(1).at(0)))
	wantCode(t, resp.ErrorCode, noError)
	want(t, "topics", len(resp.Topics), 3)
	for _, topic := range resp.Topics {
		expected := kerr.UnknownTopicOrPartition
		if topic.Topic == q.name {
			expected = noError
		}
		wantAnswer(t, topic.Topic, only(t, topic.Partitions).ErrorCode, expected)
	}
	want(t, "starts", q.shareStarts(q.group), map[string]int64{q.label(): 2})
	wantAnswer(t, "the empty group id", ask(q.client, alterShareOffsetsRequest("", q.at(0))).ErrorCode, kerr.InvalidGroupID)
}

func TestAShareStartBeforeTheLogMovesUpToIt(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(2, 2)
	wantLogStart(t, q.deleteRecords(q.partition, 2), 2)
	q.startSharesAt(q.group, q.at(0))
	q.worker().takes("2-3#1")
}

func TestDeletingShareOffsetsStartsATopicAfresh(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(2)
	kept := q.newPartition()
	q.startSharesAt(q.group, kept.at(0))
	m := q.worker()
	m.takes("0-1#1")
	m.acknowledge(ackOf(0, 1, ackAccept))
	want(t, "with a member", errorCodes(ask(q.client, deleteShareOffsetsRequest(q.group, q.name))), codesOf(kerr.NonEmptyGroup))
	m.quit()

	resp := ask(q.client, deleteShareOffsetsRequest(q.group, q.name))
	want(t, "errors", errorCodes(resp), nil)
	deleted := only(t, resp.Topics)
	want(t, "topic", topic{deleted.Topic, deleted.TopicID}, q.topic)
	want(t, "starts", q.shareStarts(q.group), map[string]int64{kept.label(): 0})
	q.worker().takes("0-1#1")
}

func TestDeletingShareOffsetsThatDoNotExist(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.startSharesAt(q.group, q.at(0))
	for what, name := range map[string]string{"an unknown topic": newName(), "a topic that is not read": q.newPartition().name} {
		resp := ask(q.client, deleteShareOffsetsRequest(q.group, name))
		wantCode(t, resp.ErrorCode, noError)
		wantAnswer(t, what, only(t, resp.Topics).ErrorCode, kerr.UnknownTopicOrPartition)
	}
	wantAnswer(t, "an unknown group", ask(q.client, deleteShareOffsetsRequest(newGroup(t), q.name)).ErrorCode, kerr.GroupIDNotFound)
	wantAnswer(t, "the empty group id", ask(q.client, deleteShareOffsetsRequest("", q.name)).ErrorCode, kerr.InvalidGroupID)
	want(t, "no topics", errorCodes(ask(q.client, deleteShareOffsetsRequest(q.group))), nil)
	want(t, "starts", q.shareStarts(q.group), map[string]int64{q.label(): 0})
}
