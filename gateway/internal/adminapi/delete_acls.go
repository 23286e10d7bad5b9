package adminapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/access"
)

// maxACLFilters bounds a request's work, since each filter is tried on every ACL.
const maxACLFilters = 10_000

// DeleteACLs serves v0-3. v0 knows only literal patterns.
func (h *Handlers) DeleteACLs(ctx context.Context, r *api.Request, req *kmsg.DeleteACLsRequest) kmsg.Response {
	filters, invalid := make([]access.Filter, len(req.Filters)), make([]error, len(req.Filters))
	for i, ask := range req.Filters {
		filters[i] = access.Filter{
			Type: ask.ResourceType, Kind: ask.ResourcePatternType, Name: ask.ResourceName,
			Principal: ask.Principal, Host: ask.Host, Operation: ask.Operation, Permission: ask.PermissionType,
		}
		invalid[i] = invalidRequest(filters[i].Validate())
		if i >= maxACLFilters {
			invalid[i] = api.Refuse(kerr.InvalidRequest, "a request can have %d filters", maxACLFilters)
		}
	}
	resp := api.ResponseTo[*kmsg.DeleteACLsResponse](req)
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(filters))
	err := h.changeACLs(ctx, r, func(p *access.Policy) (change access.Change) {
		// Each ACL is listed only under the first filter that selects it, so the response is never larger than the list of all
		// ACLs.
		left := slices.Clone(p.ACLs)
		for i, filter := range filters {
			if invalid[i] != nil {
				continue
			}
			left = slices.DeleteFunc(left, func(a access.ACL) bool {
				if !filter.Selects(a) {
					return false
				}
				change.RemoveACLs = append(change.RemoveACLs, a)
				resp.Results[i].MatchingACLs = append(resp.Results[i].MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
					ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Kind,
					Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
				})
				return true
			})
		}
		return change
	})
	for i := range resp.Results {
		result := &resp.Results[i]
		result.ErrorCode, result.ErrorMessage = api.AdminCodes.Explain(cmp.Or(err, invalid[i]))
		if result.ErrorCode != 0 {
			result.MatchingACLs = nil
		}
	}
	return resp
}
