package groupapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// ConsumerGroupHeartbeat serves v0-1, in the protocol of KIP-848.
func (h *Handlers) ConsumerGroupHeartbeat(ctx context.Context, r *api.Request, req *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	err := r.Permit.Group(req.Group)
	if err == nil {
		err = r.Permit.Topics(req.SubscribedTopicNames)
	}
	if err == nil {
		err = h.inGroup(ctx, r, req.Group, func(g *group.Group, env group.Env) { resp = g.ConsumerHeartbeat(env, groupClient(r), req) })
	}
	if err != nil {
		resp = api.ResponseTo[*kmsg.ConsumerGroupHeartbeatResponse](req)
		resp.ErrorCode, resp.ErrorMessage = api.GroupCodes.Explain(err)
	}
	return resp
}
