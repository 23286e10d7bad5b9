package groupapi

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

// ListGroups serves v0-5. A gateway lists only the groups that are routed to it, or were a moment ago.
func (h *Handlers) ListGroups(ctx context.Context, r *api.Request, req *kmsg.ListGroupsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ListGroupsResponse](req)
	var listed []kmsg.ListGroupsResponseGroup
	slots, err := h.Members.SlotsToList(ctx)
	if err == nil {
		listed, err = h.Coordinator.List(ctx, slots)
	}
	p := r.Permit
	resp.ErrorCode = api.GroupCodes.Code(err)
	resp.Groups = slices.DeleteFunc(listed, func(g kmsg.ListGroupsResponseGroup) bool {
		return !passes(req.StatesFilter, g.GroupState) || !passes(req.TypesFilter, g.GroupType) ||
			!p.Covers(p.Needs.Group, kmsg.ACLResourceTypeGroup, g.Group)
	})
	slices.SortFunc(resp.Groups, func(a, b kmsg.ListGroupsResponseGroup) int { return strings.Compare(a.Group, b.Group) })
	return resp
}

func passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(strings.TrimSpace(f), value) })
}
