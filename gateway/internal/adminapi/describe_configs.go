package adminapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/configdef"
)

// maxDescribedResources bounds the size of a response. Each resource takes a few bytes in the request, and several KiB in the
// response.
const maxDescribedResources = 20_000

var errTooManyResources = api.Refuse(kerr.InvalidRequest, "a request can describe %d resources", maxDescribedResources)

// DescribeConfigs serves v0-4, for topics, groups and brokers.
func (h *Handlers) DescribeConfigs(ctx context.Context, r *api.Request, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeConfigsResponse](req)
	if asksForHealth(req) {
		resp.Resources = append(resp.Resources, h.describeHealth(ctx, r, req.Resources[0]))
		return resp
	}
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	for i, ask := range req.Resources {
		resource := kmsg.DescribeConfigsResponseResource{ResourceType: ask.ResourceType, ResourceName: ask.ResourceName}
		entries, err := []configdef.Entry(nil), errTooManyResources
		if i < maxDescribedResources {
			entries, err = h.configsOf(ctx, l, ask)
		}
		resource.ErrorCode, resource.ErrorMessage = api.AdminCodes.Explain(err)
		for _, e := range entries {
			if len(ask.ConfigNames) == 0 || slices.Contains(ask.ConfigNames, e.Name) {
				config := describedConfig(req, e)
				config.ReadOnly = ask.ResourceType == kmsg.ConfigResourceTypeBroker
				resource.Configs = append(resource.Configs, config)
			}
		}
		resp.Resources = append(resp.Resources, resource)
	}
	return resp
}

func (h *Handlers) configsOf(ctx context.Context, l api.Lookup, ask kmsg.DescribeConfigsRequestResource) ([]configdef.Entry, error) {
	switch ask.ResourceType {
	case kmsg.ConfigResourceTypeTopic:
		t, err := l.FindNamed(ask.ResourceName)
		if err != nil {
			return nil, err
		}
		return t.Configs.Describe(), nil
	case kmsg.ConfigResourceTypeGroupConfig:
		if err := cmp.Or(l.Permit.Group(ask.ResourceName), checkGroupConfigName(ask.ResourceName)); err != nil {
			return nil, err
		}
		configs, err := h.Groups.Configs(ctx, ask.ResourceName)
		if err != nil {
			return nil, err
		}
		return configs.Describe(), nil
	case kmsg.ConfigResourceTypeBroker:
		if err := l.Permit.Cluster(); err != nil {
			return nil, err
		}
		return h.brokerConfigs(ask.ResourceName)
	}
	return nil, cmp.Or(l.Permit.Cluster(), api.Refuse(kerr.InvalidRequest, "resources of type %d have no configs", ask.ResourceType))
}

func describedConfig(req *kmsg.DescribeConfigsRequest, e configdef.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	config := kmsg.DescribeConfigsResponseResourceConfig{
		Name: e.Name, Value: &e.Value, Source: e.Source, ConfigType: e.Type,
		IsDefault: e.Source == kmsg.ConfigSourceDefaultConfig,
	}
	if req.IncludeDocumentation {
		config.Documentation = &e.Documentation
	}
	if req.IncludeSynonyms {
		for _, s := range e.Synonyms {
			config.ConfigSynonyms = append(config.ConfigSynonyms,
				kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: s.Name, Value: &s.Value, Source: s.Source})
		}
	}
	return config
}
