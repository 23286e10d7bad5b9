package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A position is an offset in a partition, as it is committed and fetched.
type position struct {
	partition
	offset   int64
	metadata string
}

func (p partition) at(offset int64) position { return position{partition: p, offset: offset} }

func (p position) noting(metadata string) position { return position{p.partition, p.offset, metadata} }

// commitRequest returns a commit by a client that is not a member of the group, with leader epoch 0.
func commitRequest(group string, positions ...position) *kmsg.OffsetCommitRequest {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	for _, p := range positions {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.name {
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: p.name, TopicID: p.id})
		}
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: p.index, Offset: p.offset, Timestamp: -1, Metadata: &p.metadata})
	}
	return req
}

// commitAll returns the codes in the order of the partitions' indexes.
func (c *client) commitAll(req *kmsg.OffsetCommitRequest) (codes []int16) {
	c.t.Helper()
	var results []kmsg.OffsetCommitResponseTopicPartition
	for _, topic := range ask(c, req).Topics {
		results = append(results, topic.Partitions...)
	}
	slices.SortStableFunc(results, func(a, b kmsg.OffsetCommitResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	return each(results, func(r kmsg.OffsetCommitResponseTopicPartition) int16 { return r.ErrorCode })
}

func (c *client) commitTo(group string, p position) (code int16) {
	c.t.Helper()
	return only(c.t, c.commitAll(commitRequest(group, p)))
}

// offsetQuery asks for the given partitions, or for all if none is given.
func offsetQuery(group string, partitions ...partition) kmsg.OffsetFetchRequestGroup {
	return kmsg.OffsetFetchRequestGroup{Group: group, MemberEpoch: -1, Topics: each(partitions, func(p partition) kmsg.OffsetFetchRequestGroupTopic {
		return kmsg.OffsetFetchRequestGroupTopic{Topic: p.name, TopicID: p.id, Partitions: []int32{p.index}}
	})}
}

type committedOffset = kmsg.OffsetFetchResponseGroupTopicPartition

func offsetFetchRequest(query kmsg.OffsetFetchRequestGroup) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{
		Groups: []kmsg.OffsetFetchRequestGroup{query},
		Group:  query.Group,
		Topics: each(query.Topics, func(t kmsg.OffsetFetchRequestGroupTopic) kmsg.OffsetFetchRequestTopic {
			return kmsg.OffsetFetchRequestTopic{Topic: t.Topic, Partitions: t.Partitions}
		}),
	}
}

// fetchOffsets returns the answer in the shape of v8, whatever the version.
func (c *client) fetchOffsets(query kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	c.t.Helper()
	resp := ask(c, offsetFetchRequest(query))
	if resp.Version >= 8 {
		return only(c.t, resp.Groups)
	}
	group := kmsg.OffsetFetchResponseGroup{Group: query.Group, ErrorCode: resp.ErrorCode}
	for _, topic := range resp.Topics {
		partitions := each(topic.Partitions, func(p kmsg.OffsetFetchResponseTopicPartition) committedOffset { return committedOffset(p) })
		group.Topics = append(group.Topics, kmsg.OffsetFetchResponseGroupTopic{Topic: topic.Topic, Partitions: partitions})
	}
	return group
}

func (c *client) committed(group string, p partition) committedOffset {
	c.t.Helper()
	resp := c.fetchOffsets(offsetQuery(group, p))
	wantCode(c.t, resp.ErrorCode, noError)
	return only(c.t, only(c.t, resp.Topics).Partitions)
}

// wantOffsets checks all that a group has committed.
func (c *client) wantOffsets(group string, positions ...position) {
	c.t.Helper()
	resp := c.fetchOffsets(offsetQuery(group))
	wantCode(c.t, resp.ErrorCode, noError)
	got, expected := map[position]bool{}, map[position]bool{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.Metadata == nil {
				c.t.Fatal("metadata is null")
			}
			got[topic{t.Topic, t.TopicID}.partition(p.Partition).at(p.Offset).noting(*p.Metadata)] = true
		}
	}
	for _, p := range positions {
		if c.version(kmsg.OffsetFetch) >= 10 {
			p.name = ""
		} else {
			p.id = topicID{}
		}
		expected[p] = true
	}
	want(c.t, "offsets", got, expected)
}

