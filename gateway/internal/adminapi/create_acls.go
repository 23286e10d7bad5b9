package adminapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/access"
)

// CreateACLs serves v0-3. v0 knows only literal patterns.
func (h *Handlers) CreateACLs(ctx context.Context, r *api.Request, req *kmsg.CreateACLsRequest) kmsg.Response {
	var change access.Change
	invalid := make([]error, len(req.Creations))
	for i, ask := range req.Creations {
		a := access.ACL{
			Pattern:   access.Pattern{Type: ask.ResourceType, Kind: ask.ResourcePatternType, Name: ask.ResourceName},
			Principal: ask.Principal, Host: ask.Host, Operation: ask.Operation, Permission: ask.PermissionType,
		}
		if invalid[i] = invalidRequest(a.Validate()); invalid[i] == nil {
			change.AddACLs = append(change.AddACLs, a)
		}
	}
	err := h.changeACLs(ctx, r, func(*access.Policy) access.Change { return change })

	resp := api.ResponseTo[*kmsg.CreateACLsResponse](req)
	resp.Results = make([]kmsg.CreateACLsResponseResult, len(invalid))
	for i := range resp.Results {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = api.AdminCodes.Explain(cmp.Or(err, invalid[i]))
	}
	return resp
}
