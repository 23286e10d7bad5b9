//go:build compat

package console

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAStreamsGroupShowsItsTasksAndAShareGroupItsAssignment(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	c.createTopic("t", 2, nil)
	client := c.client(kgo.ClientID("app"))
	c.produce(client, &kgo.Record{Topic: "t"})
	_, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "counter",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "streams.initial.rebalance.delay.ms", Value: new("0")}},
	}}}).RequestWith(t.Context(), client)
	must(t, err)
	gateway, none := client.Broker(int(c.gateways[0].NodeID())), []kmsg.TaskIDs{}
	_, err = gateway.Request(t.Context(), &kmsg.StreamsGroupHeartbeatRequest{
		Group: "counter", MemberID: "m", ProcessID: new("<b>p</b>"), ActiveTasks: none, StandbyTasks: none, WarmupTasks: none,
		UserEndpoint: &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: "host", Port: 80},
		Topology: &kmsg.StreamsGroupHeartbeatRequestTopology{
			Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{{SubtopologyID: "0", SourceTopics: []string{"t"}}},
		},
	})
	must(t, err)
	_, err = gateway.Request(t.Context(), &kmsg.ShareGroupHeartbeatRequest{GroupID: "workers", MemberID: "w", SubscribedTopicNames: []string{"t"}})
	must(t, err)

	b := newBrowser(t, c.gateways[0].HTTP())
	b.open("/groups?id=counter")
	want(t, "the streams group's member", b.rows(0), [][]string{{"m", "app", "/127.0.0.1", "<b>p</b>", "host:80", "0_0 0_1", "", "1"}})
	b.open("/groups?id=workers")
	want(t, "the share group's member", b.rows(0), [][]string{{"w", "app", "/127.0.0.1", "t [0 1]"}})
}
