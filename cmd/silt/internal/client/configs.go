package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
	"github.com/silt/silt/internal/show"
)

// A resource is a topic or a group, as something that has configs.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func topicResource(name string) resource { return resource{kmsg.ConfigResourceTypeTopic, name} }
func groupResource(name string) resource { return resource{kmsg.ConfigResourceTypeGroupConfig, name} }

func (r resource) explain(err error) error {
	if r.kind == kmsg.ConfigResourceTypeTopic {
		return topic.Explain(r.name, err)
	}
	return failedTo(fmt.Sprintf("group %q", r.name), err)
}

type config struct {
	Value string `json:"value"`
	Set   bool   `json:"set"` // It was set on the resource, and is not a default.
}

// configs returns all the configs of a resource, by name.
func (k *kafka) configs(ctx context.Context, r resource) (map[string]config, error) {
	req := kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name}}}
	resp, err := req.RequestWith(ctx, k.client)
	if err != nil {
		return nil, r.explain(err)
	}
	configs := map[string]config{}
	for _, answer := range resp.Resources {
		err = cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
		for _, c := range answer.Configs {
			configs[c.Name] = config{orEmpty(c.Value), c.Source == kmsg.ConfigSourceDynamicTopicConfig || c.Source == kmsg.ConfigSourceGroupConfig}
		}
	}
	return configs, r.explain(err)
}

// ownConfigs returns the configs that were set on a topic.
func (k *kafka) ownConfigs(ctx context.Context, name string) (map[string]string, error) {
	configs, err := k.configs(ctx, topicResource(name))
	own := map[string]string{}
	for name, c := range configs {
		if c.Set {
			own[name] = c.Value
		}
	}
	return own, err
}

func (k *kafka) printConfigs(ctx context.Context, r resource, output cli.JSONFlag) error {
	configs, err := k.configs(ctx, r)
	if err != nil {
		return err
	}
	table := show.NewTable("CONFIG", "VALUE", "SOURCE")
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		source := "default"
		if configs[name].Set {
			source = "set"
		}
		table.Row(name, readableValue(name, configs[name].Value), source)
	}
	return output.Print(configs, table)
}

// configFlags are those of the commands that alter configs.
type configFlags struct {
	Config map[string]string `placeholder:"KEY=VALUE" help:"Configs to set, with semicolons between. A time can be written as 7d, and a size as 10GiB."`
	Unset  []string          `placeholder:"KEY" help:"Configs to put back to their defaults."`
}

func (f configFlags) given() bool { return len(f.Config)+len(f.Unset) > 0 }

// A configChange is a change of a resource's configs that the cluster has found valid.
type configChange struct {
	resource
	before map[string]config
	after  map[string]*string // Only those that are named. Nil puts one back to its default.
}

// plan has the cluster check the change, and prints it.
func (f configFlags) plan(ctx context.Context, k *kafka, r resource) (configChange, error) {
	change := configChange{resource: r, after: map[string]*string{}}
	set, err := plainConfigs(f.Config)
	if err != nil {
		return change, err
	}
	if change.before, err = k.configs(ctx, r); err != nil {
		return change, err
	}
	for name, value := range set {
		change.after[name] = &value
	}
	for _, name := range f.Unset {
		name = strings.TrimSpace(name)
		if _, exists := change.before[name]; !exists { // A broker would accept any name, and so hide a typo.
			return change, r.explain(fmt.Errorf("it has no config %q to unset", name))
		}
		if change.after[name] != nil {
			return change, fmt.Errorf("%s is in both --config and --unset", name)
		}
		change.after[name] = nil
	}
	req := change.request()
	req.ValidateOnly = true
	if err := change.send(ctx, k, req); err != nil {
		return change, err
	}
	return change, change.table().Print(os.Stdout)
}

func (c configChange) table() *show.Table {
	table := show.NewTable("CONFIG", "OLD", "NEW")
	for _, name := range slices.Sorted(maps.Keys(c.after)) {
		before, after := "default", "default"
		if old, described := c.before[name]; described {
			before = readableValue(name, old.Value)
		}
		if value := c.after[name]; value != nil {
			after = readableValue(name, *value)
		}
		table.Row(name, before, after)
	}
	return table
}

func (c configChange) apply(ctx context.Context, k *kafka) error { return c.send(ctx, k, c.request()) }

func (c configChange) request() *kmsg.IncrementalAlterConfigsRequest {
	altered := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: c.kind, ResourceName: c.name}
	for _, name := range slices.Sorted(maps.Keys(c.after)) {
		step := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: c.after[name]}
		if step.Value == nil {
			step.Op = kmsg.IncrementalAlterConfigOpDelete
		}
		altered.Configs = append(altered.Configs, step)
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{altered}}
}

func (c configChange) send(ctx context.Context, k *kafka, req *kmsg.IncrementalAlterConfigsRequest) error {
	resp, err := req.RequestWith(ctx, k.client)
	if err == nil {
		for _, answer := range resp.Resources {
			err = cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
		}
	}
	return c.explain(err)
}

// removesRecords reports whether a topic may lose records by the change that it would otherwise have kept for now. What a config's
// default is cannot always be asked, so unsetting one of those that matter counts too.
func (c configChange) removesRecords() bool {
	for name, after := range c.after {
		before := c.before[name]
		switch {
		case !isRetention(name) && name != "cleanup.policy":
		case after == nil:
			if before.Set {
				return true
			}
		case name == "cleanup.policy":
			if slices.ContainsFunc(strings.Split(*after, ","), func(p string) bool { return !strings.Contains(before.Value, strings.TrimSpace(p)) }) {
				return true
			}
		case retentionLimit(*after) < retentionLimit(before.Value):
			return true
		}
	}
	return false
}

func retentionLimit(value string) int64 {
	if n, err := strconv.ParseInt(value, 10, 64); err == nil && n >= 0 {
		return n
	}
	return math.MaxInt64
}
