package groupapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// ConsumerGroupDescribe serves v0-1. The caller must also be allowed to describe every topic that is assigned in the group.
func (h *Handlers) ConsumerGroupDescribe(ctx context.Context, r *api.Request, req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ConsumerGroupDescribeResponse](req)
	api.EachID(ctx, req.Groups, func(ctx context.Context, id string) {
		var described kmsg.ConsumerGroupDescribeResponseGroup
		err := h.inGroup(ctx, r, id, func(g *group.Group, env group.Env) { described = g.DescribeConsumer(env) })
		if err = cmp.Or(err, checkAssignedTopics(r.Permit, described.Members)); err != nil {
			described = kmsg.NewConsumerGroupDescribeResponseGroup()
			described.Group = id
			described.ErrorCode, described.ErrorMessage = api.GroupCodes.Explain(err)
		}
		if req.IncludeAuthorizedOperations && described.ErrorCode == 0 {
			described.AuthorizedOperations = r.Permit.Operations(kmsg.ACLResourceTypeGroup, id)
		}
		resp.Groups = append(resp.Groups, described)
	})
	return resp
}

func checkAssignedTopics(p api.Permit, members []kmsg.ConsumerGroupDescribeResponseGroupMember) error {
	for _, m := range members {
		for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
			if err := p.Topic(t.Topic); err != nil {
				return err
			}
		}
	}
	return nil
}
