package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// SyncGroup serves v0-5, in the classic protocol. It answers once the group's leader has sent the assignment.
func (h *Handlers) SyncGroup(ctx context.Context, r *api.Request, req *kmsg.SyncGroupRequest) kmsg.Response {
	answer, err := h.awaitGroup(ctx, r, req.Group, func(g *group.Group, env group.Env, t group.Ticket) { g.Sync(env, t, req) })
	if err == nil {
		return answer
	}
	resp := api.ResponseTo[*kmsg.SyncGroupResponse](req)
	resp.ErrorCode = api.GroupCodes.Code(err)
	return resp
}
