package adminapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/configdef"
)

// IncrementalAlterConfigs serves v0-1. It changes only the configs that it names.
func (h *Handlers) IncrementalAlterConfigs(ctx context.Context, r *api.Request, req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	asks := make([]alteration, len(req.Resources))
	for i, resource := range req.Resources {
		asks[i].configResource = configResource{resource.ResourceType, resource.ResourceName}
		for _, config := range resource.Configs {
			asks[i].changes = append(asks[i].changes, configdef.Change{Name: config.Name, Op: config.Op, Value: config.Value})
		}
	}
	resp := api.ResponseTo[*kmsg.IncrementalAlterConfigsResponse](req)
	for _, answer := range h.alter(ctx, r, asks, req.ValidateOnly) {
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource(answer))
	}
	return resp
}
