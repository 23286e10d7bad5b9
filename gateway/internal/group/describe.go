package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/assignor"
)

const (
	stateEmpty       = "Empty"
	statePreparing   = "PreparingRebalance"
	stateCompleting  = "CompletingRebalance"
	stateAssigning   = "Assigning"
	stateReconciling = "Reconciling"
	stateStable      = "Stable"
	stateDead        = "Dead"
)

var phaseNames = [...]string{empty: stateEmpty, preparing: statePreparing, completing: stateCompleting, stable: stateStable}

const (
	classicMemberType  = 0
	consumerMemberType = 1
)

const describeVersionNotFound = 6 // Before this version, DescribeGroups calls a missing group dead and reports no error.

// List returns the group's entry in ListGroups.
func (g *Group) List() kmsg.ListGroupsResponseGroup {
	entry := kmsg.NewListGroupsResponseGroup()
	entry.Group = g.id
	entry.GroupType, entry.ProtocolType = g.kind.String(), g.kind.String()
	switch {
	case g.guest != nil:
		entry.GroupState = g.guest.State()
	case g.kind == consumerGroup:
		entry.GroupState = g.consumerStateName()
	default:
		entry.ProtocolType, entry.GroupState = g.classic.protocolType, phaseNames[g.classic.phase]
	}
	return entry
}

// Owners returns the members of a group of any kind. If a classic group's protocol type is not "consumer", they have no partitions.
func (g *Group) Owners(topicName func(id [16]byte) string, partitions func(topic string) int) (owners []Owner) {
	if g.guest != nil {
		return g.guest.Owners(topicName, partitions)
	}
	for _, m := range g.sortedMembers() {
		owner := Owner{ID: m.id, Client: m.client, Partitions: map[string][]int32{}}
		var classic kmsg.ConsumerMemberAssignment
		if g.kind == consumerGroup {
			for id, indexes := range m.held().ByTopic() {
				owner.Partitions[topicName(id)] = indexes
			}
		} else if g.classic.protocolType == consumerProtocolType && classic.ReadFrom(m.assignment) == nil {
			for _, topic := range classic.Topics {
				owner.Partitions[topic.Topic] = topic.Partitions
			}
		}
		owners = append(owners, owner)
	}
	return owners
}

// Describe returns the group's entry in DescribeGroups, which knows only classic groups.
func (g *Group) Describe(version int16) kmsg.DescribeGroupsResponseGroup {
	entry := kmsg.NewDescribeGroupsResponseGroup()
	entry.Group = g.id
	if g.kind != classicGroup {
		entry.State = stateDead
		if version >= describeVersionNotFound {
			refused := g.notA(classicGroup)
			entry.ErrorCode, entry.ErrorMessage = refused.Explain()
		}
		return entry
	}
	c := &g.classic
	entry.State, entry.ProtocolType = phaseNames[c.phase], c.protocolType
	if c.phase == stable {
		entry.Protocol = c.protocol
	}
	for _, m := range g.sortedMembers() {
		d := kmsg.NewDescribeGroupsResponseGroupMember()
		d.MemberID, d.InstanceID, d.ClientID, d.ClientHost = m.id, m.instanceID, m.client.ID, m.client.Host
		d.MemberAssignment = m.assignment
		if c.phase == stable {
			d.ProtocolMetadata, _ = m.metadata(c.protocol)
		}
		entry.Members = append(entry.Members, d)
	}
	return entry
}

// DescribeConsumer returns the group's entry in ConsumerGroupDescribe, which knows only consumer groups.
func (g *Group) DescribeConsumer(env Env) kmsg.ConsumerGroupDescribeResponseGroup {
	entry := kmsg.NewConsumerGroupDescribeResponseGroup()
	entry.Group = g.id
	switch {
	case g.id == "":
		entry.ErrorCode = kerr.InvalidGroupID.Code
	case g.kind != consumerGroup:
		refused := g.notA(consumerGroup)
		entry.ErrorCode, entry.ErrorMessage = refused.Explain()
	default:
		entry.State, entry.AssignorName = g.consumerStateName(), g.census.preferredAssignor()
		entry.Epoch, entry.AssignmentEpoch = g.epoch, g.consumer.assignmentEpoch
		topics := indexByID(env.Topics)
		for _, m := range g.sortedMembers() {
			entry.Members = append(entry.Members, describeConsumer(m, topics))
		}
	}
	return entry
}

func (g *Group) consumerStateName() string {
	switch {
	case g.Empty():
		return stateEmpty
	case g.epoch > g.consumer.assignmentEpoch:
		return stateAssigning
	}
	for _, m := range g.members {
		if !g.reconciled(m) {
			return stateReconciling
		}
	}
	return stateStable
}

func describeConsumer(m *member, topics map[[16]byte]Topic) kmsg.ConsumerGroupDescribeResponseGroupMember {
	d := kmsg.NewConsumerGroupDescribeResponseGroupMember()
	d.MemberID, d.InstanceID, d.MemberEpoch = m.id, m.instanceID, m.epoch
	d.ClientID, d.ClientHost = m.client.ID, m.client.Host
	// Copy the names, because the caller may remove some of them from the answer.
	d.SubscribedTopics, d.SubscribedTopicRegex = slices.Clone(m.topics), new(m.regex)
	d.Assignment = describeAssignment(m.held(), topics)
	d.TargetAssignment = describeAssignment(m.target, topics)
	if m.rack != "" {
		d.RackID = new(m.rack)
	}
	d.MemberType = consumerMemberType
	if m.isClassic() {
		d.MemberType = classicMemberType
	}
	return d
}

// held returns the member's partitions. That includes those that it was told to give up, until it reports that it has done so.
func (m *member) held() assignor.Assignment {
	held := grants{}
	maps.Copy(held, m.assigned)
	maps.Copy(held, m.revoking)
	return held.assignment()
}

func describeAssignment(assignment assignor.Assignment, topics map[[16]byte]Topic) kmsg.Assignment {
	d := kmsg.NewAssignment()
	for id, indexes := range assignment.ByTopic() {
		if topic, ok := topics[id]; ok {
			entry := kmsg.NewAssignmentTopicPartition()
			entry.TopicID, entry.Topic, entry.Partitions = id, topic.Name, indexes
			d.TopicPartitions = append(d.TopicPartitions, entry)
		}
	}
	return d
}
