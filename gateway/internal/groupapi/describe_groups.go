package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// DescribeGroups serves v0-6.
func (h *Handlers) DescribeGroups(ctx context.Context, r *api.Request, req *kmsg.DescribeGroupsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeGroupsResponse](req)
	api.EachID(ctx, req.Groups, func(ctx context.Context, id string) {
		var described kmsg.DescribeGroupsResponseGroup
		if err := h.inAnyGroup(ctx, r, id, func(g *group.Group, _ group.Env) { described = g.Describe(req.Version) }); err != nil {
			described = kmsg.NewDescribeGroupsResponseGroup()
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
