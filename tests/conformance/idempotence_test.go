package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type producer struct {
	id    int64
	epoch int16
}

func (c *client) newProducer() producer {
	c.t.Helper()
	var resp *kmsg.InitProducerIDResponse
	eventually(c.t, "a producer id", func() bool {
		resp = ask(c, kmsg.NewPtrInitProducerIDRequest())
		return resp.ErrorCode != kerr.CoordinatorLoadInProgress.Code // A new Kafka broker has no ids yet.
	})
	wantCode(c.t, resp.ErrorCode, noError)
	return producer{resp.ProducerID, resp.ProducerEpoch}
}

func (p producer) atEpoch(epoch int16) producer { return producer{p.id, epoch} }

func (p producer) batch(sequence int32, values ...string) []byte {
	return batchOf(values...).From(p.id, p.epoch, sequence).Bytes()
}

// earlyBatchError returns the error expected for a batch whose predecessor the broker has not seen.
func earlyBatchError() *kerr.Error {
	return pick(earlyBatches, kerr.OutOfOrderSequenceNumber, kerr.NotEnoughReplicas)
}

func TestInitProducerIDGivesANewIDAtEpochZero(t *testing.T) {
	seen := map[int64]bool{}
	forEachVersion(t, kmsg.InitProducerID, func(t *testing.T, c *client, _ int16) {
		p := c.newProducer()
		want(t, "the id is new and not negative", p.id >= 0 && !seen[p.id], true)
		want(t, "epoch", p.epoch, 0)
		seen[p.id] = true
	})
}

func TestInitProducerIDWithoutATransactionalIDNeverResumes(t *testing.T) {
	c := connect(t)
	old := c.newProducer()
	resp := ask(c, &kmsg.InitProducerIDRequest{ProducerID: old.id, ProducerEpoch: old.epoch, TransactionTimeoutMillis: -1})
	wantCode(t, resp.ErrorCode, noError)
	want(t, "the id is new", resp.ProducerID != old.id, true)
	want(t, "epoch", resp.ProducerEpoch, 0)
}

func TestInitProducerIDRefusesContradictions(t *testing.T) {
	for name, req := range map[string]*kmsg.InitProducerIDRequest{
		"an id without an epoch":    {ProducerID: 5, ProducerEpoch: -1},
		"an epoch without an id":    {ProducerID: -1, ProducerEpoch: 5},
		"an empty transactional id": {ProducerID: -1, ProducerEpoch: -1, TransactionalID: new(""), TransactionTimeoutMillis: 1000},
	} {
		t.Run(name, func(t *testing.T) {
			resp := ask(connect(t), req)
			wantCode(t, resp.ErrorCode, kerr.InvalidRequest)
			want(t, "producer", producer{resp.ProducerID, resp.ProducerEpoch}, producer{-1, -1})
		})
	}
}

func TestResendOfTheLastFiveBatchesGetsTheOriginalOffset(t *testing.T) {
	c := connect(t)
	p, producer := c.newPartition(), c.newProducer()
	batch := func(n int32) []byte { return producer.batch(2*n, "a", "b") }
	c.write(p, batchOf("so that offsets differ from sequences"))
	for n := range int32(6) {
		wantStoredAt(t, c.produce(p, batch(n)), 1+2*int64(n))
	}

	retrier := connect(t)
	for n := int32(1); n < 6; n++ {
		wantStoredAt(t, retrier.produce(p, batch(n)), 1+2*int64(n))
	}
	wantRefused(t, retrier.produce(p, batch(0)), kerr.OutOfOrderSequenceNumber)
	retrier.nameItself("kgo")
	wantRefused(t, retrier.produce(p, batch(0)), kerr.OutOfOrderSequenceNumber)
	retrier.nameItself(javaClient)
	wantRefused(t, retrier.pin(kmsg.Produce, 8).produce(p, batch(0)), kerr.OutOfOrderSequenceNumber)
	wantRefused(t, retrier.pin(kmsg.Produce, 9).produce(p, batch(0)), pick(oldResends, kerr.OutOfOrderSequenceNumber, kerr.DuplicateSequenceNumber))
	wantStoredAt(t, retrier.produce(p, batch(6)), 13)
}

const javaClient = "apache-kafka-java"

func (c *client) nameItself(software string) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = software, "4.4.0"
	wantCode(c.t, ask(c, req).ErrorCode, noError)
}

func TestResendInFlightWithItsOriginalIsStoredOnce(t *testing.T) {
	c := connect(t)
	p, producer := c.newPartition(), c.newProducer()
	sequences := []int32{0, 1, 0, 1, 2}
	for _, sequence := range sequences {
		c.send(produceRequest(p, producer.batch(sequence, fmt.Sprint(sequence))))
	}
	for _, sequence := range sequences {
		wantStoredAt(t, c.produced(), int64(sequence))
	}
	c.wantValues(p, "0", "1", "2")
}

func TestResendIsKnownByItsSequencesAlone(t *testing.T) {
	c := connect(t)
	p, producer := c.newPartition(), c.newProducer()
	wantStoredAt(t, c.produce(p, producer.batch(0, "a", "b")), 0)
	wantStoredAt(t, c.produce(p, producer.batch(0, "other", "values")), 0)
	wantRefused(t, c.produce(p, producer.batch(0, "a")), kerr.OutOfOrderSequenceNumber)
	wantRefused(t, c.produce(p, producer.batch(1, "b", "c")), kerr.OutOfOrderSequenceNumber)
	c.wantValues(p, "a", "b")
}

