package conformance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAShareMemberJoinsIsAssignedAndLeaves(t *testing.T) {
	t.Parallel()
	topic := connect(t).newTopic(3)
	m := newShareMember(t, newGroup(t), topic)
	joined := m.beat()
	want(t, "member id", joined.MemberID, &m.MemberID)
	want(t, "interval", joined.HeartbeatIntervalMillis, 5000)
	want(t, "it has an epoch", joined.MemberEpoch > 0, true)
	want(t, "it has an assignment, if only an empty one", joined.Assignment != nil, true)
	m.awaitAssigned(topic, 0, 1, 2)

	epoch := m.MemberEpoch
	want(t, "a full heartbeat gets the assignment again", m.beat().Assignment != nil, true)
	m.SubscribedTopicNames = nil
	want(t, "the assignment when nothing has changed", m.beat().Assignment, nil)
	want(t, "the epoch when nothing has changed", m.MemberEpoch, epoch)

	m.leave()
	want(t, "the epoch after leaving", m.MemberEpoch, leaveEpoch)
	described := m.describeShares(m.GroupID)
	want(t, "state", described.GroupState, "Empty")
	want(t, "members", len(described.Members), 0)
	m.MemberEpoch = epoch
	wantCode(t, m.try().ErrorCode, kerr.UnknownMemberID)
}

func TestShareMembersSpreadOverPartitionsAndShareThem(t *testing.T) {
	t.Parallel()
	q := newQueueOn(t, connect(t).newTopic(2).partition(0))
	var members []*shareMember
	for _, readers := range [][]int{{1, 1}, {1, 1}, nil, {2, 2}} {
		members = append(members, q.worker())
		eventually(t, fmt.Sprint("an even assignment for ", len(members)), func() bool {
			got := make([]int, 2)
			for _, m := range members {
				if m.beat(); len(m.assigned[q.id]) == 0 {
					return false
				}
				for _, index := range m.assigned[q.id] {
					got[index]++
				}
			}
			return slices.Equal(got, readers) || readers == nil && slices.Min(got) > 0
		})
	}
	for _, m := range members[1:] {
		m.leave()
	}
	members[0].awaitAssigned(q.topic, 0, 1)
}

func TestAShareAssignmentFollowsTopicsAndSubscriptions(t *testing.T) {
	t.Parallel()
	q, later := newQueue(t), unknownTopic()
	m, other := q.worker(), q.worker()
	m.SubscribedTopicNames = list(q.name, later.name)
	m.beat()
	later = q.newTopicNamed(later.name, 1)
	m.awaitAssigned(later, 0)
	wantCode(t, q.grow(growth(later.name, 3)), noError)
	m.awaitAssigned(later, 0, 1, 2)
	other.beat()
	want(t, "what the other member has of it", other.assigned[later.id], nil)

	m.SubscribedTopicNames = list(later.name)
	m.awaitAssigned(q.topic)
	wantCode(t, q.deleteTopic(later.name).ErrorCode, noError)
	m.awaitAssigned(later)
}

func TestAShareMembersEpochFencesIt(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	m := q.worker()
	var epochs []int32
	for range 3 {
		epochs = append(epochs, m.MemberEpoch)
		q.worker()
		eventually(t, "a new epoch", func() bool { return m.beat().MemberEpoch > epochs[len(epochs)-1] })
	}
	current := m.MemberEpoch
	for _, tc := range []struct {
		what  string
		epoch int32
		want  *kerr.Error
	}{
		{"a later epoch", current + 1, kerr.FencedMemberEpoch},
		{"an old epoch", epochs[0], kerr.FencedMemberEpoch},
		{"the epoch before, as after a lost answer", epochs[2], noError},
		{"joining again", joinEpoch, noError},
	} {
		m.MemberEpoch = tc.epoch
		resp := m.try()
		if wantAnswer(t, tc.what, resp.ErrorCode, tc.want); tc.want == noError {
			want(t, "the epoch after "+tc.what, resp.MemberEpoch, current)
		}
	}
	want(t, "members", len(q.describeShares(q.group).Members), 4)
}

