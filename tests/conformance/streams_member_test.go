package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	subtopology      = kmsg.StreamsGroupHeartbeatRequestTopologySubtopology
	copartitionGroup = kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup
)

// The statuses of a streams group's member.
const (
	staleTopology int8 = iota
	missingSourceTopics
	wronglyPartitioned
	missingInternalTopics
	shutDown
	assignmentDelayed
)

// newStreamsGroup returns the name of a group that assigns at once.
func newStreamsGroup(t *testing.T, changes ...configChange) string {
	t.Helper()
	group := newGroup(t)
	changes = append(changes, set("streams.initial.rebalance.delay.ms", "0"), set("streams.assignment.interval.ms", "0"))
	wantCode(t, connect(t).alterGroup(group, changes...), noError)
	return group
}

// reading is a topology without state.
func reading(sources ...string) []subtopology {
	return []subtopology{{SubtopologyID: "0", SourceTopics: sources}}
}

// countingByKey is a topology that repartitions a topic and counts it.
func countingByKey(source, repartition, changelog string) []subtopology {
	return []subtopology{
		{SubtopologyID: "0", SourceTopics: list(source), RepartitionSinkTopics: list(repartition)},
		{
			SubtopologyID: "1", RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: repartition}},
			StateChangelogTopics: []kmsg.TopicInfo{{Topic: changelog, Configs: []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: "compact"}}}},
		},
	}
}

func streamsJoinRequest(group string, topology []subtopology) *kmsg.StreamsGroupHeartbeatRequest {
	return &kmsg.StreamsGroupHeartbeatRequest{
		Group: group, MemberID: "member-" + newName(), ProcessID: new("process-" + newName()), RebalanceTimeoutMillis: longTimeoutMillis,
		Topology:    &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: topology},
		ActiveTasks: []kmsg.TaskIDs{}, StandbyTasks: []kmsg.TaskIDs{}, WarmupTasks: []kmsg.TaskIDs{},
	}
}

// A streamThread is a member of a streams group. It reports its tasks in every heartbeat.
type streamThread struct {
	*client
	*kmsg.StreamsGroupHeartbeatRequest // What it sends next.
	statuses                           []int8
	endpoints                          []kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpoint
}

func newStreamThread(t *testing.T, group string, topology []subtopology) *streamThread {
	t.Helper()
	return &streamThread{client: connect(t), StreamsGroupHeartbeatRequest: streamsJoinRequest(group, topology)}
}

// try sends one heartbeat and changes nothing in m.
func (m *streamThread) try() *kmsg.StreamsGroupHeartbeatResponse {
	m.t.Helper()
	return ask(m.client, m.StreamsGroupHeartbeatRequest)
}

// beat sends a heartbeat and adopts the answer, which the next one acknowledges.
func (m *streamThread) beat() *kmsg.StreamsGroupHeartbeatResponse {
	m.t.Helper()
	resp := m.try()
	wantCode(m.t, resp.ErrorCode, noError)
	m.Topology, m.MemberEpoch, m.EndpointInformationEpoch = nil, resp.MemberEpoch, resp.EndpointInformationEpoch
	m.statuses = each(resp.Status, func(s kmsg.StreamsGroupHeartbeatResponseStatus) int8 { return s.StatusCode })
	if resp.ActiveTasks != nil {
		m.ActiveTasks, m.StandbyTasks = resp.ActiveTasks, resp.StandbyTasks
	}
	if resp.PartitionsByUserEndpoint != nil {
		m.endpoints = resp.PartitionsByUserEndpoint
	}
	return resp
}

func (m *streamThread) leave(epoch int32) {
	m.t.Helper()
	m.MemberEpoch = epoch
	want(m.t, "the epoch after leaving", m.beat().MemberEpoch, epoch)
}

func (m *streamThread) commitAt(epoch int32, p position) (code int16) {
	m.t.Helper()
	req := commitRequest(m.Group, p)
	req.Generation, req.MemberID = epoch, m.MemberID
	return only(m.t, m.commitAll(req))
}

func taskNames(lists ...[]kmsg.TaskIDs) (names []string) {
	for _, ids := range slices.Concat(lists...) {
		for _, partition := range ids.Partitions {
			names = append(names, fmt.Sprint(ids.SubtopologyID, "_", partition))
		}
	}
	slices.Sort(names)
	return names
}

// stabilize heartbeats until the group is stable, and checks on the way that no task is active twice.
func stabilize(members ...*streamThread) {
	t := members[0].t
	t.Helper()
	eventually(t, "a stable group", func() bool {
		for _, m := range members {
			m.beat()
			running := taskNames(each(members, func(m *streamThread) []kmsg.TaskIDs { return m.ActiveTasks })...)
			want(t, "the active tasks", running, slices.Compact(slices.Clone(running)))
		}
		return members[0].describeStreams(members[0].Group).State == "Stable"
	})
}

func (c *client) describeStreams(group string) kmsg.StreamsGroupDescribeResponseGroup {
	c.t.Helper()
	return only(c.t, ask(c, &kmsg.StreamsGroupDescribeRequest{Groups: list(group)}).Groups)
}

// addStreamThread turns the scene's group into a streams group.
func (s *scene) addStreamThread() {
	m := newStreamThread(s.admin.t, s.group, reading(s.p.name))
	wantCode(m.t, m.alterGroup(s.group, set("streams.initial.rebalance.delay.ms", "0")), noError)
	stabilize(m)
	s.memberID = m.MemberID
}
