package cluster

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/netfault"
)

const transactionalID = "payments"

// A transaction is the first after InitProducerId, under KIP-890.
type transaction struct {
	producerID int64
	epoch      int16
}

func (c *client) beginTransaction() transaction {
	req := kmsg.NewPtrInitProducerIDRequest()
	// A transaction may have to stay open while a parallel subtest waits for its turn, behind all the other tests.
	req.TransactionalID, req.TransactionTimeoutMillis = new(transactionalID), millis(time.Hour)
	resp := ask(c, req)
	wantCode(c.t, resp.ErrorCode, noError)
	return transaction{resp.ProducerID, resp.ProducerEpoch}
}

func (tx transaction) write(c *client, p partition) {
	const transactional = 0x10
	b := batchOf("in a transaction").From(tx.producerID, tx.epoch, 0)
	b.Attributes |= transactional
	req := produceRequest(p, b)
	req.TransactionID = new(transactionalID)
	c.send(req)
	wantCode(c.t, c.produced().ErrorCode, noError)
}

func (tx transaction) commit(c *client) int16 {
	return ask(c, &kmsg.EndTxnRequest{TransactionalID: transactionalID, ProducerID: tx.producerID, ProducerEpoch: tx.epoch, Commit: true}).ErrorCode
}

func (c *client) stableOffset(p partition) int64 {
	req := fetchRequest(p, c.head(p), 0)
	req.IsolationLevel = 1
	return ask(c, req).Topics[0].Partitions[0].LastStableOffset
}

func TestATransactionOfDeadGatewaysEndsThroughAnotherWithoutTheBucket(t *testing.T) {
	c := newCluster(t)
	bucket := c.proxyBucket(drivers["minio"])
	a, b := c.startPair()
	orders, refunds := a.connect().createTopic("orders", 1), a.connect().createTopic("refunds", 1)
	tx := a.connect().beginTransaction()
	tx.write(a.connect(), orders)
	tx.write(b.connect(), refunds)
	a.Kill()
	b.Kill()

	stranger := c.start().connect()
	bucket.Cut()
	want(t, "the stable offset while it is open", stranger.stableOffset(orders), 0)
	wantCode(t, tx.commit(stranger), noError)
	want(t, "the stable offset of one topic", stranger.stableOffset(orders), 2)
	want(t, "the stable offset of the other", stranger.stableOffset(refunds), 2)
}

func TestAnEndWhoseOutcomeIsUnknownCanBeRetried(t *testing.T) {
	for name, fault := range map[string]netfault.Action{"committed": netfault.ForwardThenCut, "lost": netfault.DropAndCut} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			postgres := c.proxyPostgres()
			// Statements are then sent as text each time, so the proxy can tell the one that writes the marker.
			c.postgres += "&default_query_exec_mode=cache_describe"
			client := c.start().connect()
			orders, tx := client.createTopic("orders", 1), client.beginTransaction()
			tx.write(client, orders)

			var struck atomic.Bool
			postgres.Intercept(func(toServer bool, data []byte) netfault.Action {
				ends := bytes.Contains(data, []byte("INSERT INTO journal")) && bytes.Contains(data, []byte("COMMIT\x00"))
				if toServer && ends && !struck.Swap(true) {
					return fault
				}
				return netfault.Forward
			})
			wantCode(t, tx.commit(client), kerr.CoordinatorNotAvailable)
			wantCode(t, tx.commit(client), noError)
			want(t, "the stable offset", client.stableOffset(orders), 2)
			want(t, "the head, after one record and one marker", client.head(orders), 2)
		})
	}
}

func TestADelayedEndOfTheOlderProtocolMissesTheNextTransaction(t *testing.T) {
	c := newCluster(t)
	quick := c.proxyBucket(drivers["minio"])
	b := c.start().connect()
	slow := netfault.New(t, quick.Addr())
	c.bucket = strings.Replace(c.bucket, quick.Addr(), slow.Addr(), 1)
	gatewayA := c.start()
	a := gatewayA.connect()
	orders, other, tx := b.createTopic("orders", 1), b.createTopic("other", 1), b.beginTransaction()
	enrol := &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: transactionalID, ProducerID: tx.producerID,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: orders.topic, Partitions: []int32{0}}},
	}
	commit := &kmsg.EndTxnRequest{Version: 3, TransactionalID: transactionalID, ProducerID: tx.producerID, Commit: true}
	wantCode(t, ask(b, enrol).Topics[0].Partitions[0].ErrorCode, noError)

	// On A the commit waits behind a produce whose upload is stuck. Before it waits, A ties it to the current transaction.
	slow.Stall()
	a.send(produceRequest(other, batchOf("stuck")))
	must(t, a.conn.Send(commit))
	eventually(t, "A's commit waits its turn", func() bool {
		_, stacks := gatewayA.get("/debug/pprof/goroutine?debug=2")
		return strings.Count(stacks, "answerInTurn.func") == 2
	})

	must(t, b.conn.Send(commit))
	wantCode(t, receive[*kmsg.EndTxnResponse](b).ErrorCode, noError)
	wantCode(t, ask(b, enrol).Topics[0].Partitions[0].ErrorCode, noError)
	slow.Heal()
	a.produced()
	wantCode(t, receive[*kmsg.EndTxnResponse](a).ErrorCode, kerr.InvalidTxnState)
	want(t, "the head, after one marker", b.head(orders), 1)
}
