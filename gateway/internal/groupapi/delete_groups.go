package groupapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/group"
)

// DeleteGroups serves v0-3.
func (h *Handlers) DeleteGroups(ctx context.Context, r *api.Request, req *kmsg.DeleteGroupsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DeleteGroupsResponse](req)
	ids, _ := api.Distinct(req.Groups, func(id string) string { return id })
	answer := func(id string, err error) {
		deleted := kmsg.DeleteGroupsResponseGroup{Group: id}
		deleted.ErrorCode, deleted.ErrorMessage = api.GroupCodes.Explain(err)
		resp.Groups = append(resp.Groups, deleted)
	}
	var allowed []string
	for _, id := range ids {
		if err := r.Permit.Group(id); err != nil {
			answer(id, err)
		} else {
			allowed = append(allowed, id)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	refused := make([]*kerr.Error, len(allowed))
	for i, err := range h.Coordinator.DoEach(ctx, allowed, func(i int, g *group.Group) { refused[i] = g.Delete() }) {
		answer(allowed[i], cmp.Or(err, api.AsError(refused[i])))
	}
	return resp
}
