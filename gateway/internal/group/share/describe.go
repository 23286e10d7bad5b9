package share

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

// assignorName is what Kafka calls the only assignor that it has for share groups.
const assignorName = "simple"

// State returns the name of the group's state.
func (g *Group) State() string {
	if g.Empty() {
		return "Empty"
	}
	return "Stable"
}

// Describe returns the group's entry in ShareGroupDescribe.
func (g *Group) Describe(env core.Env) kmsg.ShareGroupDescribeResponseGroup {
	entry := kmsg.NewShareGroupDescribeResponseGroup()
	entry.GroupID, entry.GroupState, entry.Assignor = g.id, g.State(), assignorName
	entry.GroupEpoch, entry.AssignmentEpoch = g.epoch, g.assignmentEpoch
	for _, m := range g.members.Sorted() {
		d := kmsg.NewShareGroupDescribeResponseGroupMember()
		d.MemberID, d.MemberEpoch, d.ClientID, d.ClientHost = m.id, m.epoch, m.client.ID, m.client.Host
		d.SubscribedTopicNames = slices.Clone(m.topics)
		if m.rack != "" {
			d.RackID = new(m.rack)
		}
		for _, name := range m.topics {
			if topic, ok := env.Topics.ByName(name); ok && m.assigned[topic.ID] != nil {
				d.Assignment.TopicPartitions = append(d.Assignment.TopicPartitions,
					kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{TopicID: topic.ID, Topic: name, Partitions: m.assigned[topic.ID]})
			}
		}
		entry.Members = append(entry.Members, d)
	}
	return entry
}

// Owners returns the members, with the partitions that each was told to fetch from.
func (g *Group) Owners(topicName func(id [16]byte) string, _ func(topic string) int) (owners []core.Owner) {
	for _, m := range g.members.Sorted() {
		owner := core.Owner{ID: m.id, Client: m.client, Partitions: map[string][]int32{}}
		for id, indexes := range m.assigned {
			owner.Partitions[topicName(id)] = indexes
		}
		owners = append(owners, owner)
	}
	return owners
}
