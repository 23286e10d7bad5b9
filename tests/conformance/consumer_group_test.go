package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestConsumerJoinsGetsEverythingAndLeaves(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(2)
	forEachVersion(t, kmsg.ConsumerGroupHeartbeat, func(t *testing.T, c *client, version int16) {
		m := newConsumer(t, newGroup(t), topic)
		m.client, m.MemberID = c, since(version, 1, m.MemberID, "")
		want(t, "an assignment on joining", m.beat().Assignment != nil, true)
		want(t, "has an id", m.MemberID != "", true)
		converge(m)
		want(t, "partitions", m.owned(topic), []int32{0, 1})
		want(t, "epoch", m.MemberEpoch, 2)
		want(t, "an assignment for a full request", m.try().Assignment != nil, true)
		want(t, "answer when nothing changed", m.tryAt(m.MemberEpoch), &kmsg.ConsumerGroupHeartbeatResponse{
			Version: version, MemberID: &m.MemberID, MemberEpoch: m.MemberEpoch, HeartbeatIntervalMillis: 5000,
		})
		wantCode(t, c.deleteGroup(m.Group), kerr.NonEmptyGroup)

		want(t, "answer to leaving", m.tryAt(leaveEpoch), &kmsg.ConsumerGroupHeartbeatResponse{Version: version, MemberID: &m.MemberID, MemberEpoch: leaveEpoch})
		wantCode(t, m.try().ErrorCode, kerr.UnknownMemberID)
		c.wantListed(m.Group, "consumer", "Empty", "consumer")
		wantCode(t, c.deleteGroup(m.Group), noError)
	})
}

func TestConsumerGroupDescribeShowsTheMembers(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(1)
	m := newConsumer(t, newGroup(t), topic)
	m.InstanceID, m.RackID = new("i"), new("rack")
	converge(m)
	classic := newMember(t, newGroup(t)).lead()
	assignment := kmsg.Assignment{TopicPartitions: []kmsg.AssignmentTopicPartition{{TopicID: topic.id, Topic: topic.name, Partitions: []int32{0}}}}
	forEachVersion(t, kmsg.ConsumerGroupDescribe, func(t *testing.T, c *client, version int16) {
		want(t, "group", c.describeConsumers(m.Group), kmsg.ConsumerGroupDescribeResponseGroup{
			Group: m.Group, State: "Stable", Epoch: m.MemberEpoch, AssignmentEpoch: m.MemberEpoch, AssignorName: "uniform",
			AuthorizedOperations: operationsNotAsked,
			Members: []kmsg.ConsumerGroupDescribeResponseGroupMember{{
				MemberID: m.MemberID, InstanceID: m.InstanceID, RackID: m.RackID, MemberEpoch: m.MemberEpoch,
				ClientID: m.conn.ClientID, ClientHost: "/127.0.0.1", SubscribedTopics: list(topic.name), SubscribedTopicRegex: new(""),
				Assignment: assignment, TargetAssignment: assignment, MemberType: since[int8](version, 1, 1, -1),
			}},
		})
		req := &kmsg.ConsumerGroupDescribeRequest{Groups: list(m.Group), IncludeAuthorizedOperations: true}
		want(t, "operations", only(t, ask(c, req).Groups).AuthorizedOperations, allGroupOperations)
		wantCode(t, c.describeConsumers(classic.Group).ErrorCode, kerr.GroupIDNotFound)
		wantCode(t, c.describeConsumers(newGroup(t)).ErrorCode, kerr.GroupIDNotFound)
	})
}

// startHandover returns a member that was told to give up one of two partitions, and one that waits for it.
func startHandover(t *testing.T, topic topic, rebalanceTimeoutMillis int32) (giver, taker *consumer) {
	t.Helper()
	giver = newConsumer(t, newGroup(t), topic)
	giver.RebalanceTimeoutMillis = rebalanceTimeoutMillis
	converge(giver)
	taker = newConsumer(t, giver.Group, topic)
	taker.beat()
	giver.acquire(1)
	return giver, taker
}

func TestPartitionIsGrantedOnlyAfterItIsGivenUp(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(2)
	a, b := startHandover(t, topic, longTimeoutMillis)
	before := a.MemberEpoch
	want(t, "epoch while it reports nothing", a.tryAt(before).MemberEpoch, before)
	b.beat()
	want(t, "partitions before the revocation", b.count(), 0)
	want(t, "the waiting member is ahead", b.MemberEpoch, before+1)
	want(t, "state", a.describeConsumers(a.Group).State, "Reconciling")

	want(t, "epoch after giving up", a.beat().MemberEpoch, before+1)
	b.beat()
	want(t, "partitions after the revocation", b.owned(topic), []int32{1 - only(t, a.owned(topic))})
	want(t, "state", a.describeConsumers(a.Group).State, "Stable")
}

