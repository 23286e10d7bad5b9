package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// alterRequest returns a request that replaces a topic's configs. Each is "name=value", or "name" for a null value.
func alterRequest(topic string, configs ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, config := range configs {
		name, value := splitConfig(config)
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

// alter returns once the change has taken effect.
func (c *client) alter(topic string, configs ...string) (code int16) {
	c.t.Helper()
	result := only(c.t, ask(c, alterRequest(topic, configs...)).Resources)
	want(c.t, "resource type", result.ResourceType, kmsg.ConfigResourceTypeTopic)
	want(c.t, "resource name", result.ResourceName, topic)
	c.settle()
	return result.ErrorCode
}

func TestAlterConfigsReplacesAllOverrides(t *testing.T) {
	forEachVersion(t, kmsg.AlterConfigs, func(t *testing.T, c *client, _ int16) {
		topic := c.newTopic(1, "retention.ms=1", "segment.ms=2").name
		wantCode(t, c.alter(topic, "retention.ms=3", "flush.ms=4"), noError)
		want(t, "overrides", c.overrides(topic), settings{"retention.ms": "3", "flush.ms": "4"})
		wantCode(t, c.alter(topic), noError)
		want(t, "overrides", c.overrides(topic), settings{})
	})
}

func TestEveryDescribedConfigCanBeSentBack(t *testing.T) {
	c := connect(t)
	topic := c.newTopic(1).name
	described := settings{}
	var configs []string
	for name, config := range c.configs(topic) {
		described[name] = *config.Value
		configs = append(configs, name+"="+*config.Value)
	}
	wantCode(t, c.alter(topic, configs...), noError)
	want(t, "overrides", c.overrides(topic), described)
}

func TestRefusedAlterConfigsChangesNothing(t *testing.T) {
	topic := connect(t).newTopic(1, "retention.ms=1").name
	for name, tc := range map[string]struct {
		config string
		want   *kerr.Error
	}{
		"an unknown name": {"no.such.config=1", kerr.InvalidConfig},
		"a bad value":     {"segment.ms=0", kerr.InvalidConfig},
		"a null value":    {"segment.ms", kerr.InvalidRequest},
		"a name twice":    {"flush.ms=5", kerr.InvalidRequest},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			wantCode(t, c.alter(topic, "flush.ms=4", tc.config), tc.want)
			want(t, "overrides", c.overrides(topic), settings{"retention.ms": "1"})
		})
	}
}

func TestAlterConfigsOfWhatDoesNotExist(t *testing.T) {
	c := connect(t)
	wantCode(t, c.alter(newName(), "retention.ms=1"), kerr.UnknownTopicOrPartition)
	wantCode(t, c.alter(newName(), "no.such.config=1"), kerr.InvalidConfig)
	wantCode(t, c.alter("a b", "retention.ms=1"), kerr.InvalidTopicException)

	req := alterRequest("name", "retention.ms=1")
	req.Resources[0].ResourceType = 99
	wantCode(t, only(t, ask(c, req).Resources).ErrorCode, kerr.InvalidRequest)
}

func TestAlterConfigsRefusesOnlyTheResourceNamedTwice(t *testing.T) {
	c := connect(t)
	twice, once := c.newTopic(1).name, c.newTopic(1).name
	req := kmsg.NewPtrAlterConfigsRequest()
	for i, topic := range []string{twice, once, twice} {
		req.Resources = append(req.Resources, alterRequest(topic, fmt.Sprint("flush.ms=", i)).Resources...)
	}
	if resp, ok := askDespiteKafkaBug(connect(t), req); ok {
		codes := each(resp.Resources, func(r kmsg.AlterConfigsResponseResource) int16 { return r.ErrorCode })
		want(t, "codes", codes, []int16{kerr.InvalidRequest.Code, 0, kerr.InvalidRequest.Code})
		want(t, "overrides", c.overrides(once), settings{"flush.ms": "1"})
	}
	c.settle()
	want(t, "overrides", c.overrides(twice), settings{})
}

func TestValidateOnlyReplacesNoConfigs(t *testing.T) {
	c := connect(t)
	topic := c.newTopic(1, "retention.ms=1").name
	for config, code := range map[string]*kerr.Error{"segment.ms=1": noError, "segment.ms=0": kerr.InvalidConfig} {
		req := alterRequest(topic, config)
		req.ValidateOnly = true
		wantCode(t, only(t, ask(c, req).Resources).ErrorCode, code)
	}
	c.settle()
	want(t, "overrides", c.overrides(topic), settings{"retention.ms": "1"})
}

func TestAlteringABroker(t *testing.T) {
	c := connect(t)
	code := pick(brokerConfigs, noError, kerr.InvalidRequest)

	whole := alterRequest(fmt.Sprint(nodeID), "log.retention.ms=1000")
	whole.Resources[0].ResourceType, whole.ValidateOnly = kmsg.ConfigResourceTypeBroker, true
	wantCode(t, only(t, ask(c, whole).Resources).ErrorCode, code)

	everyBroker := incrementalAlterRequest("", set("log.retention.ms", "1000"))
	everyBroker.Resources[0].ResourceType, everyBroker.ValidateOnly = kmsg.ConfigResourceTypeBroker, true
	wantCode(t, only(t, ask(c, everyBroker).Resources).ErrorCode, code)
}

func TestDeletingABrokerConfigThatWasNeverSetSucceeds(t *testing.T) {
	for name, code := range map[string]*kerr.Error{fmt.Sprint(nodeID): noError, "": noError, "one": kerr.InvalidRequest} {
		req := incrementalAlterRequest(name, unset("leader.replication.throttled.rate"))
		req.Resources[0].ResourceType = kmsg.ConfigResourceTypeBroker
		wantAnswer(t, "broker "+name, only(t, ask(connect(t), req).Resources).ErrorCode, code)
	}
}
