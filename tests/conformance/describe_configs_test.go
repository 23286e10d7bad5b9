package conformance

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	describedConfig = kmsg.DescribeConfigsResponseResourceConfig
	settings        = map[string]string
)

func describeConfigsRequest(kind kmsg.ConfigResourceType, name string, configNames ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: configNames}},
	}
}

// describeConfigs returns the configs of one resource by name.
func (c *client) describeConfigs(req *kmsg.DescribeConfigsRequest) map[string]describedConfig {
	c.t.Helper()
	resource := only(c.t, ask(c, req).Resources)
	wantCode(c.t, resource.ErrorCode, noError)
	want(c.t, "resource type", resource.ResourceType, req.Resources[0].ResourceType)
	want(c.t, "resource name", resource.ResourceName, req.Resources[0].ResourceName)
	configs := map[string]describedConfig{}
	for _, config := range resource.Configs {
		configs[config.Name] = config
	}
	want(c.t, "distinct names", len(configs), len(resource.Configs))
	return configs
}

func (c *client) configs(topic string) map[string]describedConfig {
	c.t.Helper()
	return c.describeConfigs(describeConfigsRequest(kmsg.ConfigResourceTypeTopic, topic))
}

// overrides returns the configs that are set on the topic itself.
func (c *client) overrides(topic string) settings {
	c.t.Helper()
	overrides := settings{}
	for name, config := range c.configs(topic) {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			overrides[name] = *config.Value
		}
	}
	return overrides
}

func TestDescribeConfigsTellsOverridesFromDefaults(t *testing.T) {
	topic := connect(t).newTopic(1, "retention.ms=1000", "cleanup.policy=delete")
	forEachVersion(t, kmsg.DescribeConfigs, func(t *testing.T, c *client, version int16) {
		configs := c.configs(topic.name)
		for name, expected := range map[string]struct {
			value  string
			source kmsg.ConfigSource
		}{
			"retention.ms":    {"1000", kmsg.ConfigSourceDynamicTopicConfig},
			"cleanup.policy":  {"delete", kmsg.ConfigSourceDynamicTopicConfig}, // Set, though to its default.
			"retention.bytes": {"-1", kmsg.ConfigSourceDefaultConfig},
		} {
			config := configs[name]
			want(t, name, config.Value, &expected.value)
			want(t, "synonyms of "+name, len(config.ConfigSynonyms), 0)
			want(t, "type of "+name, config.ConfigType, since(version, 3, topicConfigs[name].kind, 0))
			want(t, "documentation of "+name, config.Documentation, nil)
			if version == 0 {
				want(t, name+" is the default", config.IsDefault, expected.source == kmsg.ConfigSourceDefaultConfig)
			} else {
				want(t, "source of "+name, config.Source, expected.source)
			}
		}
	})
}

func TestDescribeConfigsReturnsOnlyTheKnownNamesAskedFor(t *testing.T) {
	c := connect(t)
	topic := c.newTopic(1).name
	req := describeConfigsRequest(kmsg.ConfigResourceTypeTopic, topic, "segment.ms", "no.such.config", "flush.ms", "segment.ms")
	want(t, "names", slices.Sorted(maps.Keys(c.describeConfigs(req))), []string{"flush.ms", "segment.ms"})

	req.Resources[0].ConfigNames = []string{}
	want(t, "configs for an empty list", len(c.describeConfigs(req)), len(topicConfigs))
}

func TestDescribeConfigsListsSynonymsOnRequest(t *testing.T) {
	c := connect(t)
	req := describeConfigsRequest(kmsg.ConfigResourceTypeTopic, c.newTopic(1, "cleanup.policy=compact", "retention.ms=5").name)
	req.IncludeSynonyms = true
	configs := c.describeConfigs(req)

	for name, synonyms := range map[string][]string{
		"cleanup.policy":    {"cleanup.policy=compact from 1", "log.cleanup.policy=delete from 5"},
		"retention.ms":      {"retention.ms=5 from 1"},
		"max.message.bytes": {"message.max.bytes=1048588 from 5"},
		"segment.ms":        nil,
	} {
		got := each(configs[name].ConfigSynonyms, func(s kmsg.DescribeConfigsResponseResourceConfigConfigSynonym) string {
			return fmt.Sprintf("%s=%s from %d", s.Name, show(s.Value), s.Source)
		})
		want(t, "synonyms of "+name, got, synonyms)
	}
}

func TestEachResourceOfADescribeHasItsOwnOutcome(t *testing.T) {
	c := connect(t)
	known, unknown := c.newTopic(1).name, newName()
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range []string{unknown, known, "a b", known} {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
	}
	codes := map[string][]int16{}
	for _, resource := range ask(c, req).Resources {
		codes[resource.ResourceName] = append(codes[resource.ResourceName], resource.ErrorCode)
	}
	want(t, "codes", codes, map[string][]int16{
		known:   {0, 0},
		unknown: {kerr.UnknownTopicOrPartition.Code},
		"a b":   {kerr.InvalidTopicException.Code},
	})
}

func TestDescribeConfigsDescribesTheBroker(t *testing.T) {
	c := connect(t)
	configs := c.describeConfigs(describeConfigsRequest(kmsg.ConfigResourceTypeBroker, fmt.Sprint(nodeID)))
	for name, value := range map[string]string{
		"node.id": fmt.Sprint(nodeID), "auto.create.topics.enable": "true", "delete.topic.enable": "true", "num.partitions": "1",
		"message.max.bytes": "1048588", "log.cleanup.policy": "delete", "offset.metadata.max.bytes": "4096",
		"group.initial.rebalance.delay.ms": "0", "transaction.max.timeout.ms": fmt.Sprint(maxTransactionTimeoutMillis),
	} {
		want(t, name, configs[name].Value, &value)
	}
	c.describeConfigs(describeConfigsRequest(kmsg.ConfigResourceTypeBroker, "")) // The defaults of the cluster.
}

func TestDescribeConfigsRefusesMeaninglessResources(t *testing.T) {
	for name, req := range map[string]*kmsg.DescribeConfigsRequest{
		"a broker that is no number": describeConfigsRequest(kmsg.ConfigResourceTypeBroker, "one"),
		"an unknown type":            describeConfigsRequest(99, "name"),
	} {
		t.Run(name, func(t *testing.T) {
			wantCode(t, only(t, ask(connect(t), req).Resources).ErrorCode, kerr.InvalidRequest)
		})
	}
}
