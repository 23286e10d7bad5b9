package cluster

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *client) coordinator(group string) int32 {
	c.t.Helper()
	resp := ask(c, &kmsg.FindCoordinatorRequest{CoordinatorKey: group})
	wantCode(c.t, resp.ErrorCode, noError)
	return resp.NodeID
}

// ownGroup makes up the id of a group that this gateway coordinates.
func (g gateway) ownGroup(prefix string) (id string) {
	g.t.Helper()
	client, n := g.connect(), 0
	eventually(g.t, "a group id that is routed here", func() bool {
		n++
		id = fmt.Sprint(prefix, "-", n)
		return client.coordinator(id) == g.NodeID()
	})
	return id
}

// commit stores an offset from outside the group.
func (c *client) commit(group string, p partition, offset int64) (code int16) {
	c.t.Helper()
	at := kmsg.NewOffsetCommitRequestTopicPartition()
	at.Partition, at.Offset = p.index, offset
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.Topics = group, []kmsg.OffsetCommitRequestTopic{{Topic: p.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{at}}}
	return ask(c, req).Topics[0].Partitions[0].ErrorCode
}

func offsetFetchRequest(group string, p partition) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: p.topic, Partitions: []int32{p.index}}}}
}

func (c *client) awaitCommitted(group string, p partition) int64 {
	c.t.Helper()
	var resp *kmsg.OffsetFetchResponse
	eventually(c.t, "an offset of "+group, func() bool {
		resp = ask(c, offsetFetchRequest(group, p))
		return resp.ErrorCode == 0
	})
	return resp.Topics[0].Partitions[0].Offset
}

// ownGroups names a group for each protocol.
func (g gateway) ownGroups() map[string]string {
	g.t.Helper()
	return map[string]string{"classic": g.ownGroup("classic"), "consumer": g.ownGroup("consumer")}
}

// wantUndisturbed runs groups through an event, and checks that they neither rebalance nor lose an offset.
func (g gateway) wantUndisturbed(ids map[string]string, event func()) {
	g.t.Helper()
	var groups []*group
	for protocol, id := range ids {
		groups = append(groups, g.startGroup(id, protocol))
	}
	before := map[*group][]string{}
	for _, gr := range groups {
		gr.awaitShares()
		before[gr] = gr.standing()
	}
	for _, gr := range groups {
		gr.advance()
	}

	event()
	for _, gr := range groups {
		gr.wantAllCommitted()
		gr.advance()
		gr.awaitHeartbeats()
		gr.wantAllCommitted()
		want(g.t, "the standing of "+gr.id, gr.standing(), before[gr])
	}
}

func TestKillingTheCoordinatorCausesNoRebalanceAndLosesNoOffset(t *testing.T) {
	coordinator, other := newCluster(t).startPair()
	other.wantUndisturbed(coordinator.ownGroups(), coordinator.Kill)
}

func TestDrainingTheCoordinatorCausesNoRebalanceAndLosesNoOffset(t *testing.T) {
	coordinator, other := newCluster(t).startPair()
	other.wantUndisturbed(coordinator.ownGroups(), func() { must(t, coordinator.Stop()) })
}

func TestANewGatewayTakesGroupsOverWithNoRebalanceAndLosesNoOffset(t *testing.T) {
	c := newCluster(t)
	// Routes follow from node ids. The scout has the id that the new gateway will get,
	// and so shows which groups that one will coordinate.
	first, scout := c.startPair()
	ids := scout.ownGroups()
	must(t, scout.Stop())
	awaitMembers(first)

	first.wantUndisturbed(ids, func() {
		newcomer := c.start("--node-id", fmt.Sprint(scout.NodeID()))
		for _, id := range ids {
			newcomer.connect().awaitCommitted(id, partition{id, 0})
		}
	})
}

func TestTenSecondsWithoutPostgresCauseNoRebalanceAndLoseNoOffset(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			postgres := c.proxyPostgres()
			coordinator, other := c.startPair()
			other.wantUndisturbed(coordinator.ownGroups(), func() {
				client := other.connect()
				fault(postgres)
				throughout(10*time.Second, func() { want(t, "brokers", client.brokers(), addresses(coordinator, other)) })
				postgres.Heal()
			})
		})
	}
}

