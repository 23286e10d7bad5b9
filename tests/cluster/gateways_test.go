package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/testkit/wire"
)

// rounds is how often a test repeats a change, because a gateway could learn of any one change by luck, from its background poll.
const rounds = 10

func TestGatewaysStartedAtOnceOnAFreshDatabaseAllJoin(t *testing.T) {
	c := newCluster(t)
	gateways := make([]gateway, 4)
	var starts errgroup.Group
	for i := range gateways {
		starts.Go(func() (err error) {
			gateways[i], err = c.tryStart()
			return err
		})
	}
	must(t, starts.Wait())

	want(t, "node ids", slices.Sorted(maps.Keys(addresses(gateways...))), []int32{1, 2, 3, 4})
	awaitMembers(gateways...)
}

func TestAllGatewaysGiveTheSameRoutesAndEachLeadsItsShare(t *testing.T) {
	c := newCluster(t)
	gateways := []gateway{c.start(), c.start(), c.start()}
	awaitMembers(gateways...)
	gateways[0].connect().createTopic("orders", 64)

	leaders := gateways[0].connect().leaders("orders")
	led := map[int32]int{}
	for _, id := range leaders {
		led[id]++
	}
	for _, g := range gateways {
		want(t, "leaders", g.connect().leaders("orders"), leaders)
		if n := led[g.NodeID()]; n < 16 {
			t.Errorf("gateway %d leads %d of 64 partitions", g.NodeID(), n)
		}
	}
}

func TestAnyGatewayServesAnyPartition(t *testing.T) {
	a, b := newCluster(t).startPair()
	a.connect().createTopic("orders", 8)
	for index := range int32(8) {
		p := partition{"orders", index}
		a.connect().wantStored(p, batchOf("through a"), 0)
		b.connect().wantStored(p, batchOf("through b"), 1)
		a.connect().wantLog(p, "through a", "through b")
		b.connect().wantLog(p, "through a", "through b")
	}
}

func TestAWaitingFetchWakesOnAnotherGatewaysCommit(t *testing.T) {
	a, b := newCluster(t).startPair()
	producer, consumer := a.connect(), b.connect()
	p := producer.createTopic("orders", 1)
	for offset := range rounds {
		consumer.send(fetchRequest(p, offset, 2*waitTimeout))
		producer.wantStored(p, batchOf("news"), offset)
		values, _ := consumer.fetched(offset)
		want(t, "what woke the fetch", values, []string{"news"})
	}
}

func TestAnAcknowledgedRecordIsKnownToAnotherGatewayAtOnce(t *testing.T) {
	a, b := newCluster(t).startPair()
	producer, consumer := a.connect(), b.connect()
	p := producer.createTopic("orders", 1)
	for offset := 0; offset < 3*rounds; offset += 3 {
		producer.wantStored(p, batchOf("listed"), offset)
		want(t, "the latest offset", consumer.head(p), offset+1)

		producer.wantStored(p, batchOf("passed over"), offset+1)
		_, code := consumer.fetch(p, offset+2)
		wantCode(t, code, noError)

		producer.wantStored(p, batchOf("fetched"), offset+2)
		values, _ := consumer.fetch(p, offset+2)
		want(t, "the newest records", values, []string{"fetched"})
	}
}

// A look sends one kind of request about a partition, and returns the error code.
type look func(*client, partition) int16

var looks = map[string]look{
	"Metadata": func(c *client, p partition) int16 {
		topic := c.describe(p.topic)
		if topic.ErrorCode == 0 && int(p.index) >= len(topic.Partitions) {
			return kerr.UnknownTopicOrPartition.Code
		}
		return topic.ErrorCode
	},
	"Produce":     func(c *client, p partition) int16 { return c.produce(p, batchOf("v")).ErrorCode },
	"ListOffsets": func(c *client, p partition) int16 { return c.listOffset(p, latest).ErrorCode },
	"Fetch": func(c *client, p partition) int16 {
		_, code := c.fetch(p, 0)
		return code
	},
}

func TestATopicIsCreatedGrownAndDeletedForAnotherGatewaysNextRequest(t *testing.T) {
	a, b := newCluster(t).startPair()
	admin, other := a.connect(), b.connect()
	for api, look := range looks {
		t.Log(api)
		for round := range rounds {
			p := partition{fmt.Sprint(api, round), 0}
			wantCode(t, look(other, p), kerr.UnknownTopicOrPartition)
			admin.createTopic(p.topic, 1)
			wantCode(t, look(other, p), noError)
			admin.growToTwoPartitions(p.topic)
			wantCode(t, look(other, partition{p.topic, 1}), noError)
			admin.deleteTopic(p.topic)
			wantCode(t, look(other, p), kerr.UnknownTopicOrPartition)
		}
	}
}

