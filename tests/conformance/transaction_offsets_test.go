package conformance

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (x *transactor) tryEnrolGroup(group string) (code int16) {
	x.t.Helper()
	req := &kmsg.AddOffsetsToTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: group}
	return x.whenFree(func() int16 { return ask(x.client, req).ErrorCode })
}

// offsetsRequest returns a commit that names no member of the group, with leader epoch 0.
func (x *transactor) offsetsRequest(group string, positions ...position) *kmsg.TxnOffsetCommitRequest {
	req := &kmsg.TxnOffsetCommitRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: group, Generation: -1}
	for _, topic := range commitRequest(group, positions...).Topics {
		partitions := each(topic.Partitions, func(p kmsg.OffsetCommitRequestTopicPartition) kmsg.TxnOffsetCommitRequestTopicPartition {
			return kmsg.TxnOffsetCommitRequestTopicPartition{Partition: p.Partition, Offset: p.Offset, Metadata: p.Metadata}
		})
		req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: partitions})
	}
	return req
}

// tryOffsets returns the codes in the order of the partitions' indexes. It does not enrol the group first.
func (x *transactor) tryOffsets(req *kmsg.TxnOffsetCommitRequest) (codes []int16) {
	x.t.Helper()
	type result = kmsg.TxnOffsetCommitResponseTopicPartition
	x.whenFree(func() int16 {
		var results []result
		for _, topic := range ask(x.client, req).Topics {
			results = append(results, topic.Partitions...)
		}
		slices.SortFunc(results, func(a, b result) int { return cmp.Compare(a.Partition, b.Partition) })
		codes = each(results, func(r result) int16 { return r.ErrorCode })
		return codes[0]
	})
	return codes
}

func (x *transactor) tryOffset(group string, p position) (code int16) {
	x.t.Helper()
	return only(x.t, x.tryOffsets(x.offsetsRequest(group, p)))
}

// enrolGroup does what a client of the protocol would before it sends offsets.
func (x *transactor) enrolGroup(group string) {
	x.t.Helper()
	if x.protocol == olderProtocol {
		wantCode(x.t, x.tryEnrolGroup(group), noError)
	}
}

func (x *transactor) addOffsets(group string, p position) {
	x.t.Helper()
	x.enrolGroup(group)
	wantCode(x.t, x.tryOffset(group, p), noError)
}

// stableOffset fetches one offset with require_stable.
func (c *client) stableOffset(group string, p partition) committedOffset {
	c.t.Helper()
	resp := ask(c, &kmsg.OffsetFetchRequest{
		RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{offsetQuery(group, p)},
		Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: p.name, Partitions: []int32{p.index}}},
	})
	if resp.Version < 8 {
		wantCode(c.t, resp.ErrorCode, noError)
		return committedOffset(only(c.t, only(c.t, resp.Topics).Partitions))
	}
	wantCode(c.t, only(c.t, resp.Groups).ErrorCode, noError)
	return only(c.t, only(c.t, resp.Groups[0].Topics).Partitions)
}

func (c *client) wantStableOffset(group string, p partition, offset int64) {
	c.t.Helper()
	got := c.stableOffset(group, p)
	wantAnswer(c.t, "a stable offset", got.ErrorCode, noError)
	want(c.t, "committed offset", got.Offset, offset)
}

func (c *client) wantUnstable(group string, p partition) {
	c.t.Helper()
	want(c.t, "a pending offset", c.stableOffset(group, p),
		committedOffset{Partition: p.index, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: kerr.UnstableOffsetCommit.Code})
}

func TestAddOffsetsToTxnOpensATransaction(t *testing.T) {
	t.Parallel()
	p := connect(t).newPartition()
	forEachVersion(t, kmsg.AddOffsetsToTxn, func(t *testing.T, c *client, _ int16) {
		x, group := newTransactor(t, olderProtocol).on(c), newGroup(t)
		x.enrolGroup(group)
		want(t, "state", x.describe().State, "Ongoing")
		x.wantStableOffset(group, p, -1)
		wantCode(t, x.tryOffset(group, p.at(7)), noError)
		x.end(commit)
		x.wantOffsets(group, p.at(7))
		x.wantLog(p)
	})
}

