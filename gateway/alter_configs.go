package gateway

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/topicconfig"
)

// AlterConfigs, v0-2, replaces all of a topic's configs. IncrementalAlterConfigs, v0-1, changes some.

type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// An alteration is what either API asks of one resource.
type alteration struct {
	configResource
	changes []topicconfig.Change
	replace bool
}

func (c *conn) alterConfigs(ctx context.Context, req *kmsg.AlterConfigsRequest) kmsg.Response {
	asks := make([]alteration, len(req.Resources))
	for i, r := range req.Resources {
		asks[i] = alteration{configResource: configResource{r.ResourceType, r.ResourceName}, replace: true}
		for _, config := range r.Configs {
			asks[i].changes = append(asks[i].changes,
				topicconfig.Change{Name: config.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: config.Value})
		}
	}
	resp := responseTo[*kmsg.AlterConfigsResponse](req)
	resp.Resources = c.alter(ctx, asks, req.ValidateOnly)
	return resp
}

func (c *conn) incrementalAlterConfigs(ctx context.Context, req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	asks := make([]alteration, len(req.Resources))
	for i, r := range req.Resources {
		asks[i].configResource = configResource{r.ResourceType, r.ResourceName}
		for _, config := range r.Configs {
			asks[i].changes = append(asks[i].changes, topicconfig.Change{Name: config.Name, Op: config.Op, Value: config.Value})
		}
	}
	resp := responseTo[*kmsg.IncrementalAlterConfigsResponse](req)
	for _, answer := range c.alter(ctx, asks, req.ValidateOnly) {
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource(answer))
	}
	return resp
}

func (c *conn) alter(ctx context.Context, asks []alteration, dryRun bool) []kmsg.AlterConfigsResponseResource {
	l := c.confirmTopics(ctx)
	_, repeated := distinct(asks, func(a alteration) configResource { return a.configResource })
	answers := make([]kmsg.AlterConfigsResponseResource, len(asks))
	for i, ask := range asks {
		var err error
		switch {
		case repeated[ask.configResource]:
			err = refuse(kerr.InvalidRequest, "the resource is named twice")
		case ask.kind != kmsg.ConfigResourceTypeTopic:
			err = refuse(kerr.InvalidRequest, "only topics' configs can be changed; a gateway takes its own from its flags")
		default:
			err = c.alterTopic(ctx, l, ask, dryRun)
		}
		answers[i] = kmsg.AlterConfigsResponseResource{ResourceType: ask.kind, ResourceName: ask.name}
		answers[i].ErrorCode, answers[i].ErrorMessage = adminCodes.explain(err)
	}
	return answers
}

func (c *conn) alterTopic(ctx context.Context, l lookup, ask alteration, dryRun bool) error {
	edit := func(configs topicconfig.Overrides) (topicconfig.Overrides, error) {
		if ask.replace {
			configs = nil
		}
		return configs.Apply(ask.changes)
	}
	t, err := l.findNamed(ask.name)
	if err != nil {
		// Kafka reports a bad value before an unknown topic.
		if _, invalid := edit(nil); invalid != nil {
			return invalid
		}
		return err
	}
	if l.err != nil {
		return l.err
	}
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	return c.store.ConfigureTopic(ctx, t.ID, dryRun, edit)
}
