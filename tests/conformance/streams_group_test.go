package conformance

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestStreamsGroupCreatesItsTopicsAndAssignsEveryTask(t *testing.T) {
	t.Parallel()
	source := connect(t).newTopic(2)
	forEachVersion(t, kmsg.StreamsGroupHeartbeat, func(t *testing.T, c *client, version int16) {
		repartition, changelog := newName(), newName()
		m := newStreamThread(t, newStreamsGroup(t), countingByKey(source.name, repartition, changelog))
		m.client = c.pin(kmsg.StreamsGroupDescribe, version)
		want(t, "tasks on joining", m.beat().ActiveTasks, []kmsg.TaskIDs{})
		want(t, "statuses", m.statuses, []int8{missingInternalTopics})
		c.wantListed(m.Group, "streams", "NotReady", "streams")
		stabilize(m)
		want(t, "tasks", taskNames(m.ActiveTasks), list("0_0", "0_1", "1_0", "1_1"))
		want(t, "the changelog's policy", c.overrides(changelog)["cleanup.policy"], "compact")
		want(t, "the answer when nothing changed", m.try(), &kmsg.StreamsGroupHeartbeatResponse{
			Version: version, MemberID: m.MemberID, MemberEpoch: m.MemberEpoch, HeartbeatIntervalMillis: 5000, TaskOffsetIntervalMillis: 60_000,
			AcceptableRecoveryLag: since[int64](version, 1, 10_000, -1), Status: []kmsg.StreamsGroupHeartbeatResponseStatus{},
		})

		described := c.describeStreams(m.Group)
		want(t, "the assignor", described.AssignorName, since(version, 1, new("sticky"), nil))
		want(t, "the repartition topic", described.Topology.Subtopologies[1].RepartitionSourceTopics, []kmsg.TopicInfo{{Topic: repartition, NumPartitions: 2}})
		want(t, "the target", taskNames(only(t, described.Members).TargetAssignment.ActiveTasks), taskNames(m.ActiveTasks))
		wantCode(t, c.deleteGroup(m.Group), kerr.NonEmptyGroup)
		m.leave(leaveEpoch)
		c.wantListed(m.Group, "streams", "Empty", "streams")
		wantCode(t, c.deleteGroup(m.Group), noError)
		wantCode(t, c.describeStreams(m.Group).ErrorCode, kerr.GroupIDNotFound)
	})
}

func TestStreamsGroupChecksItsTopics(t *testing.T) {
	t.Parallel()
	c := connect(t)
	two, three := c.newTopic(2).name, c.newTopic(3).name
	join := func(topology []subtopology) *streamThread {
		m := newStreamThread(t, newStreamsGroup(t), topology)
		m.beat()
		return m
	}
	want(t, "with a missing source", join(reading(two, newName())).statuses, []int8{missingSourceTopics})
	want(t, "with a changelog of another size", join(countingByKey(two, newName(), three)).statuses, []int8{wronglyPartitioned})
	joined := reading(two, three)
	want(t, "tasks of unequal sources", taskNames(join(joined).ActiveTasks), list("0_0", "0_1", "0_2"))
	joined[0].CopartitionGroups = []copartitionGroup{{SourceTopics: []int16{0, 1}}}
	want(t, "with unequal sources that are joined", join(joined).statuses, []int8{wronglyPartitioned})

	repartition := newName()
	follower := countingByKey(two, repartition, newName())
	follower[1].SourceTopics = list(three)
	follower[1].CopartitionGroups = []copartitionGroup{{SourceTopics: []int16{0}, RepartitionSourceTopics: []int16{0}}}
	stabilize(join(follower))
	want(t, "partitions of a repartition topic that is joined", len(c.describeTopic(repartition).Partitions), 3)
}

