package adminapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

// ElectLeaders serves v0-2. Routes follow from the live gateways, so every leader is already the preferred one.
func (h *Handlers) ElectLeaders(ctx context.Context, r *api.Request, req *kmsg.ElectLeadersRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ElectLeadersResponse](req)
	err := r.Permit.Cluster()
	if req.ElectionType != 0 && req.ElectionType != 1 {
		err = cmp.Or(err, api.Refuse(kerr.InvalidRequest, "there is no election of type %d", req.ElectionType))
	}
	resp.ErrorCode = api.AdminCodes.Code(err)
	var targets []api.Target[struct{}]
	for _, t := range req.Topics {
		targets = api.AppendTargets(targets, t.Topic, t.Partitions)
	}
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	if req.Topics == nil && err == nil {
		for _, t := range l.All() { // Asked for all topics, Kafka leaves out the partitions that need no election.
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: t.Name})
		}
	}
	api.Locate(l, targets)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.ElectLeadersResponseTopic{Topic: ref.Name}
		for _, t := range targets[from:to] {
			p := kmsg.ElectLeadersResponseTopicPartition{Partition: t.Index}
			p.ErrorCode, p.ErrorMessage = api.AdminCodes.Explain(cmp.Or(err, t.Err, error(kerr.ElectionNotNeeded)))
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}
