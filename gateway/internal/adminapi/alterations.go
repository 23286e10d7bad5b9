package adminapi

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
)

type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// An alteration is what AlterConfigs or IncrementalAlterConfigs asks of one resource.
type alteration struct {
	configResource
	changes []configdef.Change
	replace bool
}

func (a alteration) onlyDeletes() bool {
	return !slices.ContainsFunc(a.changes, func(c configdef.Change) bool { return c.Op != kmsg.IncrementalAlterConfigOpDelete })
}

func (h *Handlers) alter(ctx context.Context, r *api.Request, asks []alteration, dryRun bool) []kmsg.AlterConfigsResponseResource {
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	_, repeated := api.Distinct(asks, func(a alteration) configResource { return a.configResource })
	refusals := make([]error, len(asks))
	var topics, groups []alteration
	for i, ask := range asks {
		switch {
		case repeated[ask.configResource]:
			refusals[i] = api.Refuse(kerr.InvalidRequest, "the resource is named twice")
		case ask.kind == kmsg.ConfigResourceTypeTopic:
			topics = append(topics, ask)
		case ask.kind == kmsg.ConfigResourceTypeGroupConfig:
			groups = append(groups, ask)
		case ask.kind == kmsg.ConfigResourceTypeBroker && ask.onlyDeletes():
			// A broker has no config to delete, so this succeeds. Kafka's reassignment tool ends by deleting every broker's
			// throttles.
			refusals[i] = cmp.Or(l.Permit.Cluster(), checkBrokerName(ask.name))
		default:
			refusals[i] = cmp.Or(l.Permit.Cluster(),
				api.Refuse(kerr.InvalidRequest, "only topics' and groups' configs can be changed; a gateway takes its own from its flags"))
		}
	}
	failures := h.alterTopics(ctx, l, topics, dryRun)
	maps.Copy(failures, h.alterGroups(ctx, r, groups, dryRun))

	answers := make([]kmsg.AlterConfigsResponseResource, len(asks))
	for i, ask := range asks {
		answers[i] = kmsg.AlterConfigsResponseResource{ResourceType: ask.kind, ResourceName: ask.name}
		answers[i].ErrorCode, answers[i].ErrorMessage = api.AdminCodes.Explain(cmp.Or(refusals[i], failures[ask.configResource]))
	}
	return answers
}

func (h *Handlers) alterTopics(ctx context.Context, l api.Lookup, asks []alteration, dryRun bool) map[configResource]error {
	changes := make([]journal.TopicChange, len(asks))
	for i, ask := range asks {
		changes[i] = planReconfiguration(l, ask)
	}
	h.Topics.Change(ctx, changes, dryRun)
	failures := map[configResource]error{}
	for i, ask := range asks {
		failures[ask.configResource] = changes[i].Err
	}
	return failures
}

func planReconfiguration(l api.Lookup, ask alteration) journal.TopicChange {
	edit := func(configs topicconfig.Overrides) (topicconfig.Overrides, error) {
		if ask.replace {
			configs = nil
		}
		return configs.Apply(ask.changes)
	}
	if ask.name == "" {
		return journal.TopicChange{Err: cmp.Or(l.Permit.Topic(""), api.Refuse(kerr.InvalidRequest, "topics have no default configs to change"))}
	}
	t, err := l.FindNamed(ask.name)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		_, invalid := edit(nil)
		err = cmp.Or(invalid, err) // Kafka reports a bad value before an unknown topic.
	}
	if err := cmp.Or(err, l.Err); err != nil {
		return journal.TopicChange{Err: err}
	}
	return journal.Reconfiguration(t.ID, edit)
}

// alterGroups changes groups' configs, with one commit for each slot that the groups are in.
func (h *Handlers) alterGroups(ctx context.Context, r *api.Request, asks []alteration, dryRun bool) map[configResource]error {
	failures, bySlot := map[configResource]error{}, map[ledger.Shard][]groups.ConfigEdit{}
	for _, ask := range asks {
		if err := cmp.Or(r.Permit.Group(ask.name), checkGroupConfigName(ask.name)); err != nil {
			failures[ask.configResource] = err
			continue
		}
		slot := groups.SlotOf(ask.name)
		bySlot[slot] = append(bySlot[slot], groups.ConfigEdit{Group: ask.name, Changes: ask.changes, Replace: ask.replace})
	}
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	for slot, edits := range bySlot {
		refusals, err := h.Groups.Configure(ctx, slot, edits, dryRun)
		for i, edit := range edits {
			failures[configResource{kmsg.ConfigResourceTypeGroupConfig, edit.Group}] = cmp.Or(err, refusals[i])
		}
		if err == nil && !dryRun {
			_ = h.Coordinator.ReloadSettings(ctx, slot) // If this fails, the change is still picked up within a second.
		}
	}
	return failures
}

func checkGroupConfigName(name string) error {
	if name == "" {
		return api.Refuse(kerr.InvalidRequest, "groups have no default configs to change or describe")
	}
	return api.CheckGroupID(name)
}
