package cluster

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// streamsJoin joins the group "counts", which reads the topic "hours" and repartitions it.
func streamsJoin() *kmsg.StreamsGroupHeartbeatRequest {
	req := kmsg.NewPtrStreamsGroupHeartbeatRequest()
	req.Group, req.MemberID, req.ProcessID, req.RebalanceTimeoutMillis = "counts", "counter", new("process"), millis(waitTimeout)
	req.ActiveTasks, req.StandbyTasks, req.WarmupTasks = []kmsg.TaskIDs{}, []kmsg.TaskIDs{}, []kmsg.TaskIDs{}
	req.Topology = &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{
		{SubtopologyID: "0", SourceTopics: []string{"hours"}, RepartitionSinkTopics: []string{"counts-repartition"}},
		{SubtopologyID: "1", RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: "counts-repartition", NumPartitions: 1}}},
	}}
	return req
}

func TestCLIShowsTheTasksOfAStreamsGroupAndResetsOnlyItsSources(t *testing.T) {
	g := newCluster(t).start()
	g.storeHours()
	client, sh := g.connect(), g.shell()
	client.configure(kmsg.ConfigResourceTypeGroupConfig, "counts", "streams.initial.rebalance.delay.ms", "0")
	member := g.newFranz().SeedBrokers()[0] // The client itself does not know where to send these heartbeats.
	req := streamsJoin()
	eventually(t, "the member's tasks", func() bool {
		resp, err := req.RequestWith(t.Context(), member)
		must(t, err)
		if resp.ErrorCode == 0 { // The coordinator may not be ready at first.
			req.MemberEpoch, req.Topology = resp.MemberEpoch, nil
		}
		return len(resp.ActiveTasks) > 0
	})

	wantRow(t, sh.run("groups"), "counts", "streams", "Stable", "1", "6")
	eventually(t, "the lag in the metrics", func() bool { return g.hasSeries(`silt_group_lag{group="counts",topic="hours"} 6`) })
	described := sh.run("groups", "describe", "counts")
	wantRow(t, described, "hours", "0", "-", "5", "5", "counter")
	wantRow(t, described, "counts-repartition", "0", "-", "0", "0", "counter")
	wantText(t, strings.Join(strings.Fields(described), " "), "process 0_0,0_1,0_2,1_0 -")
	wantText(t, sh.run("groups", "lag", "counts", "--json"), `"partitions":4,"process":"process","active":["0_0","0_1","0_2","1_0"],"standby":[]`)
	sh.wantFailure("is active", "groups", "reset", "counts", "--to=end", "--yes")

	req.MemberEpoch = -1
	left, err := req.RequestWith(t.Context(), member)
	must(t, err)
	wantCode(t, left.ErrorCode, noError)
	sh.run("groups", "reset", "counts", "--to=end", "--yes")
	described = sh.run("groups", "lag", "counts")
	wantRow(t, described, "hours", "0", "5", "5", "0", "-")
	wantRow(t, described, "counts-repartition", "0", "-", "0", "0", "-")
	wantRow(t, sh.run("groups"), "counts", "streams", "Empty", "0", "0")
}