func TestSequencesAreKeptPerProducerAndPartition(t *testing.T) {
	c := connect(t)
	topic := c.newTopic(2)
	for offset, producer := range []producer{c.newProducer(), c.newProducer()} {
		wantStoredAt(t, c.produce(topic.partition(0), producer.batch(0, "a")), int64(offset))
		wantStoredAt(t, c.produce(topic.partition(1), producer.batch(0, "a")), int64(offset))
	}
}

func TestBatchAfterAGapIsRefusedUntilTheGapIsFilled(t *testing.T) {
	c := connect(t)
	p, producer := c.newPartition(), c.newProducer()
	wantStoredAt(t, c.produce(p, producer.batch(0, "a")), 0)
	wantRefused(t, c.produce(p, producer.batch(2, "c")), earlyBatchError())
	wantStoredAt(t, c.produce(p, producer.batch(1, "b")), 1)
	wantStoredAt(t, c.produce(p, producer.batch(2, "c")), 2)
	c.wantValues(p, "a", "b", "c")
}

func TestUnknownProducerThatStartsPastZero(t *testing.T) {
	c := connect(t)
	result := c.produce(c.newPartition(), c.newProducer().batch(7, "a"))
	wantCode(t, result.ErrorCode, pick(earlyBatches, noError, kerr.NotEnoughReplicas))
}

func TestProducerGoesOnMidSequenceInARecreatedTopic(t *testing.T) {
	t.Parallel()
	const tries = 4 // Silt takes a second over each refusal.
	c := connect(t)
	old, producer := c.newPartition(), c.newProducer()
	wantStoredAt(t, c.produce(old, producer.batch(0, "a")), 0)
	wantCode(t, c.deleteTopic(old.name).ErrorCode, noError)
	p := c.newTopicNamed(old.name, 1).partition(0)

	result := c.produce(p, producer.batch(1, "b"))
	wantCode(t, result.ErrorCode, pick(earlyBatches, noError, kerr.NotEnoughReplicas))
	for range tries - 1 {
		result = c.produce(p, producer.batch(1, "b"))
	}
	wantStoredAt(t, result, 0)
	wantStoredAt(t, c.produce(p, producer.batch(2, "c")), 1)
	c.wantValues(p, "b", "c")
}

func TestProducerMayRaiseItsOwnEpochFromSequenceZero(t *testing.T) {
	c := connect(t)
	p, old := c.newPartition(), c.newProducer()
	raised := old.atEpoch(5)
	wantStoredAt(t, c.produce(p, old.batch(0, "a")), 0)
	wantRefused(t, c.produce(p, raised.batch(1, "early")), earlyBatchError())
	wantStoredAt(t, c.produce(p, old.batch(1, "b")), 1)
	wantStoredAt(t, c.produce(p, raised.batch(0, "c")), 2)

	wantRefused(t, c.produce(p, old.batch(2, "late")), kerr.InvalidProducerEpoch)
	wantRefused(t, c.produce(p, old.batch(1, "b")), kerr.InvalidProducerEpoch)
	wantRefused(t, c.produce(p, old.atEpoch(4).batch(0, "late")), kerr.InvalidProducerEpoch)
	c.wantValues(p, "a", "b", "c")
}

func TestBatchBehindARefusedOneOfItsProducerIsNotStored(t *testing.T) {
	c := connect(t)
	p, producer := c.newPartition(), c.newProducer()
	wantStoredAt(t, c.produce(p, producer.batch(0, "a")), 0)
	c.send(produceRequest(p, withBadChecksum(producer.batch(1, "b"))), produceRequest(p, producer.batch(2, "c")))
	wantRefused(t, c.produced(), kerr.CorruptMessage)
	wantRefused(t, c.produced(), earlyBatchError())
	c.wantValues(p, "a")
}

func TestEarlyBatchFailsThoseBehindItAndNoOtherPartition(t *testing.T) {
	c := connect(t)
	p, other, producer := c.newPartition(), c.newPartition(), c.newProducer()
	wantStoredAt(t, c.produce(p, producer.batch(0, "a")), 0)

	c.send(
		produceRequest(p, producer.batch(5, "early")),
		produceRequest(p, producer.batch(6, "behind")),
		produceRequest(other, producer.batch(0, "elsewhere")),
	)
	wantRefused(t, c.produced(), earlyBatchError())
	wantRefused(t, c.produced(), earlyBatchError())
	wantStoredAt(t, c.produced(), 0)
	wantStoredAt(t, c.produce(p, producer.batch(1, "b")), 1)
	c.wantValues(p, "a", "b")
}

func TestServedBatchKeepsItsProducer(t *testing.T) {
	c := connect(t)
	p, sender := c.newPartition(), c.newProducer().atEpoch(3)
	wantStoredAt(t, c.produce(p, sender.batch(0, "a", "b")), 0)
	wantStoredAt(t, c.produce(p, sender.batch(2, "c")), 2)
	served := only(t, batchesIn(t, c.fetch(p.from(2))))
	want(t, "producer", producer{served.ProducerID, served.ProducerEpoch}, sender)
	want(t, "sequence", served.FirstSequence, 2)
}
