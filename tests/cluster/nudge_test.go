package cluster

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// moveAway starts a second gateway, and returns the partitions that it took once the first has begun to nudge.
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

func TestANudgeNeverReordersOrDrops(t *testing.T) {
	c := newCluster(t)
	old := c.start()
	sequenced, serial, stubborn, pipelining, bursting, unacknowledged := old.connect(), old.connect(), old.connect(), old.connect(), old.connect(), old.connect()
	old.connect().createTopic("orders", 64)
	pipelining.pipeline(old.connect().createTopic("other", 1), batchOf("a"), batchOf("b"))
	moved, heir := c.moveAway(old, "orders")
	nudged := kerr.NotLeaderForPartition.Code

	t.Log("Batches with sequence numbers are refused from the first on, and can go to the new gateway.")
	p, batch := moved[0], sequenced.newProducer()
	want(t, "the answers", sequenced.pipeline(p, batch(0), batch(1), batch(2)), slices.Repeat([]int16{nudged}, 3))
	want(t, "the new gateway's answers", heir.connect().pipeline(p, batch(0), batch(1), batch(2)), []int16{0, 0, 0})
	heir.connect().wantLog(p, "0", "1", "2")

	t.Log("A producer without them is nudged if it waits for each answer, and no later batch overtakes the refused one.")
	p = moved[1]
	wantCode(t, serial.produce(p, batchOf("first")).ErrorCode, kerr.NotLeaderForPartition)
	wantCode(t, serial.produce(p, batchOf("second")).ErrorCode, kerr.NotLeaderForPartition)
	heir.connect().wantLog(p)

	t.Log("One that comes back all the same is served from then on.")
	p = moved[2]
	wantCode(t, stubborn.produce(p, batchOf("first")).ErrorCode, kerr.NotLeaderForPartition)
	stubborn.wantStored(p, batchOf("first"), 0)
	stubborn.wantStored(p, batchOf("second"), 1)

	t.Log("One that has ever had two in flight, or has now, is not nudged.")
	pipelining.wantStored(moved[3], batchOf("first"), 0)
	want(t, "the answers", bursting.pipeline(moved[4], batchOf("first"), batchOf("second")), []int16{0, 0})

	t.Log("Nor is one that hears no answers.")
	p = moved[5]
	req := produceRequest(p, batchOf("first"))
	req.Acks = 0
	unacknowledged.send(req)
	// No request follows it, because that would spare it as one of two in flight.
	reader := heir.connect()
	eventually(t, "the record", func() bool { return reader.head(p) == 1 })

	t.Log("A new connection is served, since its client may have no other way in.")
	newcomer := old.connect()
	newcomer.wantStored(moved[6], batchOf("first"), 0)
	newcomer.wantLog(moved[6], "first")
}