func TestStreamsHeartbeatsThatAreRefused(t *testing.T) {
	t.Parallel()
	source := connect(t).newTopic(1).name
	type heartbeat = *kmsg.StreamsGroupHeartbeatRequest
	for name, tc := range map[string]struct {
		spoil func(heartbeat, []subtopology)
		want  *kerr.Error
	}{
		"no member id":      {func(r heartbeat, _ []subtopology) { r.MemberID = "" }, kerr.InvalidRequest},
		"no topology":       {func(r heartbeat, _ []subtopology) { r.Topology = nil }, kerr.InvalidRequest},
		"a null list":       {func(r heartbeat, _ []subtopology) { r.WarmupTasks = nil }, kerr.InvalidRequest},
		"no such group":     {func(r heartbeat, _ []subtopology) { r.Topology, r.MemberEpoch = nil, 1 }, kerr.GroupIDNotFound},
		"a regex":           {func(_ heartbeat, s []subtopology) { s[0].SourceTopicRegex = list(".*") }, kerr.InvalidRequest},
		"a sized changelog": {func(_ heartbeat, s []subtopology) { s[1].StateChangelogTopics[0].NumPartitions = 1 }, kerr.StreamsInvalidTopology},
		"no writer":         {func(_ heartbeat, s []subtopology) { s[0].RepartitionSinkTopics = nil }, kerr.StreamsInvalidTopology},
		"an illegal name":   {func(_ heartbeat, s []subtopology) { s[0].SourceTopics = list("a b") }, kerr.StreamsInvalidTopology},
		"the offsets topic": {func(_ heartbeat, s []subtopology) { s[0].SourceTopics = list("__consumer_offsets") }, kerr.StreamsInvalidTopology},
	} {
		t.Run(name, func(t *testing.T) {
			m := newStreamThread(t, newGroup(t), countingByKey(source, newName(), newName()))
			tc.spoil(m.StreamsGroupHeartbeatRequest, m.Topology.Subtopologies)
			wantCode(t, m.try().ErrorCode, tc.want)
			m.wantNoGroup(m.Group)
		})
	}
}

func TestStreamsTasksAreRevokedBeforeTheyMoveAndFenceOldCommits(t *testing.T) {
	t.Parallel()
	source, group := connect(t).newTopic(2), newStreamsGroup(t)
	a, b := newStreamThread(t, group, reading(source.name)), newStreamThread(t, group, reading(source.name))
	stabilize(a)
	old := a.MemberEpoch
	b.beat()
	toKeep := a.try().ActiveTasks
	want(t, "tasks that the first is to keep", len(taskNames(toKeep)), 1)
	want(t, "it is told again, as its answer was lost", a.try().ActiveTasks != nil, pick(tasksToldAgain, false, true))
	want(t, "the second's tasks meanwhile", taskNames(b.beat().ActiveTasks), nil)
	a.ActiveTasks = toKeep
	stabilize(a, b)

	kept, lost := source.partition(a.ActiveTasks[0].Partitions[0]), source.partition(b.ActiveTasks[0].Partitions[0])
	wantCode(t, a.commitAt(old, kept.at(1)), noError)
	wantCode(t, a.commitAt(old, lost.at(1)), kerr.StaleMemberEpoch)
	wantCode(t, a.commitAt(a.MemberEpoch, lost.at(1)), pick(ownTasksOnly, noError, kerr.StaleMemberEpoch))
	wantCode(t, a.commitAt(a.MemberEpoch+1, kept.at(2)), kerr.StaleMemberEpoch)
	wantCode(t, a.commitTo(group, kept.at(2)), kerr.UnknownMemberID)
	want(t, "deleting an input's offset", a.deleteOffset(group, kept), codesOf(noError, kerr.GroupSubscribedToTopic))

	x := newTransactor(t, olderProtocol)
	x.enrolGroup(group)
	for p, expected := range map[partition]*kerr.Error{kept: noError, lost: kerr.IllegalGeneration} {
		req := x.offsetsRequest(group, p.at(3))
		req.MemberID, req.Generation = a.MemberID, old
		want(t, "a commit in a transaction", x.tryOffsets(req), codesOf(expected))
	}
	a.MemberEpoch++
	wantCode(t, a.try().ErrorCode, kerr.FencedMemberEpoch)
}

