package adminapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/access"
)

// DescribeACLs serves v0-3. v0 knows only literal patterns.
func (h *Handlers) DescribeACLs(ctx context.Context, r *api.Request, req *kmsg.DescribeACLsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeACLsResponse](req)
	filter := access.Filter{
		Type: req.ResourceType, Kind: req.ResourcePatternType, Name: req.ResourceName,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	}
	p, err := h.readPolicy(ctx, r)
	if err == nil && !p.Secured() {
		err = errACLsOff
	}
	resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(cmp.Or(err, invalidRequest(filter.Validate())))
	if resp.ErrorCode != 0 {
		return resp
	}
	var last access.Pattern
	for _, a := range p.ACLs { // Sorted by pattern.
		if !filter.Selects(a) {
			continue
		}
		if a.Pattern != last {
			last = a.Pattern
			resp.Resources = append(resp.Resources,
				kmsg.DescribeACLsResponseResource{ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Kind})
		}
		resource := &resp.Resources[len(resp.Resources)-1]
		resource.ACLs = append(resource.ACLs,
			kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission})
	}
	return resp
}
