package adminapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/configdef"
)

// AlterConfigs serves v0-2. It replaces all the configs of a topic or a group.
func (h *Handlers) AlterConfigs(ctx context.Context, r *api.Request, req *kmsg.AlterConfigsRequest) kmsg.Response {
	asks := make([]alteration, len(req.Resources))
	for i, resource := range req.Resources {
		asks[i] = alteration{configResource: configResource{resource.ResourceType, resource.ResourceName}, replace: true}
		for _, config := range resource.Configs {
			asks[i].changes = append(asks[i].changes,
				configdef.Change{Name: config.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: config.Value})
		}
	}
	resp := api.ResponseTo[*kmsg.AlterConfigsResponse](req)
	resp.Resources = h.alter(ctx, r, asks, req.ValidateOnly)
	return resp
}
