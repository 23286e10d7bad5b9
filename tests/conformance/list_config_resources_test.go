package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func configResourcesRequest(kinds ...kmsg.ConfigResourceType) *kmsg.ListConfigResourcesRequest {
	return &kmsg.ListConfigResourcesRequest{ResourceTypes: each(kinds, func(kind kmsg.ConfigResourceType) int8 { return int8(kind) })}
}

func (c *client) configResources(kinds ...kmsg.ConfigResourceType) map[kmsg.ConfigResourceType][]string {
	c.t.Helper()
	resp := ask(c, configResourcesRequest(kinds...))
	wantCode(c.t, resp.ErrorCode, noError)
	names := map[kmsg.ConfigResourceType][]string{}
	for _, r := range resp.ConfigResources {
		names[kmsg.ConfigResourceType(r.Type)] = append(names[kmsg.ConfigResourceType(r.Type)], r.Name)
	}
	return names
}

func TestListConfigResourcesListsTheTypesThatAreAskedFor(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	wantCode(t, c.alterGroup(group, set(sessionTimeoutConfig, "50000")), noError)
	for kind, name := range map[kmsg.ConfigResourceType]string{
		kmsg.ConfigResourceTypeTopic: c.newTopic(1).name, kmsg.ConfigResourceTypeBroker: fmt.Sprint(nodeID), kmsg.ConfigResourceTypeGroupConfig: group,
	} {
		listed := c.configResources(kind)
		want(t, "types", len(listed), 1)
		want(t, name+" is listed", slices.Contains(listed[kind], name), true)
		want(t, name+" is among all", slices.Contains(c.configResources()[kind], name), true)
	}
	want(t, "loggers", len(c.configResources(kmsg.ConfigResourceTypeBrokerLogger)), pick(brokerConfigs, 1, 0))
	wantCode(t, ask(c, configResourcesRequest(kmsg.ConfigResourceTypeTopic, 99)).ErrorCode, kerr.UnsupportedVersion)

	wantCode(t, c.alterGroup(group, unset(sessionTimeoutConfig)), noError)
	want(t, "a group without configs is listed", slices.Contains(c.configResources()[kmsg.ConfigResourceTypeGroupConfig], group), false)
}

func TestListConfigResourcesAtFirstListedOnlyClientMetrics(t *testing.T) {
	c := connect(t).pin(kmsg.ListConfigResources, 0)
	c.newTopic(1)
	want(t, "types", len(c.configResources()), 0)
}
