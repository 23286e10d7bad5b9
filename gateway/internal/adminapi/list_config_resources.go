package adminapi

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
)

var configResourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig,
}

// ListConfigResources serves v0-1. v0 lists only subscriptions to client metrics, and Silt has none. It has no broker loggers
// either.
func (h *Handlers) ListConfigResources(ctx context.Context, r *api.Request, req *kmsg.ListConfigResourcesRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ListConfigResourcesResponse](req)
	err := r.Permit.Cluster()
	if err == nil && req.Version > 0 {
		resp.ConfigResources, err = h.configResources(ctx, r, req.ResourceTypes)
	}
	resp.ErrorCode = api.AdminCodes.Code(err)
	return resp
}

func (h *Handlers) configResources(
	ctx context.Context, r *api.Request, kinds []int8,
) (all []kmsg.ListConfigResourcesResponseConfigResource, _ error) {
	if slices.ContainsFunc(kinds, func(kind int8) bool { return !slices.Contains(configResourceTypes, kmsg.ConfigResourceType(kind)) }) {
		return nil, kerr.UnsupportedVersion
	}
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	add := func(kind kmsg.ConfigResourceType, name string) {
		if api.FilterAllows(kinds, int8(kind)) {
			all = append(all, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	groups, err := h.Groups.Configured(ctx)
	if err = cmp.Or(l.Err, err); err != nil {
		return nil, err
	}
	for _, id := range groups {
		add(kmsg.ConfigResourceTypeGroupConfig, id)
	}
	for _, g := range r.Routes(h.Members).Gateways {
		add(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(g.NodeID)))
	}
	for _, t := range l.All() {
		add(kmsg.ConfigResourceTypeTopic, t.Name)
	}
	return all, nil
}
