package cluster

import (
	byteorder "encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// With these flags, arriving produces, other requests and slow responses have 1 MiB each.
var littleMemory = []string{"--max-buffered-bytes", "6MiB"}

func (g gateway) held() int { return g.metric("silt_connection_bytes") }

func (g gateway) awaitHeld(least int) {
	g.t.Helper()
	eventually(g.t, fmt.Sprint(least, " bytes to be held"), func() bool { return g.held() >= least })
}

func (g gateway) awaitNothingHeld() {
	g.t.Helper()
	eventually(g.t, "all memory to be given back", func() bool { return g.held() == 0 })
}

// crowd opens connections and has each do the same.
func (g gateway) crowd(connections int, do func(*client)) (leave func()) {
	g.t.Helper()
	var all []*client
	for range connections {
		c := g.connect()
		do(c)
		all = append(all, c)
	}
	return func() {
		for _, c := range all {
			must(g.t, c.conn.Close())
		}
	}
}

func TestMemoryFollowsWhatArrivesAndNotWhatIsAnnounced(t *testing.T) {
	const connections, sent = 20, 10_000
	g := newCluster(t).start("--slow-timeout", "10m")
	start := func(key kmsg.Key, announced uint32, sent int) func(*client) {
		head := byteorder.BigEndian.AppendUint16(byteorder.BigEndian.AppendUint32(nil, announced), uint16(key))
		return func(c *client) { must(t, c.conn.Write(append(head, make([]byte, sent)...))) }
	}
	g.crowd(connections, start(kmsg.Produce, 100<<20, 100))
	eventually(t, "the connections", func() bool { return g.metric("silt_connections") == connections })
	throughout(300*time.Millisecond, func() { want(t, "bytes held", g.held(), 0) })

	producers, fetchers := g.crowd(connections, start(kmsg.Produce, 100<<20, sent)), g.crowd(connections, start(kmsg.Fetch, 8<<20, sent))
	g.awaitHeld(2 * connections * sent)
	throughout(300*time.Millisecond, func() { want(t, "at most four times what arrived is held", g.held() <= 4*2*connections*sent, true) })
	producers()
	fetchers()
	g.awaitNothingHeld()
}

func TestStalledFramesAreEvictedWhenOthersNeedRoom(t *testing.T) {
	const size = 450_000 // Two fit in the memory for large produces, and a third may grow outside it.
	g := newCluster(t).start(append(littleMemory, "--slow-timeout", "10m")...)
	c := g.connect()
	p := c.createTopic("crowded", 1)
	frame := frameOf(produceRequest(p, batchOfSize(size)))
	leave := g.crowd(3, func(c *client) { must(t, c.conn.Write(frame[:size])) })
	g.awaitHeld(3 * size)

	c.wantStored(p, batchOfSize(size), 0)
	want(t, "connections evicted", g.metric(droppedFor("slow")) < 3, true)
	leave()
	g.awaitNothingHeld()
}

func TestProducesLargerThanAllTheMemoryAreStoredInTurn(t *testing.T) {
	const producers, size = 4, 900_000
	g := newCluster(t).start("--max-buffered-bytes", "1MiB")
	p := g.connect().createTopic("large", 1)
	frame, failures := frameOf(produceRequest(p, batchOfSize(size))), make(chan error)
	g.crowd(producers, func(c *client) {
		go func() {
			err := c.conn.Write(frame)
			if err == nil {
				_, err = c.conn.ReadFrame()
			}
			failures <- err
		}()
	})
	for range producers {
		must(t, <-failures)
	}
	want(t, "records stored", g.connect().head(p), producers)
	g.awaitNothingHeld()
}

// wideFetch returns a fetch that waits on many partitions. Its frame is large enough to count against the memory limit.
func wideFetch(topic string, partitions int32, wait time.Duration) *kmsg.FetchRequest {
	req := fetchRequest(partition{topic, 0}, 0, wait)
	for i := range partitions - 1 {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, fetchRequest(partition{topic, i + 1}, 0, wait).Topics[0].Partitions...)
	}
	return req
}