func TestTxnOffsetCommitJoinsATransactionByItselfFromV5(t *testing.T) {
	t.Parallel()
	p := connect(t).newPartition()
	forEachVersion(t, kmsg.TxnOffsetCommit, func(t *testing.T, c *client, version int16) {
		x, group := newTransactor(t, since(version, 5, version2, olderProtocol)).on(c), newGroup(t)
		if version < 5 {
			refusal := since(version, 4, kerr.TransactionAbortable, kerr.InvalidTxnState)
			x.wantRefusal("with nothing open", refusal, func() int16 { return x.tryOffset(group, p.at(1)) })
			x.enrol(p)
			x.wantRefusal("with no group enrolled", refusal, func() int16 { return x.tryOffset(group, p.at(1)) })
		}
		x.addOffsets(group, p.at(9))
		x.addOffsets(group, p.at(7).noting("note"))
		x.wantOffsets(group)
		x.end(commit)
		x.wantOffsets(group, p.at(7).noting("note"))
		want(t, "leader epoch", x.committed(group, p).LeaderEpoch, since(version, 2, firstLeaderEpoch(), -1))
	})
}

func TestEachPartitionOfATransactionalCommitHasItsOwnOutcome(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(2)
	forEachVersion(t, kmsg.TxnOffsetCommit, func(t *testing.T, c *client, version int16) {
		x, group := newTransactor(t, since(version, 5, version2, olderProtocol)).on(c), newGroup(t)
		x.enrolGroup(group)
		longest := topic.partition(0).at(1).noting(strings.Repeat("x", 4096))
		codes := x.tryOffsets(x.offsetsRequest(group,
			longest, topic.partition(1).at(1).noting(longest.metadata+"x"), topic.partition(2).at(1), unknownTopic().partition(3).at(1)))
		want(t, "codes", codes, codesOf(noError, kerr.OffsetMetadataTooLarge, kerr.UnknownTopicOrPartition,
			since(version, 6, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition)))
		x.end(commit)
		x.wantOffsets(group, longest)
	})
}

func TestPendingOffsetIsUnstableUntilItsTransactionEnds(t *testing.T) {
	t.Parallel()
	forEachOutcome(t, func(t *testing.T, x *transactor, o outcome) {
		group, other, topic := newGroup(t), newGroup(t), x.newTopic(3)
		moved, fresh, untouched := topic.partition(0), topic.partition(1), topic.partition(2)
		wantCode(t, x.commitTo(group, moved.at(1)), noError)
		x.addOffsets(group, moved.at(2))
		x.addOffsets(group, fresh.at(3))
		for version := int16(7); version <= apis[kmsg.OffsetFetch].max; version++ {
			x.pin(kmsg.OffsetFetch, version)
			x.wantUnstable(group, moved)
			x.wantUnstable(group, fresh)
			x.wantStableOffset(group, untouched, -1)
			x.wantStableOffset(other, moved, -1)
			x.wantOffsets(group, moved.at(1))
		}
		all := ask(x.client, &kmsg.OffsetFetchRequest{RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{offsetQuery(other), offsetQuery(group)}})
		codes := each(only(t, all.Groups[1].Topics).Partitions, func(p committedOffset) int16 { return p.ErrorCode })
		want(t, "codes for all offsets", codes, codesOf(kerr.UnstableOffsetCommit))

		late := x.clone()
		x.end(o)
		refusal := byProtocol(x, kerr.TransactionAbortable, kerr.InvalidProducerEpoch)
		x.wantRefusal("after the end", refusal, func() int16 { return late.tryOffset(group, moved.at(9)) })
		x.wantStableOffset(group, moved, map[outcome]int64{commit: 2, abort: 1}[o])
		x.wantStableOffset(group, fresh, map[outcome]int64{commit: 3, abort: -1}[o])
	})
}

