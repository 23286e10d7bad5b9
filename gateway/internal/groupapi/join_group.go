package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// JoinGroup serves v0-9, in the classic protocol. It answers once the group's other members have joined or timed out.
func (h *Handlers) JoinGroup(ctx context.Context, r *api.Request, req *kmsg.JoinGroupRequest) kmsg.Response {
	answer, err := h.awaitGroup(ctx, r, req.Group, func(g *group.Group, env group.Env, t group.Ticket) {
		g.Join(env, t, groupClient(r), req)
	})
	if err == nil {
		return answer
	}
	resp := api.ResponseTo[*kmsg.JoinGroupResponse](req)
	resp.ErrorCode, resp.MemberID = api.GroupCodes.Code(err), req.MemberID
	return resp
}
