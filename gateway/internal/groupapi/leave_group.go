package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// LeaveGroup serves v0-5, in the classic protocol.
func (h *Handlers) LeaveGroup(ctx context.Context, r *api.Request, req *kmsg.LeaveGroupRequest) kmsg.Response {
	var resp *kmsg.LeaveGroupResponse
	if err := h.inGroup(ctx, r, req.Group, func(g *group.Group, env group.Env) { resp = g.Leave(env, req) }); err != nil {
		resp = api.ResponseTo[*kmsg.LeaveGroupResponse](req)
		resp.ErrorCode = api.GroupCodes.Code(err)
	}
	return resp
}