func TestPreviousEpochIsAcceptedOnlyWithPartitionsStillAssigned(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(2)
	a, b := startHandover(t, topic, longTimeoutMillis)
	previous := a.MemberEpoch
	converge(a, b)
	current, kept := a.MemberEpoch, a.Topics

	wantCode(t, a.tryAt(previous).ErrorCode, kerr.FencedMemberEpoch)
	wantCode(t, a.tryAt(current+1).ErrorCode, kerr.FencedMemberEpoch)
	a.MemberEpoch, a.Topics = previous, b.Topics
	wantCode(t, a.try().ErrorCode, kerr.FencedMemberEpoch)
	a.Topics = kept
	want(t, "epoch after a lost answer", a.beat().MemberEpoch, current)

	a.MemberEpoch, a.Topics = joinEpoch, []ownedTopic{}
	want(t, "epoch after a rejoin", a.beat().MemberEpoch, current)
	want(t, "partitions after a rejoin", a.Topics, kept)
}

func TestCommitWithAnOldEpochNeedsThePartitionHeldEverSince(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(2)
	a, b := startHandover(t, topic, longTimeoutMillis)
	old, index := a.MemberEpoch, only(t, a.owned(topic))
	kept, moved := topic.partition(index), topic.partition(1-index)
	wantCode(t, a.commitAt(old, moved.at(1)), noError)
	converge(a, b)

	wantCode(t, a.commitAt(a.MemberEpoch, moved.at(2)), noError) // The current epoch may commit anything.
	wantCode(t, a.commitAt(old, kept.at(3)), noError)
	wantCode(t, a.commitAt(old, moved.at(4)), kerr.StaleMemberEpoch)
	wantCode(t, b.commitAt(old, moved.at(4)), kerr.StaleMemberEpoch)
	wantCode(t, a.commitAt(a.MemberEpoch+1, kept.at(4)), kerr.StaleMemberEpoch)
	both := commitRequest(a.Group, kept.at(4), moved.at(4))
	both.Generation, both.MemberID = old, a.MemberID
	want(t, "codes when one partition is stale", a.commitAll(both), codesOf(kerr.StaleMemberEpoch, kerr.StaleMemberEpoch))
	wantCode(t, a.commitTo(a.Group, kept.at(4)), kerr.UnknownMemberID)
	a.pin(kmsg.OffsetCommit, 8)
	wantCode(t, a.commitAt(a.MemberEpoch, kept.at(4)), kerr.UnsupportedVersion)
	a.wantOffsets(a.Group, moved.at(2), kept.at(3))
}

func TestOffsetFetchChecksAConsumerThatNamesItself(t *testing.T) {
	t.Parallel()
	m := newConsumer(t, newGroup(t), connect(t).newTopic(1))
	converge(m)
	fetchAs := func(id string, epoch int32) int16 {
		return m.fetchOffsets(kmsg.OffsetFetchRequestGroup{Group: m.Group, MemberID: &id, MemberEpoch: epoch}).ErrorCode
	}
	wantCode(t, fetchAs(m.MemberID, m.MemberEpoch), noError)
	wantCode(t, fetchAs(m.MemberID, m.MemberEpoch-1), kerr.StaleMemberEpoch)
	wantCode(t, fetchAs(m.MemberID, m.MemberEpoch+1), kerr.StaleMemberEpoch)
	wantCode(t, fetchAs("stranger", m.MemberEpoch), kerr.UnknownMemberID)
	wantCode(t, fetchAs("", -1), kerr.UnknownMemberID)
}

func TestConsumerThatKeepsARevokedPartitionIsRemovedAndCannotCommit(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(2)
	slow, prompt := startHandover(t, topic, 500)
	prompt.acquire(2)
	wantCode(t, slow.try().ErrorCode, kerr.UnknownMemberID)
	wantCode(t, slow.commitAt(slow.MemberEpoch, topic.partition(0).at(1)), kerr.UnknownMemberID)
	slow.wantOffsets(slow.Group)
}