func TestARecreatedTopicIsNewForAnotherGatewaysNextRequest(t *testing.T) {
	a, b := newCluster(t).startPair()
	admin := a.connect()
	p := admin.createTopic("orders", 1)
	recreate := func(value string) {
		b.connect().readAll(p) // Now b knows the old topic, and will have to forget it.
		admin.deleteTopic(p.topic)
		admin.createTopic(p.topic, 1)
		admin.wantStored(p, batchOf(value), 0)
	}
	for range rounds {
		recreate("described")
		id := b.connect().describe(p.topic).TopicID
		want(t, "the topic's id", id, admin.describe(p.topic).TopicID)

		recreate("fetched")
		values, _ := b.connect().fetch(p, 0)
		want(t, "the records", values, []string{"fetched"})

		recreate("followed")
		b.connect().wantStored(p, batchOf("follower"), 1)

		recreate("listed")
		want(t, "the latest offset", b.connect().head(p), 1)
	}
}

func TestATopicsConfigHoldsForAnotherGatewaysNextConnection(t *testing.T) {
	a, b := newCluster(t).startPair()
	admin := a.connect()
	p := admin.createTopic("orders", 1)
	large := batchOf(strings.Repeat("x", 2000))
	for offset := range rounds {
		admin.configureTopic(p.topic, "max.message.bytes", "1000")
		wantCode(t, b.connect().produce(p, large).ErrorCode, kerr.MessageTooLarge)
		admin.configureTopic(p.topic, "max.message.bytes", "3000")
		b.connect().wantStored(p, large, offset)
	}
}

func TestProducersRacingThroughTwoGatewaysShareOneGaplessLog(t *testing.T) {
	c := newCluster(t)
	a, b := c.startPair()
	p := a.connect().createTopic("orders", 1)
	producers := []*client{a.connect(), b.connect(), a.connect(), b.connect()}

	var log []string
	race := func() {
		for range 50 {
			head := len(log)
			log = append(log, make([]string, len(producers))...)
			for i, producer := range producers {
				producer.send(produceRequest(p, batchOf(fmt.Sprint(head+i))))
			}
			for i, producer := range producers {
				answer := producer.produced()
				wantCode(t, answer.ErrorCode, noError)
				if offset := int(answer.BaseOffset); offset < head || offset >= len(log) {
					t.Fatalf("got offset %d, want one in [%d, %d)", offset, head, len(log))
				}
				log[answer.BaseOffset] = fmt.Sprint(head + i)
			}
		}
	}
	wantEverywhere := func() {
		for _, g := range []gateway{a, b, c.start()} {
			g.connect().wantLog(p, log...)
		}
	}

	race()
	wantEverywhere()
	c.awaitFold(len(log))
	race() // Now the log is part folded and part journal.
	wantEverywhere()
}

func TestATimeIsFoundBeforeAndAfterAFold(t *testing.T) {
	c := newCluster(t)
	a, b := c.startPair()
	p := a.connect().createTopic("orders", 1)
	at := func(first, second int64) wire.Batch {
		return wire.NewBatch(wire.Zstd, wire.Record{Timestamp: someTime + first}, wire.Record{Timestamp: someTime + second})
	}
	wantOffsets := func(g gateway, byTime map[int64]int64) {
		t.Helper()
		for after, offset := range byTime {
			answer := g.connect().listOffset(p, someTime+after)
			wantCode(t, answer.ErrorCode, noError)
			want(t, fmt.Sprint("the offset for time ", after), answer.Offset, offset)
		}
	}
	a.connect().wantStored(p, at(10, 20), 0)
	b.connect().wantStored(p, at(50, 30), 2)
	a.connect().wantStored(p, at(40, 60), 4)
	wantOffsets(b, map[int64]int64{0: 0, 15: 1, 25: 2, 50: 2, 55: 5, 61: -1})

	c.awaitFold(6)
	b.connect().wantStored(p, at(5, 70), 6)
	for _, g := range []gateway{a, b, c.start()} {
		wantOffsets(g, map[int64]int64{0: 0, 15: 1, 25: 2, 50: 2, 55: 5, 61: 7, 71: -1})
	}
}
