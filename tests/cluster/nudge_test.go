package cluster

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// moveAway starts a second gateway, and waits until the first has begun to nudge clients. It returns the partitions that moved.
func (c *cluster) moveAway(from gateway, topic string) (moved []partition, to gateway) {
	c.t.Helper()
	scout := from.connect()
	scout.brokers() // The gateway has accepted the connection.
	to = c.start()
	for index, leader := range to.connect().leaders(topic) {
		if leader == to.NodeID() {
			moved = append(moved, partition{topic, int32(index)})
		}
	}
	eventually(c.t, "a nudge", func() bool {
		_, code := scout.fetch(moved[0], 0)
		return code == kerr.NotLeaderForPartition.Code
	})
	return moved, to
}

// pipeline sends the batches in one write, and returns the codes of their answers.
func (c *client) pipeline(p partition, batches ...wire.Batch) (codes []int16) {
	c.t.Helper()
	var requests []kmsg.Request
	for _, b := range batches {
		requests = append(requests, versioned(produceRequest(p, b)))
	}
	must(c.t, c.conn.Send(requests...))
	for range batches {
		codes = append(codes, c.produced().ErrorCode)
	}
	return codes
}

// produceToAll sends the batch to each of a topic's partitions in one request, and returns the codes of their answers.
func (c *client) produceToAll(b wire.Batch, partitions ...partition) (codes []int16) {
	c.t.Helper()
	req := produceRequest(partitions[0], b)
	for _, p := range partitions[1:] {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, produceRequest(p, b).Topics[0].Partitions...)
	}
	for _, answer := range ask(c, req).Topics[0].Partitions {
		codes = append(codes, answer.ErrorCode)
	}
	return codes
}

func TestANudgeNeverRepeatsReordersOrDrops(t *testing.T) {
	c := newCluster(t)
	old := c.start()
	sequenced, stubborn, mixed, plain := old.connect(), old.connect(), old.connect(), old.connect()
	kafkaJS, unacknowledged := old.connect(), old.connect()
	old.connect().createTopic("orders", 64)
	moved, heir := c.moveAway(old, "orders")
	stayed := partition{"orders", int32(slices.Index(heir.connect().leaders("orders"), old.NodeID()))}
	nudged := kerr.NotLeaderForPartition.Code

	t.Log("Batches with sequence numbers are refused from the first on, and can go to the new gateway.")
	p, batch := moved[0], sequenced.newProducer()
	want(t, "the answers", sequenced.pipeline(p, batch(0), batch(1), batch(2)), slices.Repeat([]int16{nudged}, 3))
	want(t, "the new gateway's answers", heir.connect().pipeline(p, batch(0), batch(1), batch(2)), []int16{0, 0, 0})
	heir.connect().wantLog(p, "0", "1", "2")

	t.Log("A producer that comes back all the same is served from then on.")
	p = moved[1]
	wantCode(t, stubborn.produce(p, batch(0)).ErrorCode, kerr.NotLeaderForPartition)
	want(t, "the answers", stubborn.pipeline(p, batch(0), batch(1)), []int16{0, 0})

	t.Log("A request is refused whole, and the partition that stayed is served again from its refused batch on.")
	want(t, "the answers", mixed.produceToAll(batch(0), stayed, moved[2]), []int16{nudged, nudged})
	want(t, "the answers", mixed.pipeline(stayed, batch(1), batch(0), batch(1)), []int16{nudged, 0, 0})
	heir.connect().wantLog(stayed, "0", "1")

	t.Log("A producer without sequence numbers is not nudged.")
	want(t, "the answers", plain.produceToAll(batchOf("first"), stayed, moved[3]), []int16{0, 0})

	t.Log("Nor is KafkaJS, whose leader does not follow the shards.")
	req := produceRequest(moved[4], batch(0))
	req.Version = 7
	must(t, kafkaJS.conn.Send(req))
	wantCode(t, kafkaJS.produced().ErrorCode, noError)

	t.Log("Nor is one that hears no answers.")
	req = produceRequest(moved[5], batch(0))
	req.Acks = 0
	unacknowledged.send(req)
	unacknowledged.wantStored(stayed, batchOf("after it"), 3)
	heir.connect().wantLog(moved[5], "0")

	t.Log("A new connection is served, since its client may have no other way in.")
	newcomer := old.connect()
	newcomer.wantStored(moved[6], batch(0), 0)
	newcomer.wantLog(moved[6], "0")
}

func TestKafkaJSIsToldOfOneLeaderForAllPartitions(t *testing.T) {
	a, b := newCluster(t).startPair()
	topic := a.connect().createTopic("orders", 64).topic
	leaders := map[int32]bool{}
	for _, c := range []*client{a.connect(), b.connect()} {
		must(t, c.conn.Send(&kmsg.MetadataRequest{Version: 6, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}))
		for _, p := range receive[*kmsg.MetadataResponse](c).Topics[0].Partitions {
			leaders[p.Leader] = true
		}
	}
	want(t, "the number of leaders", len(leaders), 1)
}
