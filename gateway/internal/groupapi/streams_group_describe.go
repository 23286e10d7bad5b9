package groupapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/gateway/internal/group/streams"
)

// descriptionNotStored says that a group has no description of its processors. Kafka keeps one only with a plugin.
const descriptionNotStored = 1

// StreamsGroupDescribe serves v0-1. The caller must also be allowed to describe every topic of the group's topology.
func (h *Handlers) StreamsGroupDescribe(ctx context.Context, r *api.Request, req *kmsg.StreamsGroupDescribeRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.StreamsGroupDescribeResponse](req)
	api.EachID(ctx, req.Groups, func(ctx context.Context, id string) {
		var described kmsg.StreamsGroupDescribeResponseGroup
		err := h.inGroup(ctx, r, id, func(g *group.Group, env group.Env) { described = g.DescribeStreams(env) })
		if err = cmp.Or(err, r.Permit.Topics(streams.TopicsIn(described))); err != nil {
			described = kmsg.NewStreamsGroupDescribeResponseGroup()
			described.Group = id
			described.ErrorCode, described.ErrorMessage = api.GroupCodes.Explain(err)
		}
		if req.IncludeAuthorizedOperations && described.ErrorCode == 0 {
			described.AuthorizedOperations = r.Permit.Operations(kmsg.ACLResourceTypeGroup, id)
		}
		if req.IncludeTopologyDescription && described.ErrorCode == 0 {
			described.TopologyDescriptionStatus = descriptionNotStored
		}
		resp.Groups = append(resp.Groups, described)
	})
	return resp
}