func TestBadShareHeartbeatsMakeNoGroup(t *testing.T) {
	t.Parallel()
	type heartbeat = kmsg.ShareGroupHeartbeatRequest
	for what, tc := range map[string]struct {
		spoil func(*heartbeat)
		want  *kerr.Error
	}{
		"no group id":          {func(r *heartbeat) { r.GroupID = "" }, kerr.InvalidRequest},
		"a blank group id":     {func(r *heartbeat) { r.GroupID = " " }, kerr.InvalidRequest},
		"no member id":         {func(r *heartbeat) { r.MemberID = "" }, kerr.InvalidRequest},
		"a long member id":     {func(r *heartbeat) { r.MemberID = fmt.Sprintf("%037d", 0) }, kerr.InvalidRequest},
		"an empty rack":        {func(r *heartbeat) { r.RackID = new("") }, kerr.InvalidRequest},
		"null topics":          {func(r *heartbeat) { r.SubscribedTopicNames = nil }, kerr.InvalidRequest},
		"no topics":            {func(r *heartbeat) { r.SubscribedTopicNames = []string{} }, kerr.InvalidRequest},
		"a static leave":       {func(r *heartbeat) { r.MemberEpoch = staticLeaveEpoch }, kerr.InvalidRequest},
		"an epoch of no group": {func(r *heartbeat) { r.MemberEpoch = 1 }, kerr.GroupIDNotFound},
		"leaving no group":     {func(r *heartbeat) { r.MemberEpoch = leaveEpoch }, kerr.GroupIDNotFound},
	} {
		m := newShareMember(t, newGroup(t), unknownTopic())
		tc.spoil(&m.ShareGroupHeartbeatRequest)
		wantAnswer(t, what, m.try().ErrorCode, tc.want)
		if m.GroupID != "" { // Another case commits offsets under the empty id.
			m.wantNoGroup(m.GroupID)
		}
	}
}

func TestAShareGroupHasAtMost200Members(t *testing.T) {
	t.Parallel()
	m := newShareMember(t, newGroup(t), unknownTopic())
	for i := range 200 {
		m.MemberID = fmt.Sprint("member-", i)
		wantCode(t, m.try().ErrorCode, noError)
	}
	wantAnswer(t, "a member that joins again", m.try().ErrorCode, noError)
	m.MemberID = "one-more"
	wantAnswer(t, "one more", m.try().ErrorCode, kerr.GroupMaxSizeReached)
}

func TestASilentShareMemberIsRemoved(t *testing.T) {
	t.Parallel()
	q := newQueue(t, "share.session.timeout.ms=6000", "share.heartbeat.interval.ms=100")
	m, began := newShareMember(t, q.group, q.topic), time.Now()
	want(t, "interval", m.beat().HeartbeatIntervalMillis, 100)
	eventually(t, "an empty group", func() bool { return q.describeShares(q.group).GroupState == "Empty" })
	want(t, "its session had passed", time.Since(began) >= minSessionTimeout-time.Second, true)
	wantCode(t, m.try().ErrorCode, kerr.UnknownMemberID)
}

func TestShareGroupDescribeShowsTheMembers(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	m := newShareMember(t, q.group, q.topic)
	m.RackID = new("rack")
	m.awaitAssigned(q.topic, 0)
	want(t, "group", q.describeShares(q.group), kmsg.ShareGroupDescribeResponseGroup{
		GroupID: q.group, GroupState: "Stable", GroupEpoch: m.MemberEpoch, AssignmentEpoch: m.MemberEpoch,
		Assignor: "simple", AuthorizedOperations: operationsNotAsked,
		Members: []kmsg.ShareGroupDescribeResponseGroupMember{{
			MemberID: m.MemberID, RackID: m.RackID, MemberEpoch: m.MemberEpoch, ClientID: m.conn.ClientID, ClientHost: "/127.0.0.1",
			SubscribedTopicNames: list(q.name),
			Assignment: kmsg.ShareGroupDescribeResponseGroupMemberAssignment{
				TopicPartitions: []kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{{TopicID: q.id, Topic: q.name, Partitions: []int32{0}}},
			},
		}},
	})
	withOperations := ask(q.client, &kmsg.ShareGroupDescribeRequest{GroupIDs: list(q.group), IncludeAuthorizedOperations: true})
	want(t, "operations", only(t, withOperations.Groups).AuthorizedOperations, allGroupOperations)
	wantAnswer(t, "an unknown group", q.describeShares(newGroup(t)).ErrorCode, kerr.GroupIDNotFound)
	wantAnswer(t, "the empty id", q.describeShares("").ErrorCode, kerr.InvalidGroupID)
}

