package streams

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	endpointPartitions = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpoint
	activePartitions   = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointActivePartition
	standbyPartitions  = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointStandbyPartition
)

// endpoints says which partitions are behind each member's endpoint. An instance uses that to send an interactive query to the
// one that has the key. The result is never nil, since null means "unchanged".
func (g *Group) endpoints(p *plan) []endpointPartitions {
	all := []endpointPartitions{}
	for _, m := range g.members.Sorted() {
		if m.endpoint == nil {
			continue
		}
		entry := endpointPartitions{
			UserEndpoint:     kmsg.Endpoint{Host: m.endpoint.host, Port: m.endpoint.port},
			ActivePartitions: p.partitionsOf(m.assigned.list(active)),
		}
		for _, partitions := range p.partitionsOf(m.assigned.list(standby)) {
			entry.StandbyPartitions = append(entry.StandbyPartitions, standbyPartitions(partitions))
		}
		all = append(all, entry)
	}
	return all
}

// partitionsOf returns the partitions that tasks read. An input that is narrower than the others has none for the last tasks.
func (p *plan) partitionsOf(tasks []kmsg.TaskIDs) (list []activePartitions) {
	for _, ids := range tasks {
		for _, topic := range p.inputs[ids.SubtopologyID] {
			if count, _ := slices.BinarySearch(ids.Partitions, topic.Partitions); count > 0 {
				list = append(list, activePartitions{Topic: topic.Name, Partitions: ids.Partitions[:count]})
			}
		}
	}
	return list
}

// notePartitionsMoved follows a change of the topics, which can put other partitions behind an endpoint whose tasks are the same.
func (g *Group) notePartitionsMoved() {
	for m := range g.members.All() {
		if m.endpoint != nil && len(m.assigned) > 0 {
			g.endpointEpoch++
			return
		}
	}
}
