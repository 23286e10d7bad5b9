package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// gapTimeout is how long a gateway waits for a producer's missing batch.
const gapTimeout = 30 * time.Second

// newProducer returns a function that makes an idempotent producer's batch for a
// sequence number. The batch is one record that holds the number.
func (c *client) newProducer() func(sequence int) wire.Batch {
	c.t.Helper()
	resp := ask(c, kmsg.NewPtrInitProducerIDRequest())
	wantCode(c.t, resp.ErrorCode, noError)
	return func(sequence int) wire.Batch {
		return batchOf(fmt.Sprint(sequence)).From(resp.ProducerID, resp.ProducerEpoch, int32(sequence))
	}
}

// produceUntilDecided resends a batch for as long as it is refused for being early.
func (c *client) produceUntilDecided(p partition, b wire.Batch) (answer kmsg.ProduceResponseTopicPartition, took time.Duration) {
	c.t.Helper()
	began := time.Now()
	eventually(c.t, "a verdict on an early batch", func() bool {
		answer = c.produce(p, b)
		return answer.ErrorCode != kerr.NotEnoughReplicas.Code
	})
	return answer, time.Since(began)
}

func TestALastingGapIsRefusedRetriablyAndThenForGood(t *testing.T) {
	a, b := newCluster(t).startPair()
	p, batch := a.connect().createTopic("orders", 1), a.connect().newProducer()
	a.connect().wantStored(p, batch(0), 0)

	answer, took := b.connect().produceUntilDecided(p, batch(2))
	wantCode(t, answer.ErrorCode, kerr.OutOfOrderSequenceNumber)
	if took < gapTimeout {
		t.Errorf("the gateway gave up on the missing batch after only %v", took)
	}
	b.connect().wantStored(p, batch(1), 1)
	a.connect().wantLog(p, "0", "1")
}

func TestAProducerGoesOnMidSequenceInARecreatedTopic(t *testing.T) {
	a, b := newCluster(t).startPair()
	admin := a.connect()
	p, batch := admin.createTopic("orders", 1), admin.newProducer()
	producer := b.connect()
	producer.wantStored(p, batch(0), 0)
	admin.deleteTopic(p.topic)
	admin.createTopic(p.topic, 1)

	answer, _ := b.connect().produceUntilDecided(p, batch(1))
	wantCode(t, answer.ErrorCode, noError)
	producer.wantStored(p, batch(2), 1)
	admin.wantLog(p, "1", "2")
}

func TestAProducerThatMayBeNewWaitsLongerOnceAGatewayHasLeft(t *testing.T) {
	const tries = 4 // In a cluster whose gateways stay, the third is stored.
	a, b := newCluster(t).startPair()
	producer := a.connect()
	p, batch := producer.createTopic("orders", 1), producer.newProducer()
	producer.deleteTopic(producer.createTopic("other", 1).topic) // Any producer may now have been forgotten.
	must(t, b.Stop())
	awaitMembers(a)

	for range tries {
		wantCode(t, producer.produce(p, batch(1)).ErrorCode, kerr.NotEnoughReplicas)
	}
	producer.wantStored(p, batch(0), 0)
}

func TestAResendGetsItsOriginalOffsetFromAnyGatewayEvenAfterACrash(t *testing.T) {
	c := newCluster(t)
	a, b := c.startPair()
	p, batch := a.connect().createTopic("orders", 1), a.connect().newProducer()
	a.connect().wantStored(p, batchOf("another's"), 0)
	for sequence := range 7 {
		a.connect().wantStored(p, batch(sequence), sequence+1)
	}
	resendLastFive := func(g gateway) {
		t.Helper()
		for sequence := 2; sequence < 7; sequence++ {
			g.connect().wantStored(p, batch(sequence), sequence+1)
		}
	}
	resendLastFive(b)

	a.Kill()
	b.Kill()
	resendLastFive(c.start())

	c.awaitFold(8)
	fresh := c.start()
	resendLastFive(fresh)
	fresh.connect().wantStored(p, batch(7), 8)
	fresh.connect().wantLog(p, "another's", "0", "1", "2", "3", "4", "5", "6", "7")
}

func TestABatchSentThroughTwoGatewaysAtOnceIsStoredOnce(t *testing.T) {
	a, b := newCluster(t).startPair()
	p, batch := a.connect().createTopic("orders", 1), a.connect().newProducer()
	connections := []*client{a.connect(), b.connect()}
	for sequence := range rounds {
		for _, c := range connections {
			c.send(produceRequest(p, batch(sequence)))
		}
		for _, c := range connections {
			want(t, "the batch's offset", c.produced().BaseOffset, int64(sequence))
		}
	}
	want(t, "the latest offset", a.connect().head(p), rounds)
}

func TestAnEarlyBatchIsStoredOnceItsPredecessorCommitsElsewhere(t *testing.T) {
	c := newCluster(t)
	a, b := c.start(), c.start("--flush-interval", "2s") // With that interval, b keeps an early batch waiting for 8 s.
	p, batch := a.connect().createTopic("orders", 1), a.connect().newProducer()

	early := b.connect()
	early.send(produceRequest(p, batch(1)))
	eventually(t, "the early batch's first try", func() bool { return b.metric("silt_commit_seconds_count") > 0 })
	a.connect().wantStored(p, batch(0), 0)

	wantCode(t, early.produced().ErrorCode, noError)
	a.connect().wantLog(p, "0", "1")
}