func TestWaitingRequestsCountByTheirItemsAndGiveWay(t *testing.T) {
	const partitions = 1000
	g := newCluster(t).start(littleMemory...)
	c := g.connect()
	c.createTopic("wide", partitions)
	leave := g.crowd(4, func(c *client) { c.send(wideFetch("wide", partitions, 5*time.Minute)) })
	g.awaitHeld(4 * partitions * 256)

	wantCode(t, ask(c, wideFetch("wide", partitions, 0)).Topics[0].Partitions[partitions-1].ErrorCode, noError)
	g.awaitDropped("slow")
	leave()
	g.awaitNothingHeld()
}

func TestMembersWithMuchMetadataFitWhileTheyWaitForTheirGroup(t *testing.T) {
	const members, metadata = 8, 100_000
	g := newCluster(t).start(append(littleMemory, "--group-initial-delay", "4s")...)
	var all []*client
	g.crowd(members, func(c *client) {
		all = append(all, c)
		must(t, c.conn.Send(&kmsg.JoinGroupRequest{
			Version: 3, Group: "heavy", SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000, ProtocolType: "test",
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any", Metadata: make([]byte, metadata)}},
		}))
	})
	for _, c := range all {
		wantCode(t, receive[*kmsg.JoinGroupResponse](c).ErrorCode, noError, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress)
	}
	g.awaitNothingHeld()
}

func TestMalformedAndRefusedRequestsGiveTheirMemoryBack(t *testing.T) {
	g := newCluster(t).start()
	wide := produceRequest(partition{"absent", 0}, batchOfSize(10_000))
	for i := range int32(1000) {
		wide.Topics[0].Partitions = append(wide.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: i + 1})
	}
	for _, req := range []kmsg.Request{wide, wideFetch("absent", 1000, 0)} {
		c, frame := g.connect(), frameOf(req)
		must(t, c.conn.Write(frame))
		_, err := c.conn.ReadFrame()
		must(t, err)
		byteorder.BigEndian.PutUint32(frame, uint32(len(frame)-4-100))
		must(t, c.conn.Write(frame[:len(frame)-100]))
		c.wantClosed()
		g.awaitNothingHeld()
	}
}

// largeLog returns a fetch whose answer is more than the sockets hold, and how many records that has.
func largeLog(c *client) (_ *kmsg.FetchRequest, records int) {
	c.t.Helper()
	p := c.createTopic("large", 1)
	for ; records < 16; records++ {
		c.wantStored(p, batchOfSize(1_000_000), records)
	}
	req := fetchRequest(p, 0, 0)
	req.Topics[0].Partitions[0].PartitionMaxBytes = 16 << 20
	return req, records
}

func TestUnreadResponsesWaitUntilOthersNeedRoom(t *testing.T) {
	g := newCluster(t).start(littleMemory...)
	c := g.connect()
	req, records := largeLog(c)
	readAll := func() {
		values, code := c.fetched(0)
		wantCode(t, code, noError)
		want(t, "records", len(values), records)
	}
	g.awaitNothingHeld()
	c.send(req)
	g.awaitHeld(1 << 20)
	throughout(3*time.Second, func() { want(t, "the response is kept", g.held() > 0, true) })
	readAll()
	g.awaitNothingHeld()

	const deaf = 6
	leave := g.crowd(deaf, func(c *client) { c.send(req) })
	eventually(t, "all but one to be closed", func() bool {
		want(t, "at most one response is beyond the limit", g.held() <= 17<<20, true)
		return g.metric("silt_connections") <= 2 && g.held() > 0
	})
	want(t, "slow connections", g.metric(droppedFor("slow")), deaf-1)

	// The last slow connection has stalled by now, so it is closed to make room for a client that is merely late.
	throughout(3*time.Second, func() {})
	c = g.connect() // Reading has grown the first one's receive buffer, perhaps enough for the whole response.
	c.send(req)
	eventually(t, "the last to be evicted", func() bool { return g.metric(droppedFor("slow")) == deaf })
	readAll()
	leave()
	g.awaitNothingHeld()
}
