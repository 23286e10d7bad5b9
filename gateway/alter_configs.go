package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/ledger"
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
	refusals := make([]error, len(asks))
	var topics, groups []alteration
	for i, ask := range asks {
		switch {
		case repeated[ask.configResource]:
			refusals[i] = refuse(kerr.InvalidRequest, "the resource is named twice")
		case ask.kind == kmsg.ConfigResourceTypeTopic:
			topics = append(topics, ask)
		case ask.kind == kmsg.ConfigResourceTypeGroupConfig:
			groups = append(groups, ask)
		case ask.kind == kmsg.ConfigResourceTypeBroker && ask.onlyDeletes():
			// Nothing is set, so nothing is left. Kafka's reassignment tool ends by deleting every broker's throttles.
			refusals[i] = cmp.Or(l.permit.cluster(), checkBrokerName(ask.name))
		default:
			refusals[i] = cmp.Or(l.permit.cluster(),
				refuse(kerr.InvalidRequest, "only topics' and groups' configs can be changed; a gateway takes its own from its flags"))
		}
	}
	failures := c.alterTopics(ctx, l, topics, dryRun)
	maps.Copy(failures, c.alterGroups(ctx, groups, dryRun))

	answers := make([]kmsg.AlterConfigsResponseResource, len(asks))
	for i, ask := range asks {
		answers[i] = kmsg.AlterConfigsResponseResource{ResourceType: ask.kind, ResourceName: ask.name}
		answers[i].ErrorCode, answers[i].ErrorMessage = adminCodes.explain(cmp.Or(refusals[i], failures[ask.configResource]))
	}
	return answers
}

func (c *conn) alterTopics(ctx context.Context, l lookup, asks []alteration, dryRun bool) map[configResource]error {
	changes := make([]metadata.TopicChange, len(asks))
	for i, ask := range asks {
		changes[i] = planReconfiguration(l, ask)
	}
	c.store.ChangeTopics(ctx, changes, dryRun)
	failures := map[configResource]error{}
	for i, ask := range asks {
		failures[ask.configResource] = changes[i].Err
	}
	return failures
}

func planReconfiguration(l lookup, ask alteration) metadata.TopicChange {
	edit := func(configs topicconfig.Overrides) (topicconfig.Overrides, error) {
		if ask.replace {
			configs = nil
		}
		return configs.Apply(ask.changes)
	}
	t, err := l.findNamed(ask.name)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		_, invalid := edit(nil)
		err = cmp.Or(invalid, err) // Kafka reports a bad value before an unknown topic.
	}
	if err := cmp.Or(err, l.err); err != nil {
		return metadata.TopicChange{Err: err}
	}
	return metadata.Reconfiguration(t.ID, edit)
}

// alterGroups takes one commit for each slot that the groups are in.
func (c *conn) alterGroups(ctx context.Context, asks []alteration, dryRun bool) map[configResource]error {
	failures, bySlot := map[configResource]error{}, map[ledger.Shard][]metadata.GroupConfigEdit{}
	for _, ask := range asks {
		if err := cmp.Or(permitOf(ctx).group(ask.name), checkGroupConfigName(ask.name)); err != nil {
			failures[ask.configResource] = err
			continue
		}
		slot := metadata.SlotOf(ask.name)
		bySlot[slot] = append(bySlot[slot], metadata.GroupConfigEdit{Group: ask.name, Changes: ask.changes, Replace: ask.replace})
	}
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	for slot, edits := range bySlot {
		refusals, err := c.store.ConfigureGroups(ctx, slot, edits, dryRun)
		for i, edit := range edits {
			failures[configResource{kmsg.ConfigResourceTypeGroupConfig, edit.Group}] = cmp.Or(err, refusals[i])
		}
		if err == nil && !dryRun {
			_ = c.groups.ReloadSettings(ctx, slot) // The change stands, and is picked up within a second.
		}
	}
	return failures
}

func checkGroupConfigName(name string) error {
	if name == "" {
		return refuse(kerr.InvalidRequest, "groups have no default configs to change or describe")
	}
	return checkGroupID(name)
}