func TestSilentConsumersExpireEvenIfStatic(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	topic := c.newTopic(3)
	wantCode(t, c.alterGroup(group, set(sessionTimeoutConfig, "6000")), noError)
	silent, away, alive := newConsumer(t, group, topic), newConsumer(t, group, topic), newConsumer(t, group, topic)
	away.InstanceID = new("i")
	converge(silent, away, alive)
	start := time.Now()
	wantCode(t, away.tryAt(staticLeaveEpoch).ErrorCode, noError)
	alive.acquire(3)
	want(t, "waited for the session", time.Since(start) > minSessionTimeout/2, true)
	wantCode(t, silent.try().ErrorCode, kerr.UnknownMemberID)
}

func TestStaticConsumerIsReplacedOnlyAfterItSteppedOut(t *testing.T) {
	t.Parallel()
	group, topic := newGroup(t), connect(t).newTopic(2)
	old, restarted, other := newConsumer(t, group, topic), newConsumer(t, group, topic), newConsumer(t, group, topic)
	old.InstanceID, restarted.InstanceID = new("i"), new("i")
	converge(old, other)
	wantCode(t, restarted.try().ErrorCode, kerr.UnreleasedInstanceID)

	want(t, "epoch on stepping out", old.tryAt(staticLeaveEpoch).MemberEpoch, staticLeaveEpoch)
	want(t, "members", len(old.describeConsumers(group).Members), 2)
	want(t, "epoch of the replacement", restarted.beat().MemberEpoch, old.MemberEpoch)
	want(t, "partitions of the replacement", restarted.owned(topic), old.owned(topic))
	want(t, "epoch of the other", other.beat().MemberEpoch, old.MemberEpoch)
	wantCode(t, old.try().ErrorCode, kerr.FencedInstanceID)
	wantCode(t, old.tryAt(leaveEpoch).ErrorCode, kerr.FencedInstanceID)

	wantCode(t, restarted.tryAt(leaveEpoch).ErrorCode, noError)
	other.acquire(2)
}

func TestRefusedConsumerHeartbeatChangesNothing(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(1)
	first := newConsumer(t, newGroup(t), topic)
	converge(first)
	before := first.describeConsumers(first.Group)
	for name, tc := range map[string]struct {
		spoil func(*consumer)
		want  *kerr.Error
	}{
		"no group id":                   {func(m *consumer) { m.Group = "" }, kerr.InvalidRequest},
		"a blank group id":              {func(m *consumer) { m.Group = " " }, kerr.InvalidRequest},
		"no member id":                  {func(m *consumer) { m.MemberID = "" }, kerr.InvalidRequest},
		"an empty instance id":          {func(m *consumer) { m.InstanceID = new("") }, kerr.InvalidRequest},
		"an empty rack":                 {func(m *consumer) { m.RackID = new("") }, kerr.InvalidRequest},
		"no rebalance timeout":          {func(m *consumer) { m.RebalanceTimeoutMillis = -1 }, kerr.InvalidRequest},
		"no subscription":               {func(m *consumer) { m.SubscribedTopicNames = nil }, kerr.InvalidRequest},
		"null partitions on joining":    {func(m *consumer) { m.Topics = nil }, kerr.InvalidRequest},
		"partitions on joining":         {func(m *consumer) { m.Topics = first.Topics }, kerr.InvalidRequest},
		"a meaningless epoch":           {func(m *consumer) { m.MemberEpoch = -3 }, kerr.InvalidRequest},
		"stepping out with no instance": {func(m *consumer) { m.MemberEpoch = staticLeaveEpoch }, kerr.InvalidRequest},
		"an unknown assignor":           {func(m *consumer) { m.ServerAssignor = new("sticky") }, kerr.UnsupportedAssignor},
		"a bad regex":                   {func(m *consumer) { m.SubscribedTopicRegex = new("(") }, kerr.InvalidRegularExpression},
		"an unknown member":             {func(m *consumer) { m.MemberEpoch = 1 }, kerr.UnknownMemberID},
		"an unknown member leaving":     {func(m *consumer) { m.MemberEpoch = leaveEpoch }, kerr.UnknownMemberID},
		"an unknown instance":           {func(m *consumer) { m.MemberEpoch, m.InstanceID = 1, new("i") }, kerr.UnknownMemberID},
		"an unknown group":              {func(m *consumer) { m.Group, m.MemberEpoch = newGroup(m.t), 1 }, kerr.GroupIDNotFound},
		"leaving an unknown group":      {func(m *consumer) { m.Group, m.MemberEpoch = newGroup(m.t), leaveEpoch }, kerr.GroupIDNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			m := newConsumer(t, first.Group, topic)
			tc.spoil(m)
			wantCode(t, m.try().ErrorCode, tc.want)
		})
	}
	want(t, "group", first.describeConsumers(first.Group), before)
}
