package gateway

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ElectLeaders, v0-2, AlterPartitionReassignments, v0-1, and ListPartitionReassignments, v0.
// Routes follow from the live gateways, so every leader is the preferred one and no partition is ever being moved.

func (c *conn) electLeaders(ctx context.Context, req *kmsg.ElectLeadersRequest) kmsg.Response {
	resp := responseTo[*kmsg.ElectLeadersResponse](req)
	err := permitOf(ctx).cluster()
	if req.ElectionType != 0 && req.ElectionType != 1 {
		err = cmp.Or(err, refuse(kerr.InvalidRequest, "there is no election of type %d", req.ElectionType))
	}
	resp.ErrorCode = adminCodes.code(err)
	var targets []target[struct{}]
	for _, t := range req.Topics {
		targets = appendTargets(targets, t.Topic, t.Partitions)
	}
	l := c.confirmTopics(ctx)
	if req.Topics == nil && err == nil {
		for _, t := range l.all() { // Kafka then leaves out the partitions that need no election.
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: t.Name})
		}
	}
	locate(l, targets)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.ElectLeadersResponseTopic{Topic: ref.name}
		for _, t := range targets[from:to] {
			p := kmsg.ElectLeadersResponseTopicPartition{Partition: t.index}
			p.ErrorCode, p.ErrorMessage = adminCodes.explain(cmp.Or(err, t.err, error(kerr.ElectionNotNeeded)))
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func (c *conn) listReassignments(ctx context.Context, req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	resp := responseTo[*kmsg.ListPartitionReassignmentsResponse](req)
	resp.ErrorCode, resp.ErrorMessage = adminCodes.explain(permitOf(ctx).cluster())
	return resp
}

type reassignment = target[kmsg.AlterPartitionAssignmentsRequestTopicPartition]

func (c *conn) alterReassignments(ctx context.Context, req *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	resp := responseTo[*kmsg.AlterPartitionAssignmentsResponse](req)
	denied := permitOf(ctx).cluster()
	if resp.ErrorCode, resp.ErrorMessage = adminCodes.explain(denied); denied == nil {
		resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	}
	var targets []reassignment
	for _, t := range req.Topics {
		for i, p := range t.Partitions {
			targets = append(targets, reassignment{ref: topicRef{name: t.Topic}, index: p.Partition, ask: &t.Partitions[i]})
		}
	}
	locate(c.confirmTopics(ctx), targets)
	denyAll(targets, denied)
	routes := c.routes()
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: ref.name}
		for _, t := range targets[from:to] {
			switch {
			case t.err != nil:
			case t.ask.Replicas == nil:
				t.err = kerr.NoReassignmentInProgress
			case !slices.Equal(t.ask.Replicas, routes.Replicas(t.partition.Shard, int(t.topic.ReplicationFactor))):
				t.err = refuse(kerr.InvalidReplicaAssignment, "Silt spreads partitions over its gateways by itself, and has no data to move")
			}
			p := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: t.index}
			p.ErrorCode, p.ErrorMessage = adminCodes.explain(t.err)
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}
