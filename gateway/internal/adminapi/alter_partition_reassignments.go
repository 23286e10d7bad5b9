package adminapi

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

type reassignment = api.Target[kmsg.AlterPartitionAssignmentsRequestTopicPartition]

// AlterPartitionReassignments serves v0-1. Routes follow from the live gateways, so it accepts only the replicas that a
// partition already has.
func (h *Handlers) AlterPartitionReassignments(
	ctx context.Context, r *api.Request, req *kmsg.AlterPartitionAssignmentsRequest,
) kmsg.Response {
	resp := api.ResponseTo[*kmsg.AlterPartitionAssignmentsResponse](req)
	denied := r.Permit.Cluster()
	resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(denied)
	if denied == nil {
		resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	}
	var targets []reassignment
	for _, t := range req.Topics {
		for i, p := range t.Partitions {
			targets = append(targets, reassignment{Ref: api.TopicRef{Name: t.Topic}, Index: p.Partition, Ask: &t.Partitions[i]})
		}
	}
	api.Locate(api.ConfirmTopics(ctx, h.Topics, r.Permit), targets)
	api.DenyAll(targets, denied)
	routes := r.Routes(h.Members)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: ref.Name}
		for _, t := range targets[from:to] {
			switch {
			case t.Err != nil:
			case t.Ask.Replicas == nil:
				t.Err = kerr.NoReassignmentInProgress
			case !slices.Equal(t.Ask.Replicas, routes.Replicas(t.Partition.Shard, int(t.Topic.ReplicationFactor))):
				t.Err = api.Refuse(kerr.InvalidReplicaAssignment, "Silt spreads partitions over its gateways by itself, and has no data to move")
			}
			p := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: t.Index}
			p.ErrorCode, p.ErrorMessage = api.AdminCodes.Explain(t.Err)
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}
