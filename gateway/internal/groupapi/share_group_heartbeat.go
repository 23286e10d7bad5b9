package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// ShareGroupHeartbeat serves v1, by which a share group's member joins, stays and leaves.
func (h *Handlers) ShareGroupHeartbeat(ctx context.Context, r *api.Request, req *kmsg.ShareGroupHeartbeatRequest) kmsg.Response {
	var resp *kmsg.ShareGroupHeartbeatResponse
	err := r.Permit.Group(req.GroupID)
	if err == nil {
		err = r.Permit.Topics(req.SubscribedTopicNames)
	}
	if err == nil {
		err = h.prepareJoin(ctx, r, req.MemberEpoch)
	}
	if err == nil {
		err = h.inGroup(ctx, r, req.GroupID, func(g *group.Group, env group.Env) { resp = g.ShareHeartbeat(env, groupClient(r), req) })
	}
	if err != nil {
		resp = api.ResponseTo[*kmsg.ShareGroupHeartbeatResponse](req)
		resp.ErrorCode, resp.ErrorMessage = api.GroupCodes.Explain(err)
	}
	return resp
}
