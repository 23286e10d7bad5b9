package group

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

// consumerProtocolType is the one protocol type whose metadata and assignments the group can decode.
const consumerProtocolType = "consumer"

const newestEmbeddedVersion = 3

// readMetadata decodes what a classic consumer sent with the given protocol. If it did not offer that protocol, its preferred one
// is used.
func (p *profile) readMetadata(protocol string) (metadata kmsg.ConsumerMemberMetadata, ok bool) {
	data, offered := p.metadata(protocol)
	if !offered {
		data = p.protocols[0].metadata
	}
	err := metadata.ReadFrom(data)
	return metadata, err == nil && metadata.Version >= 0
}

// subscribedAs returns a classic member's profile with the subscription and rack of its metadata, which a consumer group needs.
func (p *profile) subscribedAs(metadata kmsg.ConsumerMemberMetadata) profile {
	next := *p
	next.subscription, next.rack = subscription{topics: core.SortedSet(metadata.Topics)}, core.OrZero(metadata.Rack)
	return next
}

// reportedIn returns the partitions that a classic consumer's metadata says it owns. A cooperative consumer keeps its partitions
// while it rejoins, and an eager one keeps none.
func reportedIn(metadata kmsg.ConsumerMemberMetadata, topics Topics) reportedPartitions {
	owned := reportedPartitions{}
	for _, topic := range metadata.OwnedPartitions {
		owned = append(owned, existing(topics, topic.Topic, topic.Partitions)...)
	}
	return owned
}

// readAssignment decodes what a leader assigned. It fails if the assignment has user data, since the coordinator's assignors could
// not go on supplying that.
func readAssignment(data []byte, topics Topics) (assigned []partition, ok bool) {
	if len(data) == 0 {
		return nil, true
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(data); err != nil || assignment.Version < 0 || len(assignment.UserData) > 0 {
		return nil, false
	}
	for _, topic := range assignment.Topics {
		assigned = append(assigned, existing(topics, topic.Topic, topic.Partitions)...)
	}
	return assigned, true
}

func existing(topics Topics, name string, indexes []int32) (found []partition) {
	topic, ok := topics.ByName(name)
	for _, index := range indexes {
		if ok && index >= 0 && index < topic.Partitions {
			found = append(found, partition{topic.ID, index})
		}
	}
	return found
}

// writeAssignment encodes grants as a leader would, in the version of the member's own metadata.
func writeAssignment(m *member, gs grants, topics map[[16]byte]Topic) []byte {
	assignment := kmsg.NewConsumerMemberAssignment()
	if metadata := m.protocols[0].metadata; len(metadata) >= 2 {
		assignment.Version = int16(min(binary.BigEndian.Uint16(metadata), newestEmbeddedVersion))
	}
	for id, indexes := range gs.assignment().ByTopic() {
		if topic, ok := topics[id]; ok {
			entry := kmsg.NewConsumerMemberAssignmentTopic()
			entry.Topic, entry.Partitions = topic.Name, indexes
			assignment.Topics = append(assignment.Topics, entry)
		}
	}
	return assignment.AppendTo(nil)
}

func indexByID(topics Topics) map[[16]byte]Topic {
	byID := map[[16]byte]Topic{}
	for _, topic := range topics.All() {
		byID[topic.ID] = topic
	}
	return byID
}
