package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type configChange = kmsg.IncrementalAlterConfigsRequestResourceConfig

func set(name, value string) configChange {
	return configChange{Op: kmsg.IncrementalAlterConfigOpSet, Name: name, Value: &value}
}

func unset(name string) configChange {
	return configChange{Op: kmsg.IncrementalAlterConfigOpDelete, Name: name}
}

func appendTo(name, value string) configChange {
	return configChange{Op: kmsg.IncrementalAlterConfigOpAppend, Name: name, Value: &value}
}

func subtractFrom(name, value string) configChange {
	return configChange{Op: kmsg.IncrementalAlterConfigOpSubtract, Name: name, Value: &value}
}

func incrementalAlterRequest(topic string, changes ...configChange) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: changes},
	}}
}

// incrementalAlter returns once the changes have taken effect.
func (c *client) incrementalAlter(topic string, changes ...configChange) (code int16) {
	c.t.Helper()
	result := only(c.t, ask(c, incrementalAlterRequest(topic, changes...)).Resources)
	want(c.t, "resource type", result.ResourceType, kmsg.ConfigResourceTypeTopic)
	want(c.t, "resource name", result.ResourceName, topic)
	c.settle()
	return result.ErrorCode
}

func TestIncrementalAlterConfigsChangesOnlyWhatItNames(t *testing.T) {
	forEachVersion(t, kmsg.IncrementalAlterConfigs, func(t *testing.T, c *client, _ int16) {
		topic := c.newTopic(1, "retention.ms=1", "segment.ms=2", "flush.ms=3").name
		wantCode(t, c.incrementalAlter(topic, set("retention.ms", "4"), unset("segment.ms"), set("preallocate", " TRUE ")), noError)
		want(t, "overrides", c.overrides(topic), settings{"retention.ms": "4", "flush.ms": "3", "preallocate": "true"})
	})
}

func TestUnsettingWhatIsNotSetSucceeds(t *testing.T) {
	c := connect(t)
	topic := c.newTopic(1).name
	wantCode(t, c.incrementalAlter(topic, unset("retention.ms"), unset("no.such.config")), noError)
	want(t, "overrides", c.overrides(topic), settings{})
}

func TestListConfigsGrowAndShrinkFromTheirDefault(t *testing.T) {
	const policy = "cleanup.policy"
	c := connect(t)
	topic := c.newTopic(1).name
	for _, step := range []struct {
		change configChange
		want   string
	}{
		{appendTo(policy, "compact"), "delete,compact"},
		{appendTo(policy, "compact,delete"), "delete,compact"},
		{subtractFrom(policy, "delete"), "compact"},
		{subtractFrom(policy, "absent"), "compact"},
		{subtractFrom(policy, "compact"), ""},
		{appendTo(policy, "compact,delete"), "compact,delete"},
	} {
		wantCode(t, c.incrementalAlter(topic, step.change), noError)
		want(t, fmt.Sprint("after ", step.change.Op, " ", *step.change.Value), c.overrides(topic), settings{policy: step.want})
	}
}

func TestRefusedIncrementalAlterConfigsChangesNothing(t *testing.T) {
	topic := connect(t).newTopic(1, "max.compaction.lag.ms=10").name
	for name, tc := range map[string]struct {
		change configChange
		want   *kerr.Error
	}{
		"an unknown name":             {set("no.such.config", "1"), kerr.InvalidConfig},
		"a bad value":                 {set("segment.ms", "0"), kerr.InvalidConfig},
		"a clash with another config": {set("min.compaction.lag.ms", "11"), kerr.InvalidConfig},
		"appending a bad value":       {appendTo("cleanup.policy", "shred"), kerr.InvalidConfig},
		"appending to a number":       {appendTo("retention.ms", "1"), kerr.InvalidConfig},
		"subtracting from a number":   {subtractFrom("retention.ms", "1"), kerr.InvalidConfig},
		"appending to an unknown":     {appendTo("no.such.config", "1"), kerr.InvalidConfig},
		"a null value":                {configChange{Name: "segment.ms"}, kerr.InvalidRequest},
		"a name twice":                {unset("flush.ms"), kerr.InvalidRequest},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			wantCode(t, c.incrementalAlter(topic, set("flush.ms", "4"), tc.change), tc.want)
			want(t, "overrides", c.overrides(topic), settings{"max.compaction.lag.ms": "10"})
		})
	}
}

func TestIncrementalAlterConfigsOfWhatDoesNotExist(t *testing.T) {
	c := connect(t)
	wantCode(t, c.incrementalAlter(newName(), set("retention.ms", "1")), kerr.UnknownTopicOrPartition)
	wantCode(t, c.incrementalAlter(newName(), set("no.such.config", "1")), kerr.InvalidConfig)
	wantCode(t, c.incrementalAlter("a b", set("retention.ms", "1")), kerr.InvalidTopicException)

	req := incrementalAlterRequest("name", set("retention.ms", "1"))
	req.Resources[0].ResourceType = 99
	wantCode(t, only(t, ask(c, req).Resources).ErrorCode, kerr.InvalidRequest)
}

func TestIncrementalAlterConfigsRefusesOnlyTheResourceNamedTwice(t *testing.T) {
	c := connect(t)
	twice, once := c.newTopic(1).name, c.newTopic(1).name
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	for i, topic := range []string{twice, once, twice} {
		req.Resources = append(req.Resources, incrementalAlterRequest(topic, set("flush.ms", fmt.Sprint(i))).Resources...)
	}
	codes := each(ask(c, req).Resources, func(r kmsg.IncrementalAlterConfigsResponseResource) int16 { return r.ErrorCode })
	want(t, "codes", codes, []int16{kerr.InvalidRequest.Code, 0, kerr.InvalidRequest.Code})
	c.settle()
	want(t, "overrides", c.overrides(twice), settings{})
	want(t, "overrides", c.overrides(once), settings{"flush.ms": "1"})
}

func TestValidateOnlyChangesNoConfig(t *testing.T) {
	c := connect(t)
	topic := c.newTopic(1).name
	for value, code := range map[string]*kerr.Error{"1": noError, "0": kerr.InvalidConfig} {
		req := incrementalAlterRequest(topic, set("segment.ms", value))
		req.ValidateOnly = true
		wantCode(t, only(t, ask(c, req).Resources).ErrorCode, code)
	}
	c.settle()
	want(t, "overrides", c.overrides(topic), settings{})
}

func TestConcurrentChangesToDifferentConfigsAllStay(t *testing.T) {
	admin := connect(t)
	topic := admin.newTopic(1).name
	changes := settings{"retention.ms": "1", "retention.bytes": "2", "segment.ms": "3", "flush.ms": "4", "flush.messages": "5"}
	var racers []*client
	for name, value := range changes {
		c := connect(t)
		c.send(incrementalAlterRequest(topic, set(name, value)))
		racers = append(racers, c)
	}
	for _, c := range racers {
		wantCode(t, only(t, receive[*kmsg.IncrementalAlterConfigsResponse](c).Resources).ErrorCode, noError)
	}
	admin.settle()
	want(t, "overrides", admin.overrides(topic), changes)
}