func TestOnlyItsCoordinatorServesAGroup(t *testing.T) {
	a, b := newCluster(t).startPair()
	id, coordinator, other := a.ownGroup("billing"), a.connect(), b.connect()
	p := coordinator.createTopic("orders", 1)
	eventually(t, "a commit", func() bool { return coordinator.commit(id, p, 7) == 0 })
	want(t, "the coordinator", other.coordinator(id), a.NodeID())

	join := &kmsg.JoinGroupRequest{
		Group: id, SessionTimeoutMillis: 30_000, RebalanceTimeoutMillis: 30_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
	}
	heartbeat := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: id, MemberID: "m", RebalanceTimeoutMillis: 30_000,
		SubscribedTopicNames: []string{p.topic}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	for api, code := range map[string]int16{
		"JoinGroup":              ask(other, join).ErrorCode,
		"SyncGroup":              ask(other, &kmsg.SyncGroupRequest{Group: id, MemberID: "m"}).ErrorCode,
		"Heartbeat":              ask(other, &kmsg.HeartbeatRequest{Group: id, MemberID: "m"}).ErrorCode,
		"LeaveGroup":             ask(other, &kmsg.LeaveGroupRequest{Group: id, MemberID: "m"}).ErrorCode,
		"ConsumerGroupHeartbeat": ask(other, heartbeat).ErrorCode,
		"OffsetCommit":           other.commit(id, p, 8),
		"OffsetFetch":            ask(other, offsetFetchRequest(id, p)).ErrorCode,
		"OffsetDelete":           ask(other, &kmsg.OffsetDeleteRequest{Group: id}).ErrorCode,
		"DescribeGroups":         ask(other, &kmsg.DescribeGroupsRequest{Groups: []string{id}}).Groups[0].ErrorCode,
		"ConsumerGroupDescribe":  ask(other, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{id}}).Groups[0].ErrorCode,
		"DeleteGroups":           ask(other, &kmsg.DeleteGroupsRequest{Groups: []string{id}}).Groups[0].ErrorCode,
	} {
		want(t, "the answer to "+api, kerr.ErrorForCode(code), error(kerr.NotCoordinator))
	}
	want(t, "the committed offset", coordinator.awaitCommitted(id, p), 7)
}

func TestEachGroupIsListedByExactlyOneGateway(t *testing.T) {
	c := newCluster(t)
	first := c.start()
	admin := first.connect()
	p := admin.createTopic("orders", 1)
	var ids []string
	for n := range 30 {
		ids = append(ids, fmt.Sprintf("group-%02d", n))
		eventually(t, "a commit", func() bool { return admin.commit(ids[n], p, 1) == 0 })
	}
	wantListedOnce := func(gateways ...gateway) {
		t.Helper()
		awaitMembers(gateways...)
		var listed []string
		eventually(t, "each gateway to list only the groups that it coordinates", func() bool {
			listed = nil
			for _, g := range gateways {
				client := g.connect()
				own, code := listGroups(client)
				settled := code == 0 && !slices.ContainsFunc(own, func(id string) bool { return client.coordinator(id) != g.NodeID() })
				must(t, client.conn.Close())
				if !settled {
					return false
				}
				listed = append(listed, own...)
			}
			return true
		})
		want(t, "the groups", slices.Sorted(slices.Values(listed)), ids)
	}

	second, third := c.start(), c.start()
	wantListedOnce(first, second, third)
	first.Kill()
	wantListedOnce(second, third)
}

func TestWithoutPostgresAnOffsetIsAnErrorAndNeverMissing(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			postgres := c.proxyPostgres()
			g := c.start()
			admin := g.connect()
			p := admin.createTopic("orders", 1)
			eventually(t, "a commit", func() bool { return admin.commit("billing", p, 7) == 0 })
			retriable := []*kerr.Error{kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress}
			one, all, old := g.connect(), g.connect(), g.connect()

			fault(postgres)
			throughout(leaseTerm+2*time.Second, func() {
				one.send(offsetFetchRequest("billing", p))
				all.send(&kmsg.OffsetFetchRequest{Group: "billing"})
				v1 := offsetFetchRequest("billing", p)
				v1.Version = 1 // This version has error codes only for partitions.
				must(t, old.conn.Send(v1))
				wantCode(t, receive[*kmsg.OffsetFetchResponse](one).ErrorCode, retriable...)
				wantCode(t, receive[*kmsg.OffsetFetchResponse](all).ErrorCode, retriable...)
				wantCode(t, receive[*kmsg.OffsetFetchResponse](old).Topics[0].Partitions[0].ErrorCode, retriable...)
			})

			postgres.Heal()
			want(t, "the committed offset", one.awaitCommitted("billing", p), 7)
		})
	}
}
