package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// Heartbeat serves v0-4, in the classic protocol.
func (h *Handlers) Heartbeat(ctx context.Context, r *api.Request, req *kmsg.HeartbeatRequest) kmsg.Response {
	var resp *kmsg.HeartbeatResponse
	if err := h.inGroup(ctx, r, req.Group, func(g *group.Group, env group.Env) { resp = g.Heartbeat(env, req) }); err != nil {
		resp = api.ResponseTo[*kmsg.HeartbeatResponse](req)
		resp.ErrorCode = api.GroupCodes.Code(err)
	}
	return resp
}
