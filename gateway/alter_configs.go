package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/group/groupconfig"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
)

// AlterConfigs, v0-2, replaces all of a topic's or group's configs. IncrementalAlterConfigs, v0-1, changes some.

type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// An alteration is what either API asks of one resource.
type alteration struct {
	configResource
	changes []configdef.Change
	replace bool
}

func (a alteration) onlyDeletes() bool {
	return !slices.ContainsFunc(a.changes, func(c configdef.Change) bool { return c.Op != kmsg.IncrementalAlterConfigOpDelete })
}

func (c *conn) alterConfigs(ctx context.Context, req *kmsg.AlterConfigsRequest) kmsg.Response {
	asks := make([]alteration, len(req.Resources))
	for i, r := range req.Resources {
		asks[i] = alteration{configResource: configResource{r.ResourceType, r.ResourceName}, replace: true}
		for _, config := range r.Configs {
			asks[i].changes = append(asks[i].changes,
				configdef.Change{Name: config.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: config.Value})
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
			asks[i].changes = append(asks[i].changes, configdef.Change{Name: config.Name, Op: config.Op, Value: config.Value})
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
		case ask.kind == kmsg.ConfigResourceTypeGroupConfig:
			err = c.alterGroup(ctx, ask, dryRun)
		case ask.kind == kmsg.ConfigResourceTypeBroker && ask.onlyDeletes():
			// Nothing is set, so nothing is left. Kafka's reassignment tool ends by deleting every broker's throttles.
			err = cmp.Or(l.permit.cluster(), checkBrokerName(ask.name))
		case ask.kind != kmsg.ConfigResourceTypeTopic:
			err = cmp.Or(l.permit.cluster(),
				refuse(kerr.InvalidRequest, "only topics' and groups' configs can be changed; a gateway takes its own from its flags"))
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
		if _, invalid := edit(nil); invalid != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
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

func (c *conn) alterGroup(ctx context.Context, ask alteration, dryRun bool) error {
	if err := cmp.Or(permitOf(ctx).group(ask.name), checkGroupConfigName(ask.name)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	edit := func(configs groupconfig.Overrides) (groupconfig.Overrides, error) {
		if ask.replace {
			configs = nil
		}
		return configs.Apply(ask.changes)
	}
	if dryRun {
		configs, err := c.store.GroupConfigs(ctx, ask.name)
		_, invalid := edit(configs)
		return cmp.Or(err, invalid)
	}
	if err := c.store.ConfigureGroup(ctx, ask.name, edit); err != nil {
		return err
	}
	_ = c.groups.ReloadSettings(ctx, metadata.SlotOf(ask.name)) // The change stands, and is picked up within a second.
	return nil
}

func checkGroupConfigName(name string) error {
	if name == "" {
		return refuse(kerr.InvalidRequest, "groups have no default configs to change or describe")
	}
	return checkGroupID(name)
}