func TestPlainCommitAfterAPendingOneWins(t *testing.T) {
	t.Parallel()
	forEachOutcome(t, func(t *testing.T, x *transactor, o outcome) {
		p, group := x.newPartition(), newGroup(t)
		x.addOffsets(group, p.at(9))
		wantCode(t, x.commitTo(group, p.at(5)), noError)
		x.wantUnstable(group, p)
		x.wantOffsets(group, p.at(5))
		x.end(o)
		x.wantStableOffset(group, p, 5)
	})
}

func TestLaterOfTwoPendingOffsetsWinsWhicheverCommitsLast(t *testing.T) {
	t.Parallel()
	earlier, later := newTransactor(t, version2), newTransactor(t, version2)
	p, group := earlier.newPartition(), newGroup(t)
	earlier.addOffsets(group, p.at(9))
	later.addOffsets(group, p.at(5))
	later.end(commit)
	later.wantUnstable(group, p)
	earlier.end(commit)
	later.wantStableOffset(group, p, 5)
}

// tryOffsetAs commits an offset in the name of a member.
func (x *transactor) tryOffsetAs(group, memberID string, generation int32, p position) (code int16) {
	x.t.Helper()
	req := x.offsetsRequest(group, p)
	req.MemberID, req.Generation = memberID, generation
	return only(x.t, x.tryOffsets(req))
}

func TestTxnOffsetCommitChecksAClassicMemberAndEndTxnDoesNot(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p, m := x.newPartition(), newStaticMember(t, newGroup(t)).lead()
		x.enrolGroup(m.Group)
		wantAnswer(t, "a stranger", x.tryOffsetAs(m.Group, "stranger", m.generation, p.at(9)), kerr.UnknownMemberID)
		wantAnswer(t, "another generation", x.tryOffsetAs(m.Group, m.MemberID, m.generation+1, p.at(9)), kerr.IllegalGeneration)
		wantAnswer(t, "no generation", x.tryOffsetAs(m.Group, m.MemberID, -1, p.at(9)), kerr.IllegalGeneration)
		replaced := x.offsetsRequest(m.Group, p.at(9))
		replaced.MemberID, replaced.Generation, replaced.InstanceID = "replaced", m.generation, m.InstanceID
		wantAnswer(t, "a replaced instance", only(t, x.tryOffsets(replaced)), kerr.FencedInstanceID)
		x.wantStableOffset(m.Group, p, -1)

		wantAnswer(t, "no member", x.tryOffset(m.Group, p.at(1)), noError)
		wantAnswer(t, "the member", x.tryOffsetAs(m.Group, m.MemberID, m.generation, p.at(2)), noError)
		wantCode(t, m.leave(), noError)
		x.end(commit)
		x.wantStableOffset(m.Group, p, 2)
	})
}

func TestTxnOffsetCommitChecksAConsumersEpoch(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.TxnOffsetCommit, func(t *testing.T, c *client, version int16) {
		x, p := newTransactor(t, since(version, 5, version2, olderProtocol)).on(c), c.newPartition()
		m, unknown := newConsumer(t, newGroup(t), p.topic), newGroup(t)
		m.acquire(1)
		x.enrolGroup(m.Group)
		if version >= 3 {
			wantAnswer(t, "a stranger", x.tryOffsetAs(m.Group, "stranger", m.MemberEpoch, p.at(9)), kerr.UnknownMemberID)
			wantAnswer(t, "another epoch", x.tryOffsetAs(m.Group, m.MemberID, m.MemberEpoch+1, p.at(9)),
				since(version, 6, kerr.StaleMemberEpoch, kerr.IllegalGeneration))
			x.enrolGroup(unknown)
			wantAnswer(t, "an unknown group", x.tryOffsetAs(unknown, "stranger", 1, p.at(9)),
				since(version, 6, kerr.GroupIDNotFound, kerr.IllegalGeneration))
		}
		wantAnswer(t, "no member", x.tryOffset(m.Group, p.at(1)), noError)
		wantAnswer(t, "the member", x.tryOffsetAs(m.Group, m.MemberID, m.MemberEpoch, p.at(2)), noError)
		x.end(commit)
		x.wantStableOffset(m.Group, p, 2)
	})
}
