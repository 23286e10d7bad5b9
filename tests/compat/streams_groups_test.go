//go:build compat

package compat

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
)

func TestStreamsGroupCountsExactlyThoughAnInstanceAndAGatewayAreKilled(t *testing.T) {
	c := newCluster(t)
	gateways := c.startAll(2)
	app := c.wordCount(kafkatest.Current, "group.protocol=streams", "application.server=127.0.0.1:7070")
	app.streamsGroup = true
	box := c.startToolbox(slices.Clone(gateways))
	box.use("ConfigCommand", "--alter --entity-type groups --entity-name wordcount --add-config "+
		"streams.session.timeout.ms=10000,streams.heartbeat.interval.ms=500,streams.num.standby.replicas=1")
	groups := func(line string) string { return box.use("streams.StreamsGroupCommand", line) }
	app.whileShared = func() {
		wantText(t, groups("--list --state"), "wordcount Stable")
		wantText(t, groups("--describe --group wordcount --members"), "ACTIVE: 0:[", "STANDBY: 1:[")
		wantText(t, groups("--describe --group wordcount --offsets"), "wordcount lines 3", "wordcount wordcount-words-repartition 3")
	}
	box.gateways = c.wantExactlyOnce(gateways, app)

	c.eventually("the group to empty", func() bool {
		return strings.Contains(box.try("streams.StreamsGroupCommand", "--list --state").Stdout, "Empty")
	})
	wantText(t, groups("--reset-offsets --group wordcount --input-topic lines --to-earliest --execute"), "wordcount lines 3 0")
	wantText(t, groups("--delete --group wordcount --delete-all-internal-topics"), "successful")
	wantSame(t, groups("--list"), "")
	wantSame(t, box.use("TopicCommand", "--list --topic wordcount-.*"), "")
}

// awaitSharingTasks is awaitSharing for a streams group.
func (p *pipeline) awaitSharingTasks(members int) *silttest.Gateway {
	p.t.Helper()
	idle := func(m kmsg.StreamsGroupDescribeResponseGroupMember) bool { return len(m.Assignment.ActiveTasks) == 0 }
	coordinator := -1
	p.eventually("the instances to share the tasks", func() bool {
		coordinator = slices.IndexFunc(p.gateways, func(g *silttest.Gateway) bool {
			resp, err := (&kmsg.StreamsGroupDescribeRequest{Groups: []string{p.app.group}}).RequestWith(p.ctx, p.writer.Broker(int(g.NodeID())))
			must(p.t, err)
			group := resp.Groups[0]
			return group.State == "Stable" && len(group.Members) == members && !slices.ContainsFunc(group.Members, idle)
		})
		return coordinator >= 0
	})
	return p.gateways[coordinator]
}

func testQuorum(t *testing.T, b *toolbox) {
	wantMatch(t, b.use("MetadataQuorumCommand", "describe --status"), `LeaderId: 1 .* MaxFollowerLag: 0 .*"id": 3`)
	wantMatch(t, b.use("MetadataQuorumCommand", "describe --replication"), `Leader 2 .* Follower 3 .* Follower$`)
}