func offsetDeleteRequest(group string, p partition) *kmsg.OffsetDeleteRequest {
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: p.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: p.index}}},
	}}
}

// deleteOffset returns the request's code and the partition's.
func (c *client) deleteOffset(group string, p partition) (codes []int16) {
	c.t.Helper()
	resp := ask(c, offsetDeleteRequest(group, p))
	codes = []int16{resp.ErrorCode}
	for _, topic := range resp.Topics {
		codes = append(codes, only(c.t, topic.Partitions).ErrorCode)
	}
	return codes
}

func codesOf(errs ...*kerr.Error) []int16 {
	return each(errs, func(err *kerr.Error) int16 { return err.Code })
}

func TestOffsetCommitNeedsNoMemberInAnEmptyGroup(t *testing.T) {
	t.Parallel()
	p := connect(t).newPartition()
	forEachVersion(t, kmsg.OffsetCommit, func(t *testing.T, c *client, version int16) {
		group := newGroup(t)
		wantCode(t, c.commitTo(group, p.at(9)), noError)
		wantCode(t, c.commitTo(group, p.at(7).noting("a\x00é")), noError)
		c.wantOffsets(group, p.at(7).noting("a\x00é"))
		want(t, "leader epoch", c.committed(group, p).LeaderEpoch, since(version, 6, firstLeaderEpoch(), -1))

		req := commitRequest(group, p.at(1))
		req.Generation, req.MemberID, req.Group = 1, "stranger", newGroup(t)
		if version >= 1 {
			wantCode(t, only(t, c.commitAll(req)), since(version, 9, kerr.GroupIDNotFound, kerr.IllegalGeneration))
		}
	})
}

func TestOffsetFetchAnswersForEveryPartitionAsked(t *testing.T) {
	t.Parallel()
	admin, group := connect(t), newGroup(t)
	topic := admin.newTopic(2)
	stored := topic.partition(0).at(7).noting("note")
	wantCode(t, admin.commitTo(group, stored), noError)
	forEachVersion(t, kmsg.OffsetFetch, func(t *testing.T, c *client, version int16) {
		none := func(index int32, code *kerr.Error) committedOffset {
			return committedOffset{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code.Code}
		}
		want(t, "committed", c.committed(group, stored.partition),
			committedOffset{Offset: 7, LeaderEpoch: since(version, 5, firstLeaderEpoch(), -1), Metadata: new("note")})
		want(t, "not committed", c.committed(group, topic.partition(1)), none(1, noError))
		want(t, "an unknown partition", c.committed(group, topic.partition(2)), none(2, noError))
		want(t, "an unknown group", c.committed(newGroup(t), stored.partition), none(0, noError))
		want(t, "an unknown topic", c.committed(group, unknownTopic().partition(0)), none(0, since(version, 10, kerr.UnknownTopicID, noError)))
		if version >= 2 {
			c.wantOffsets(group, stored)
		}
	})
}

func TestOffsetFetchAnswersForEachGroup(t *testing.T) {
	t.Parallel()
	c, group, unknown := connect(t), newGroup(t), newGroup(t)
	wantCode(t, c.commitTo(group, c.newPartition().at(1)), noError)
	nothing := offsetQuery(group)
	nothing.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	want(t, "topics for an empty list", len(c.fetchOffsets(nothing).Topics), 0)

	resp := ask(c, &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{offsetQuery(group), offsetQuery(unknown), offsetQuery(group)}})
	got := each(resp.Groups, func(g kmsg.OffsetFetchResponseGroup) string {
		return fmt.Sprint(g.Group, " ", g.ErrorCode, len(g.Topics))
	})
	want(t, "groups, codes and topic counts", got, list(group+" 0 1", unknown+" 0 0", group+" 0 1"))
}

