package adminapi

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/health"
)

// asksForHealth reports whether a request is for a gateway's health and nothing else. Such a request is answered apart from the
// others, which first wait for Postgres to confirm the topics.
func asksForHealth(req *kmsg.DescribeConfigsRequest) bool {
	return len(req.Resources) == 1 && req.Resources[0].ResourceType == kmsg.ConfigResourceTypeBroker &&
		slices.Equal(req.Resources[0].ConfigNames, []string{health.ConfigName})
}

func (h *Handlers) describeHealth(ctx context.Context, r *api.Request, ask kmsg.DescribeConfigsRequestResource) kmsg.DescribeConfigsResponseResource {
	resource := kmsg.DescribeConfigsResponseResource{ResourceType: ask.ResourceType, ResourceName: ask.ResourceName}
	var report []byte
	err := r.Permit.Cluster()
	if err == nil {
		report, err = json.Marshal(h.Health(ctx))
	}
	resource.ErrorCode, resource.ErrorMessage = api.AdminCodes.Explain(err)
	if err == nil {
		resource.Configs = []kmsg.DescribeConfigsResponseResourceConfig{{
			Name: health.ConfigName, Value: new(string(report)), ReadOnly: true,
			Source: kmsg.ConfigSourceStaticBrokerConfig, ConfigType: kmsg.ConfigTypeString,
		}}
	}
	return resource
}
