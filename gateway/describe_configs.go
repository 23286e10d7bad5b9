package gateway

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
)

// DescribeConfigs, v0-4, for topics, groups and brokers.

// maxDescribedResources bounds a response, in which a few bytes of the request become several KiB.
const maxDescribedResources = 20_000

var errTooManyResources = refuse(kerr.InvalidRequest, "a request can describe %d resources", maxDescribedResources)

func (c *conn) describeConfigs(ctx context.Context, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := responseTo[*kmsg.DescribeConfigsResponse](req)
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	l := c.confirmTopics(ctx)
	for i, ask := range req.Resources {
		resource := kmsg.DescribeConfigsResponseResource{ResourceType: ask.ResourceType, ResourceName: ask.ResourceName}
		entries, err := []configdef.Entry(nil), errTooManyResources
		if i < maxDescribedResources {
			entries, err = c.configsOf(ctx, l, ask)
		}
		resource.ErrorCode, resource.ErrorMessage = adminCodes.explain(err)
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

func (c *conn) configsOf(ctx context.Context, l lookup, ask kmsg.DescribeConfigsRequestResource) ([]configdef.Entry, error) {
	switch ask.ResourceType {
	case kmsg.ConfigResourceTypeTopic:
		t, err := l.findNamed(ask.ResourceName)
		if err != nil {
			return nil, err
		}
		return t.Configs.Describe(), nil
	case kmsg.ConfigResourceTypeGroupConfig:
		if err := cmp.Or(l.permit.group(ask.ResourceName), checkGroupConfigName(ask.ResourceName)); err != nil {
			return nil, err
		}
		configs, err := c.store.GroupConfigs(ctx, ask.ResourceName)
		if err != nil {
			return nil, err
		}
		return configs.Describe(), nil
	case kmsg.ConfigResourceTypeBroker:
		if err := l.permit.cluster(); err != nil {
			return nil, err
		}
		return c.brokerConfigs(ask.ResourceName)
	}
	return nil, cmp.Or(l.permit.cluster(), refuse(kerr.InvalidRequest, "resources of type %d have no configs", ask.ResourceType))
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
