package groupapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// ShareGroupDescribe serves v1. The caller must also be allowed to describe every topic that is assigned in the group.
func (h *Handlers) ShareGroupDescribe(ctx context.Context, r *api.Request, req *kmsg.ShareGroupDescribeRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ShareGroupDescribeResponse](req)
	api.EachID(ctx, req.GroupIDs, func(ctx context.Context, id string) {
		var described kmsg.ShareGroupDescribeResponseGroup
		err := h.inGroup(ctx, r, id, func(g *group.Group, env group.Env) { described = g.DescribeShare(env) })
		var topics []string
		for _, m := range described.Members {
			for _, t := range m.Assignment.TopicPartitions {
				topics = append(topics, t.Topic)
			}
		}
		if err = cmp.Or(err, r.Permit.Topics(topics)); err != nil {
			described = kmsg.NewShareGroupDescribeResponseGroup()
			described.GroupID = id
			described.ErrorCode, described.ErrorMessage = api.GroupCodes.Explain(err)
		}
		if req.IncludeAuthorizedOperations && described.ErrorCode == 0 {
			described.AuthorizedOperations = r.Permit.Operations(kmsg.ACLResourceTypeGroup, id)
		}
		resp.Groups = append(resp.Groups, described)
	})
	return resp
}
