package streams

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

const assignorName = "sticky"

// State returns the name of the group's state.
func (g *Group) State() string {
	switch {
	case g.Empty():
		return "Empty"
	case !g.basis.ready:
		return "NotReady"
	case g.epoch > g.assignmentEpoch:
		return "Assigning"
	}
	for m := range g.members.All() {
		if !g.reconciled(m) {
			return "Reconciling"
		}
	}
	return "Stable"
}

// Describe returns the group's entry in StreamsGroupDescribe.
func (g *Group) Describe(env core.Env) kmsg.StreamsGroupDescribeResponseGroup {
	entry := kmsg.NewStreamsGroupDescribeResponseGroup()
	entry.Group, entry.State, entry.AssignorName = g.id, g.State(), new(assignorName)
	entry.Epoch, entry.AssignmentEpoch = g.epoch, g.assignmentEpoch
	entry.Topology = g.topology.describe(g.currentPlan(env.Topics))
	for _, m := range g.members.Sorted() {
		entry.Members = append(entry.Members, m.describe())
	}
	return entry
}

// describe gives the internal topics' numbers of partitions only once all topics are as they should be.
func (t *topology) describe(p *plan) *kmsg.StreamsGroupDescribeResponseGroupTopology {
	type described = kmsg.StreamsGroupDescribeResponseGroupTopologySubtopology
	d := &kmsg.StreamsGroupDescribeResponseGroupTopology{Epoch: t.epoch, Subtopologies: []described{}}
	for _, s := range t.subtopologies {
		if p.problem == nil {
			s.repartitions, s.changelogs = p.sized(s.repartitions), p.sized(s.changelogs)
		}
		d.Subtopologies = append(d.Subtopologies, described{
			SubtopologyID: s.id, SourceTopics: slices.Clone(s.sources), RepartitionSinkTopics: slices.Clone(s.sinks),
			RepartitionSourceTopics: sortedTopics(s.repartitions), StateChangelogTopics: sortedTopics(s.changelogs),
		})
	}
	return d
}

// TopicsIn returns every topic that a described group's topology names.
func TopicsIn(entry kmsg.StreamsGroupDescribeResponseGroup) (topics []string) {
	for _, s := range core.OrZero(entry.Topology).Subtopologies {
		topics = append(topics, slices.Concat(s.SourceTopics, s.RepartitionSinkTopics, names(s.RepartitionSourceTopics), names(s.StateChangelogTopics))...)
	}
	return topics
}

func (m *member) describe() kmsg.StreamsGroupDescribeResponseGroupMember {
	d := kmsg.NewStreamsGroupDescribeResponseGroupMember()
	d.MemberID, d.MemberEpoch, d.InstanceID = m.id, m.epoch, m.instanceID
	d.ClientID, d.ClientHost, d.TopologyEpoch, d.ProcessID = m.client.ID, m.client.Host, m.topologyEpoch, m.process
	d.TaskOffsets, d.TaskEndOffsets = slices.Clone(m.offsets), slices.Clone(m.endOffsets)
	d.Assignment = kmsg.StreamsAssignment{ActiveTasks: m.assigned.list(active), StandbyTasks: m.assigned.list(standby)}
	d.TargetAssignment = kmsg.StreamsAssignment{ActiveTasks: m.target.list(active), StandbyTasks: m.target.list(standby)}
	if m.rack != "" {
		d.RackID = new(m.rack)
	}
	if m.endpoint != nil {
		d.UserEndpoint = &kmsg.StreamsGroupDescribeResponseGroupMemberUserEndpoint{Host: m.endpoint.host, Port: m.endpoint.port}
	}
	for _, key := range slices.Sorted(maps.Keys(m.tags)) {
		d.ClientTags = append(d.ClientTags, kmsg.StreamsGroupDescribeResponseGroupMemberClientTag{Key: key, Value: m.tags[key]})
	}
	return d
}

// Owners returns the members, with their tasks and the partitions of the active ones. It lists only partitions that exist, and each
// of them once, because a topology can pair far more tasks with inputs than there are partitions.
func (g *Group) Owners(_ func(id [16]byte) string, partitions func(topic string) int) (owners []core.Owner) {
	holders := map[string]map[int32]int{} // For each subtopology and task, the index of the owner that has it active.
	for i, m := range g.members.Sorted() {
		owner := core.Owner{ID: m.id, Client: m.client, Process: m.process, Partitions: map[string][]int32{}}
		if m.endpoint != nil {
			owner.Endpoint = fmt.Sprint(m.endpoint.host, ":", m.endpoint.port)
		}
		for _, r := range m.assigned.sorted() {
			if r.role == standby {
				owner.StandbyTasks = append(owner.StandbyTasks, r.String())
				continue
			}
			owner.ActiveTasks = append(owner.ActiveTasks, r.String())
			if holders[r.subtopology] == nil {
				holders[r.subtopology] = map[int32]int{}
			}
			holders[r.subtopology][r.partition] = i
		}
		owners = append(owners, owner)
	}
	listed := map[string]bool{}
	for _, s := range g.topology.subtopologies {
		for _, topic := range s.inputs() {
			if listed[topic] {
				continue
			}
			listed[topic] = true
			for p := range int32(partitions(topic)) {
				if i, held := holders[s.id][p]; held {
					owners[i].Partitions[topic] = append(owners[i].Partitions[topic], p)
				}
			}
		}
	}
	return owners
}