func TestEachPartitionOfACommitHasItsOwnOutcome(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(3)
	forEachVersion(t, kmsg.OffsetCommit, func(t *testing.T, c *client, version int16) {
		group := newGroup(t)
		longest, negative := topic.partition(0).at(1).noting(strings.Repeat("x", 4096)), topic.partition(2).at(-5)
		codes := c.commitAll(commitRequest(group,
			longest, topic.partition(1).at(1).noting(longest.metadata+"x"), negative, topic.partition(3).at(1), unknownTopic().partition(4).at(1)))
		want(t, "codes", codes, codesOf(noError, kerr.OffsetMetadataTooLarge, noError, kerr.UnknownTopicOrPartition,
			since(version, 10, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition)))
		c.wantOffsets(group, longest, negative)
	})
}

func TestLastOfRepeatedCommitsWinsAndNullMetadataIsEmpty(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	p := c.newPartition()
	req := commitRequest(group, p.at(2), p.at(1))
	req.Topics[0].Partitions[1].Metadata = nil
	want(t, "codes", c.commitAll(req), codesOf(noError, noError))
	c.wantOffsets(group, p.at(1))
}

func TestCommitToAnUnknownPartitionIsRefusedBeforeTheGroupIsConsulted(t *testing.T) {
	t.Parallel()
	m := newMember(t, newGroup(t)).lead()
	topic, unused := m.newTopic(1), newGroup(t)
	codes := m.commitAll(commitRequest(m.Group, topic.partition(0).at(1), topic.partition(1).at(1)))
	want(t, "codes", codes, codesOf(kerr.UnknownMemberID, kerr.UnknownTopicOrPartition))
	wantCode(t, m.commitTo(unused, topic.partition(1).at(1)), kerr.UnknownTopicOrPartition)
	m.wantNoGroup(unused)
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	deleted, kept := c.newPartition(), c.newPartition()
	want(t, "codes", c.commitAll(commitRequest(group, deleted.at(1), kept.at(2))), codesOf(noError, noError))
	wantCode(t, c.deleteTopic(deleted.name).ErrorCode, noError)
	c.settle()
	again := c.newTopicNamed(deleted.name, 1).partition(0)
	want(t, "offset in the new topic", c.committed(group, again).Offset, -1)
	wantCode(t, c.committed(group, deleted).ErrorCode, kerr.UnknownTopicID)
	wantCode(t, c.commitTo(group, deleted.at(3)), kerr.UnknownTopicID)
	c.pin(kmsg.OffsetFetch, 9).wantOffsets(group, kept.at(2))
}

func TestOffsetDeleteRemovesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	topic := c.newTopic(2)
	p, kept := topic.partition(0), topic.partition(1).at(2)
	want(t, "an unknown group", c.deleteOffset(group, p), codesOf(kerr.GroupIDNotFound))
	want(t, "codes", c.commitAll(commitRequest(group, p.at(1), kept)), codesOf(noError, noError))
	want(t, "a committed offset", c.deleteOffset(group, p), codesOf(noError, noError))
	want(t, "no offset", c.deleteOffset(group, p), codesOf(noError, noError))
	want(t, "an unknown partition", c.deleteOffset(group, topic.partition(2)), codesOf(noError, kerr.UnknownTopicOrPartition))
	want(t, "an unknown topic", c.deleteOffset(group, unknownTopic().partition(0)), codesOf(noError, kerr.UnknownTopicOrPartition))
	c.wantOffsets(group, kept)
}

func TestOffsetDeleteSparesWhatAGroupMayBeReading(t *testing.T) {
	t.Parallel()
	c := connect(t)
	read, other := c.newPartition(), c.newPartition()
	classic, worker := newMember(t, newGroup(t)), newMember(t, newGroup(t))
	classic.Protocols, worker.ProtocolType = offer(subscription(read.name), "range"), "connect"
	modern := newConsumer(t, newGroup(t), read.topic)
	modern.acquire(1)
	for _, group := range list(classic.lead().Group, modern.Group) {
		want(t, "a subscribed topic", c.deleteOffset(group, read), codesOf(noError, kerr.GroupSubscribedToTopic))
		want(t, "another topic", c.deleteOffset(group, other), codesOf(noError, noError))
	}
	want(t, "another protocol type", c.deleteOffset(worker.lead().Group, other), codesOf(kerr.NonEmptyGroup))
}
