package conformance

import (
	"cmp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

const (
	maxTransactionTimeoutMillis = 24 * 60 * 60 * 1000
	transactionCoordinator      = 1 // A type of key in FindCoordinator.
)

// An outcome is how a transaction ends.
type outcome bool

const (
	commit outcome = true
	abort  outcome = false
)

func (o outcome) String() string {
	if o == commit {
		return "Commit"
	}
	return "Abort"
}

// A protocol is one of the two ways to run transactions. A client chooses it by the versions that it sends.
type protocol string

const (
	olderProtocol protocol = "older protocol"
	version2      protocol = "transaction version 2"
)

// A transactor is a transactional producer on a connection of its own.
type transactor struct {
	*client
	producer
	protocol      protocol
	name          string // The transactional id.
	timeoutMillis int32
	sequences     map[partition]int32 // The next ones at this epoch.
}

// newTransactionalID returns an id that is not in use, once its coordinator serves.
func newTransactionalID(t *testing.T) string {
	t.Helper()
	name := "transactor-" + newName()
	if broker.isKafka { // Kafka first has to create and load its state topic.
		c := connect(t)
		find := &kmsg.FindCoordinatorRequest{CoordinatorType: transactionCoordinator, CoordinatorKeys: list(name)}
		eventually(t, "a coordinator", func() bool {
			return only(t, ask(c, find).Coordinators).ErrorCode == 0 &&
				c.describeTransaction(name).ErrorCode == kerr.TransactionalIDNotFound.Code
		})
		c.newProducer()
	}
	return name
}

func newTransactor(t *testing.T, speaks protocol) *transactor {
	t.Helper()
	unborn := transactor{protocol: speaks, name: newTransactionalID(t), timeoutMillis: longTimeoutMillis}
	return unborn.on(connect(t)).init()
}

// on returns a copy of x that uses the connection c. It pins c to versions of
// x's protocol, within any that c is pinned to already.
func (x transactor) on(c *client) *transactor {
	x.client, x.sequences = c, map[partition]int32{}
	if x.protocol == olderProtocol {
		for key, version := range map[kmsg.Key]int16{kmsg.Produce: 10, kmsg.TxnOffsetCommit: 4, kmsg.EndTxn: 4} {
			c.pin(key, min(version, c.version(key)))
		}
	}
	if _, pinned := c.pinned[kmsg.AddPartitionsToTxn]; !pinned {
		c.pin(kmsg.AddPartitionsToTxn, 3) // Later versions are meant for brokers.
	}
	return &x
}

// clone returns a copy on a new connection, which knows only the ids and the epoch.
func (x *transactor) clone() *transactor { return x.on(connect(x.t)) }

// as returns a copy that claims to be another producer.
func (x *transactor) as(p producer) *transactor {
	other := x.clone()
	other.producer = p
	return other
}

func forEachProtocol(t *testing.T, run func(t *testing.T, x *transactor)) {
	t.Helper()
	for _, speaks := range []protocol{olderProtocol, version2} {
		t.Run(string(speaks), func(t *testing.T) {
			t.Parallel()
			run(t, newTransactor(t, speaks))
		})
	}
}

func forEachOutcome(t *testing.T, run func(t *testing.T, x *transactor, o outcome)) {
	t.Helper()
	for _, o := range []outcome{commit, abort} {
		t.Run(o.String(), func(t *testing.T) {
			t.Parallel()
			forEachProtocol(t, func(t *testing.T, x *transactor) { run(t, x, o) })
		})
	}
}

// byProtocol returns the expectation for the protocol that x speaks.
func byProtocol[T any](x *transactor, older, v2 T) T {
	if x.protocol == olderProtocol {
		return older
	}
	return v2
}

// wantAnswer checks the code of one step in a longer story.
func wantAnswer(t *testing.T, what string, got int16, expected *kerr.Error) {
	t.Helper()
	if got != expected.Code {
		t.Errorf("%s: got error %d (%v), want %d (%s)", what, got, kerr.ErrorForCode(got), expected.Code, expected.Message)
	}
}

// whenFree repeats a request for as long as Kafka is busy with the transaction's previous step.
func (c *client) whenFree(try func() (code int16)) (code int16) {
	c.t.Helper()
	eventually(c.t, "the previous step to finish", func() bool {
		code = try()
		return code != kerr.ConcurrentTransactions.Code || pick(atomicEnds, false, true)
	})
	return code
}

// wantRefusal checks the error code of a write of records or offsets that may be outside a transaction. Kafka
// verifies concurrent writes together, and gives them all INVALID_TXN_STATE or all TRANSACTION_ABORTABLE, by the
// version of the first. So on Kafka it tries again if it gets the wrong one of those.
func (c *client) wantRefusal(what string, expected *kerr.Error, try func() (code int16)) {
	c.t.Helper()
	var code int16
	mixedUp := codesOf(kerr.InvalidTxnState, kerr.TransactionAbortable)
	eventually(c.t, "the code for "+what, func() bool {
		code = try()
		return !broker.isKafka || code == expected.Code || !slices.Contains(mixedUp, code)
	})
	wantAnswer(c.t, what, code, expected)
}

// awaitMarkers waits until Kafka has finished ending the transaction. On Silt it
// does not wait, because Silt must finish before it answers.
func (x *transactor) awaitMarkers() {
	x.t.Helper()
	unfinished := pick(atomicEnds, list("PrepareCommit", "PrepareAbort", "PrepareEpochFence"), nil)
	eventually(x.t, "the markers", func() bool { return !slices.Contains(unfinished, x.describe().State) })
}

var noProducer = producer{-1, -1}

// tryInit sends InitProducerId as the expected producer, and changes nothing in x.
func (x *transactor) tryInit(expected producer) (given producer, code int16) {
	x.t.Helper()
	code = x.whenFree(func() int16 {
		resp := ask(x.client, &kmsg.InitProducerIDRequest{
			TransactionalID: &x.name, TransactionTimeoutMillis: x.timeoutMillis, ProducerID: expected.id, ProducerEpoch: expected.epoch,
		})
		given = producer{resp.ProducerID, resp.ProducerEpoch}
		return resp.ErrorCode
	})
	return given, code
}

func (x *transactor) init() *transactor { x.t.Helper(); return x.initAs(noProducer) }

func (x *transactor) initAs(expected producer) *transactor {
	x.t.Helper()
	given, code := x.tryInit(expected)
	wantCode(x.t, code, noError)
	x.become(given)
	return x
}

func (x *transactor) become(p producer) {
	x.producer = p
	clear(x.sequences)
}

// tryEnrol returns the codes in the order of the partitions' indexes.
func (x *transactor) tryEnrol(partitions ...partition) (codes []int16) {
	x.t.Helper()
	x.whenFree(func() int16 {
		codes = x.addPartitions(x.enrolRequest(partitions...))
		return codes[0]
	})
	return codes
}

// enrolRequest has the fields of every version.
func (x *transactor) enrolRequest(partitions ...partition) *kmsg.AddPartitionsToTxnRequest {
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch}
	for _, p := range partitions {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.name {
			req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: p.name})
		}
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, p.index)
	}
	req.Transactions = []kmsg.AddPartitionsToTxnRequestTransaction{{
		TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch,
		Topics: each(req.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) kmsg.AddPartitionsToTxnRequestTransactionTopic {
			return kmsg.AddPartitionsToTxnRequestTransactionTopic(t)
		}),
	}}
	return req
}

