package adminapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

// ListPartitionReassignments serves v0. No partition is ever being moved, so the list is empty.
func (h *Handlers) ListPartitionReassignments(_ context.Context, r *api.Request, req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ListPartitionReassignmentsResponse](req)
	resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(r.Permit.Cluster())
	return resp
}