func TestStreamsStandbysAndEndpointsAreToldToAll(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newStreamsGroup(t, set("streams.num.standby.replicas", "1"))
	source := c.newTopic(2).name
	topology := reading(source)
	topology[0].StateChangelogTopics = []kmsg.TopicInfo{{Topic: c.newTopic(2).name}}
	a, b := newStreamThread(t, group, topology), newStreamThread(t, group, topology)
	b.UserEndpoint = &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: "b", Port: 80}
	stabilize(a, b)
	want(t, "the first's standbys", taskNames(a.StandbyTasks), taskNames(b.ActiveTasks))
	a.beat()
	endpoint := only(t, a.endpoints)
	want(t, "the endpoint", endpoint.UserEndpoint, kmsg.Endpoint{Host: "b", Port: 80})
	want(t, "its topic", only(t, endpoint.ActivePartitions).Topic, source)
	want(t, "its active partitions", endpoint.ActivePartitions[0].Partitions, only(t, b.ActiveTasks).Partitions)
	want(t, "its standby partitions", only(t, endpoint.StandbyPartitions).Partitions, only(t, a.ActiveTasks).Partitions)

	b.ShutdownApplication = true
	b.leave(leaveEpoch)
	stabilize(a)
	want(t, "statuses", a.statuses, []int8{shutDown})
	a.leave(leaveEpoch)
	want(t, "statuses once the group was empty", len(newStreamThread(t, group, topology).beat().Status), 0)
}

func TestStreamsStaticMemberKeepsItsTasksAndTheFirstAssignmentWaits(t *testing.T) {
	t.Parallel()
	topology, group := reading(connect(t).newTopic(1).name), newGroup(t)
	a, again := newStreamThread(t, group, topology), newStreamThread(t, group, topology)
	wantCode(t, a.alterGroup(group, set("streams.initial.rebalance.delay.ms", "200")), noError)
	a.InstanceID, again.InstanceID, again.ProcessID = new("i"), new("i"), a.ProcessID
	a.beat()
	want(t, "statuses", a.statuses, []int8{assignmentDelayed})
	stabilize(a)
	epoch := a.MemberEpoch
	wantCode(t, again.try().ErrorCode, kerr.UnreleasedInstanceID)
	a.leave(staticLeaveEpoch)
	want(t, "tasks after the restart", taskNames(again.beat().ActiveTasks), list("0_0"))
	want(t, "the epoch", again.MemberEpoch, epoch)
	wantCode(t, a.try().ErrorCode, kerr.FencedInstanceID)
}

func TestStreamsGroupChangesProtocolOrTopologyOnlyWhileEmpty(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newStreamsGroup(t)
	p := c.newPartition()
	classic := newMember(t, group).lead()
	wantCode(t, classic.commit(p, 7), noError)
	m, changed := newStreamThread(t, group, reading(p.name)), newStreamThread(t, group, reading(p.name, newName()))
	m.Topology.Epoch, changed.Topology.Epoch = 1, 1
	wantCode(t, m.try().ErrorCode, kerr.GroupIDNotFound)
	wantCode(t, classic.leave(), noError)
	stabilize(m)
	c.wantOffsets(group, p.at(7))
	wantCode(t, newMember(t, group).tryJoin().ErrorCode, kerr.InconsistentGroupProtocol)
	wantCode(t, c.describeGroup(group).ErrorCode, kerr.GroupIDNotFound)
	wantCode(t, changed.try().ErrorCode, kerr.InvalidRequest)
	stale := newStreamThread(t, group, reading(p.name))
	stale.beat()
	want(t, "statuses with an older topology", stale.statuses, []int8{staleTopology})
	stale.leave(leaveEpoch)
	m.leave(leaveEpoch)
	wantCode(t, newConsumer(t, group, p.topic).try().ErrorCode, kerr.GroupIDNotFound)

	resp := changed.try()
	wantCode(t, resp.ErrorCode, pick(newTopologies, kerr.InvalidRequest, noError))
	if resp.ErrorCode == 0 {
		changed.Topology = nil
		changed.leave(leaveEpoch)
	}
	newMember(t, group).lead()
	c.wantOffsets(group, p.at(7))
}

func TestStreamsInternalTopicsNeedTheRightToCreateThem(t *testing.T) {
	c := withACLs(t)
	u, group, source, repartition, changelog := c.newUser(), newStreamsGroup(t), c.newTopic(1).name, newName(), newName()
	c.addACLs(u.may(opRead, onGroup, group), u.may(opDescribe, onTopic, "*"))
	m := newStreamThread(t, group, countingByKey(source, repartition, changelog))
	m.client = u.connect(t)
	want(t, "the status says why", strings.Contains(only(t, m.beat().Status).StatusDetail, "CREATE"), true)
	c.wantNoTopic(changelog)
	c.addACLs(u.may(opCreate, onTopic, repartition), u.may(opCreate, onTopic, changelog))
	stabilize(m)
}
