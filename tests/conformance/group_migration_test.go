package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// newClassicConsumer returns a classic member whose metadata is a real consumer's subscription, which a coordinator can parse.
func newClassicConsumer(t *testing.T, group string, topic topic) *member {
	t.Helper()
	m := newMember(t, group)
	m.Protocols = offer(subscription(topic.name), "range")
	return m
}

func assignmentOf(topic topic, indexes ...int32) string {
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic.name, Partitions: indexes}}}
	return string(assignment.AppendTo(nil))
}

// syncedIndexes syncs as a follower and returns the partitions, in order.
func (m *member) syncedIndexes() (indexes []int32) {
	m.t.Helper()
	var assignment kmsg.ConsumerMemberAssignment
	must(m.t, assignment.ReadFrom([]byte(m.sync())))
	for _, topic := range assignment.Topics {
		indexes = append(indexes, topic.Partitions...)
	}
	slices.Sort(indexes)
	return indexes
}

// shareWith has m rejoin whenever it is told to, until it and a consumer own one partition each.
func (m *member) shareWith(other *consumer, topic topic) {
	m.t.Helper()
	var indexes []int32
	eventually(m.t, "one partition each", func() bool {
		other.beat()
		if m.heartbeat() == kerr.RebalanceInProgress.Code {
			resp := m.join()
			want(m.t, "leader", resp.LeaderID, "")
			want(m.t, "members", len(resp.Members), 0)
			indexes = m.syncedIndexes()
		}
		return len(indexes) == 1 && other.count() == 1
	})
	want(m.t, "the other's partition", other.owned(topic), []int32{1 - indexes[0]})
}

func TestEmptyGroupChangesProtocolAndKeepsItsOffsets(t *testing.T) {
	t.Parallel()
	classic := newMember(t, newGroup(t)).lead()
	group, p := classic.Group, classic.newPartition()
	wantCode(t, classic.commit(p, 1), noError)
	wantCode(t, classic.leave(), noError)

	m := newConsumer(t, group, p.topic)
	converge(m)
	m.wantListed(group, "consumer", "Stable", "consumer")
	m.wantOffsets(group, p.at(1))
	wantCode(t, m.tryAt(leaveEpoch).ErrorCode, noError)
	wantCode(t, m.commitTo(group, p.at(2)), noError)
	m.wantListed(group, "consumer", "Empty", "consumer")

	want(t, "generation", newMember(t, group).lead().generation, 1)
	m.wantListed(group, "consumer", "Stable", "classic")
	m.wantOffsets(group, p.at(2))
}

func TestLiveGroupUpgradesOneMemberAtATime(t *testing.T) {
	t.Parallel()
	group, topic := newGroup(t), connect(t).newTopic(2)
	classic, modern := newClassicConsumer(t, group, topic), newConsumer(t, group, topic)
	classic.join()
	classic.sync(classic.gets(assignmentOf(topic, 0, 1)))

	modern.beat()
	want(t, "partitions while the classic member has them", modern.count(), 0)
	wantCode(t, classic.commit(topic.partition(0), 1), noError)
	classic.shareWith(modern, topic)
	modern.wantListed(group, "consumer", "Stable", "consumer")
	want(t, "generation", classic.generation, modern.MemberEpoch)
	types := map[string]int8{}
	for _, m := range modern.describeConsumers(group).Members {
		types[m.MemberID] = m.MemberType
	}
	want(t, "member types", types, map[string]int8{classic.MemberID: 0, modern.MemberID: 1})

	classic.generation++
	wantCode(t, classic.heartbeat(), kerr.IllegalGeneration)
	wantCode(t, classic.commit(topic.partition(0), 2), kerr.IllegalGeneration)
	wantCode(t, classic.leave(), noError)
	modern.acquire(2)
	modern.wantOffsets(group, topic.partition(0).at(1))
}

func TestLiveGroupDowngradesWhenItsLastConsumerLeaves(t *testing.T) {
	t.Parallel()
	group, topic := newGroup(t), connect(t).newTopic(2)
	classic, modern := newClassicConsumer(t, group, topic), newConsumer(t, group, topic)
	converge(modern)
	classic.join()
	want(t, "partitions while the consumer has them", classic.syncedIndexes(), nil)
	classic.shareWith(modern, topic)
	wantCode(t, classic.commit(topic.partition(0), 1), noError)

	wantCode(t, modern.tryAt(leaveEpoch).ErrorCode, noError)
	classic.wantListed(group, "consumer", "PreparingRebalance", "classic")
	wantCode(t, classic.heartbeat(), kerr.RebalanceInProgress)
	resp := classic.join()
	want(t, "leader", resp.LeaderID, classic.MemberID)
	want(t, "generation", resp.Generation, modern.MemberEpoch+1)
	classic.sync(classic.gets(assignmentOf(topic, 0, 1)))
	classic.wantUndisturbed()
	classic.wantOffsets(group, topic.partition(0).at(1))
}

func TestProtocolsMixOnlyAmongConsumers(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(1)
	worker, garbled := newMember(t, newGroup(t)), newMember(t, newGroup(t))
	worker.ProtocolType, garbled.Protocols = "connect", offer([]byte("?"), "range")
	for _, m := range []*member{worker.lead(), garbled.lead()} {
		wantCode(t, newConsumer(t, m.Group, topic).try().ErrorCode, kerr.GroupIDNotFound)
		m.wantUndisturbed()
	}

	modern := newConsumer(t, newGroup(t), topic)
	converge(modern)
	stranger := newMember(t, modern.Group)
	stranger.ProtocolType = "connect"
	wantCode(t, stranger.tryJoin().ErrorCode, kerr.InconsistentGroupProtocol)
}