func TestShareGroupsAreListedByTheirType(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	m := q.worker()
	forEachVersion(t, kmsg.ListGroups, func(_ *testing.T, c *client, version int16) {
		c.wantListed(q.group, "share", since(version, 4, "Stable", ""), since(version, 5, "share", ""))
	})
	want(t, "among consumer groups", q.listed(q.group, &kmsg.ListGroupsRequest{TypesFilter: list("classic", "consumer")}), nil)
	m.leave()
	filtered := &kmsg.ListGroupsRequest{TypesFilter: list("SHARE"), StatesFilter: list("empty")}
	want(t, "among empty share groups", q.listed(q.group, filtered), list("share", "Empty", "share"))
}

func TestDeletingAShareGroupForgetsWhatItFinished(t *testing.T) {
	t.Parallel()
	q := newQueue(t).fill(3)
	m := q.worker()
	m.takes("0-2#1")
	m.acknowledge(ackOf(0, 2, ackAccept, ackRelease, ackAccept))
	wantAnswer(t, "with a member", q.deleteGroup(q.group), kerr.NonEmptyGroup)
	m.quit()
	wantAnswer(t, "without", q.deleteGroup(q.group), noError)
	q.wantNoGroup(q.group)
	want(t, "offsets", q.shareStarts(q.group), map[string]int64{})
	q.worker().takes("0-2#1")
}

func TestOtherGroupAPIsRefuseAShareGroup(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	m, x := q.worker(), newTransactor(t, version2)
	check := func(when string) {
		classic := newStaticMember(t, q.group)
		wantAnswer(t, when+"JoinGroup", classic.tryJoin().ErrorCode, kerr.InconsistentGroupProtocol)
		classic.MemberID, classic.InstanceID = m.MemberID, nil
		wantAnswer(t, when+"Heartbeat", classic.heartbeat(), kerr.UnknownMemberID)
		wantAnswer(t, when+"SyncGroup", ask(classic.client, classic.syncRequest()).ErrorCode, kerr.UnknownMemberID)
		wantAnswer(t, when+"LeaveGroup", classic.leave(), kerr.UnknownMemberID)
		wantAnswer(t, when+"DescribeGroups", q.describeGroup(q.group).ErrorCode, kerr.GroupIDNotFound)
		wantAnswer(t, when+"ConsumerGroupHeartbeat", newConsumer(t, q.group, q.topic).try().ErrorCode, kerr.GroupIDNotFound)
		wantAnswer(t, when+"ConsumerGroupDescribe", q.describeConsumers(q.group).ErrorCode, kerr.GroupIDNotFound)
		wantAnswer(t, when+"OffsetCommit", q.commitTo(q.group, q.at(1)), kerr.GroupIDNotFound)
		wantAnswer(t, when+"TxnOffsetCommit", x.tryOffset(q.group, q.at(1)), kerr.GroupIDNotFound)
		want(t, when+"OffsetFetch", q.committed(q.group, q.partition).Offset, -1)
		want(t, when+"OffsetDelete", q.deleteOffset(q.group, q.partition), codesOf(kerr.GroupIDNotFound))
	}
	check("with a member, ")
	m.leave()
	check("once it is empty, ")
	q.wantListed(q.group, "share", "Empty", "share")
}

func TestShareAPIsRefuseOtherKindsOfGroup(t *testing.T) {
	t.Parallel()
	c, bare := connect(t), newGroup(t)
	p := c.newPartition()
	wantCode(t, c.commitTo(bare, p.at(1)), noError)
	modern, gone := newConsumer(t, newGroup(t), p.topic), newConsumer(t, newGroup(t), p.topic)
	modern.beat()
	gone.beat()
	gone.MemberEpoch = leaveEpoch
	gone.beat()
	for kind, group := range map[string]string{
		"offsets alone": bare, "classic": newMember(t, newGroup(t)).lead().Group, "consumer": modern.Group, "empty consumer": gone.Group,
	} {
		wantAnswer(t, kind+": a heartbeat", newShareMember(t, group, p.topic).try().ErrorCode, kerr.GroupIDNotFound)
		wantAnswer(t, kind+": describing", c.describeShares(group).ErrorCode, kerr.GroupIDNotFound)
		want(t, kind+": altering offsets", errorCodes(ask(c, alterShareOffsetsRequest(group, p.at(0)))), codesOf(kerr.GroupIDNotFound))
		want(t, kind+": deleting offsets", errorCodes(ask(c, deleteShareOffsetsRequest(group, p.name))), codesOf(kerr.GroupIDNotFound))
		want(t, kind+": offsets", c.shareStarts(group), map[string]int64{})
	}
	c.wantOffsets(bare, p.at(1))
}