func (x *transactor) addPartitions(req *kmsg.AddPartitionsToTxnRequest) (codes []int16) {
	x.t.Helper()
	type result = kmsg.AddPartitionsToTxnResponseTopicPartition
	var results []result
	resp := ask(x.client, req)
	wantCode(x.t, resp.ErrorCode, noError)
	if resp.Version >= 4 {
		answer := only(x.t, resp.Transactions)
		want(x.t, "transactional id", answer.TransactionalID, x.name)
		for _, topic := range answer.Topics {
			for _, p := range topic.Partitions {
				results = append(results, result(p))
			}
		}
	} else {
		for _, topic := range resp.Topics {
			results = append(results, topic.Partitions...)
		}
	}
	slices.SortFunc(results, func(a, b result) int { return cmp.Compare(a.Partition, b.Partition) })
	return each(results, func(r result) int16 { return r.ErrorCode })
}

func (x *transactor) enrol(p partition) {
	x.t.Helper()
	wantCode(x.t, only(x.t, x.tryEnrol(p)), noError)
}

// tryWriteAt produces one transactional batch, without enrolling its partition first.
func (x *transactor) tryWriteAt(p partition, sequence int32, values ...string) produceResult {
	x.t.Helper()
	return x.tryBatchAt(p, sequence, batchOf(values...))
}

func (x *transactor) tryBatchAt(p partition, sequence int32, batch wire.Batch) (result produceResult) {
	x.t.Helper()
	batch = batch.From(x.id, x.epoch, sequence)
	batch.Attributes |= transactionalBit
	req := produceRequest(p, batch.Bytes())
	req.TransactionID, req.TimeoutMillis = &x.name, longTimeoutMillis
	x.whenFree(func() int16 {
		x.send(req)
		result = x.produced()
		return result.ErrorCode
	})
	return result
}

// tryWrite is tryWriteAt with the next sequence number.
func (x *transactor) tryWrite(p partition, values ...string) (code int16) {
	x.t.Helper()
	code = x.tryWriteAt(p, x.sequences[p], values...).ErrorCode
	if code == 0 {
		x.sequences[p] += int32(len(values))
	}
	return code
}

// add writes a batch in the transaction, as a client of its protocol would.
func (x *transactor) add(p partition, values ...string) {
	x.t.Helper()
	x.addBatch(p, batchOf(values...))
}

func (x *transactor) addBatch(p partition, batch wire.Batch) (offset int64) {
	x.t.Helper()
	if x.protocol == olderProtocol {
		x.enrol(p)
	}
	result := x.tryBatchAt(p, x.sequences[p], batch)
	wantCode(x.t, result.ErrorCode, noError)
	x.sequences[p] += batch.NumRecords
	return result.BaseOffset
}

// tryEnd sends EndTxn, and changes nothing in x.
func (x *transactor) tryEnd(o outcome) (resp *kmsg.EndTxnResponse) {
	x.t.Helper()
	x.whenFree(func() int16 {
		resp = ask(x.client, &kmsg.EndTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: bool(o)})
		return resp.ErrorCode
	})
	x.awaitMarkers()
	return resp
}

func (x *transactor) end(o outcome) {
	x.t.Helper()
	resp := x.tryEnd(o)
	wantCode(x.t, resp.ErrorCode, noError)
	if x.protocol == version2 {
		x.become(producer{resp.ProducerID, resp.ProducerEpoch})
	}
}
