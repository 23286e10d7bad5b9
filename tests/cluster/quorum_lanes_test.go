package cluster

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	chunksSpooled = `silt_chunks_total{durable="spools"}`
	chunksPut     = `silt_chunks_total{durable="bucket"}`
)

func TestAnyGatewayServesSpooledRecordsAndKnowsTheirResends(t *testing.T) {
	q := newQuorum(t)
	diskless := q.start()
	a, b, l := q.startOutage()
	c := q.startHolder()
	l.write(b.gateway, 2)
	l.write(c.gateway, 2)

	for _, g := range []gateway{diskless, a.gateway, b.gateway, c.gateway} {
		l.wantServedBy(g)
	}
	for _, h := range []holder{a, b, c} {
		for n := 2; n < 7; n++ {
			h.connect().wantStored(l.partition, l.batch(n), n)
		}
	}
	for _, ids := range q.holders() {
		want(t, "copies", len(ids), 2)
	}
	wantText(t, q.check(), "7 slices", fmt.Sprintf("(see silt segments): %d (", len(q.holders())), "No damage found.")

	q.link.Heal()
	eventually(t, "the spools to empty", func() bool { return len(a.copies())+len(b.copies())+len(c.copies()) == 0 })
	diskless.connect().wantStored(l.partition, l.batch(6), 6)
	q.wantInBucket(l)
}

func TestATransactionSpansBothLanes(t *testing.T) {
	t.Parallel()
	for name, aborted := range map[string]int{"committed": 0, "aborted": 1} {
		t.Run(name, func(t *testing.T) {
			q := newQuorum(t)
			a, b := q.startHolder(), q.startHolder()
			fast, slow := a.connect().createTopic("fast", 1), a.connect().createTopic("slow", 1)
			a.connect().configureTopic(slow.topic, "durability", "object")
			tx := a.connect().beginTransaction()
			tx.write(a.connect(), slow)
			want(t, "chunks that went to the bucket", a.metric(chunksPut), 1)
			q.link.Cut()
			tx.write(a.connect(), fast)
			for _, p := range []partition{fast, slow} {
				want(t, "the stable offset while it is open", b.connect().stableOffset(p), 0)
			}
			end := &kmsg.EndTxnRequest{TransactionalID: transactionalID, ProducerID: tx.producerID, Commit: aborted == 0}
			wantCode(t, ask(b.connect(), end).ErrorCode, noError)

			wantOutcome := func(g gateway, p partition) {
				t.Helper()
				req := fetchRequest(p, 0, waitTimeout)
				req.IsolationLevel = 1
				answer := ask(g.connect(), req).Topics[0].Partitions[0]
				wantCode(t, answer.ErrorCode, noError)
				want(t, "the stable offset", answer.LastStableOffset, 2)
				want(t, "aborted transactions", len(answer.AbortedTransactions), aborted)
				want(t, "records", bytes.Count(answer.RecordBatches, []byte("in a transaction")), 1)
			}
			wantOutcome(b.gateway, fast)
			q.wantInBucket()
			fresh := q.start()
			wantOutcome(fresh, fast)
			wantOutcome(fresh, slow)
		})
	}
}

func TestAStuckUploadHoldsUpOnlyItsOwnPartitionWhenThatChangesLane(t *testing.T) {
	q := newQuorum(t)
	a, _, others := q.startOutage()
	q.link.Stall()
	admin, producer := a.connect(), a.connect()
	p := admin.createTopic("changing", 1)
	admin.configureTopic(p.topic, "durability", "object")
	producer.send(produceRequest(p, batchOf("first")))
	eventually(t, "the first batch to be taken", func() bool { return a.metric("silt_buffered_bytes") > 0 })
	admin.configureTopic(p.topic, "durability", "quorum")
	producer.send(produceRequest(p, batchOf("second")))

	others.write(a.gateway, 5)
	want(t, "the head while the first batch is stuck", admin.head(p), 0)

	q.link.Heal()
	for offset := range int64(2) {
		answer := producer.produced()
		wantCode(t, answer.ErrorCode, noError)
		want(t, "the offset", answer.BaseOffset, offset)
	}
	q.wantInBucket(others, &journal{partition: p, t: t, values: []string{"first", "second"}})
}

func TestAnIdempotentLoadKeepsItsOrderWhileItsTopicChangesLane(t *testing.T) {
	q := newQuorum(t)
	a, _ := q.startHolder(), q.startHolder()
	l := a.startLoad()
	for range 2 {
		for durability, chunks := range map[string]string{"object": chunksPut, "quorum": chunksSpooled} {
			a.connect().configureTopic(loadTopic, "durability", durability)
			before := a.metric(chunks)
			eventually(t, "the "+durability+" lane", func() bool { return a.metric(chunks) > before+2 })
			l.awaitProgress()
		}
	}
	l.finish()
	q.wantInBucket()
}

func TestALoneSpoolWaitsForTheBucketUntilASecondArrives(t *testing.T) {
	q := newQuorum(t)
	a := q.startHolder()
	l := a.newJournal("orders")
	l.write(a.gateway, 1)
	want(t, "chunks that were spooled", a.metric(chunksSpooled), 0)

	q.link.Cut()
	want(t, "acknowledged with one copy", l.offer(a.connect(), time.Second), false)
	q.link.Heal()
	l.write(a.gateway, 1)

	// The second gateway bypasses the stalled link to the bucket, so that it starts at once.
	q.link.Stall()
	producer := a.connect()
	producer.send(produceRequest(l.partition, l.batch(2)))
	eventually(t, "the batch to be taken", func() bool { return a.metric("silt_buffered_bytes") > 0 })
	q.startHolder("--bucket", q.s3.MinIOURL(q.name))
	wantCode(t, producer.produced().ErrorCode, noError)
	want(t, "chunks that were spooled", a.metric(chunksSpooled), 1)
	l.values = append(l.values, l.value(2))
	q.wantInBucket(l)
}

func TestMinInsyncReplicasIsTheNumberOfCopies(t *testing.T) {
	q := newQuorum(t)
	a, b := q.startHolder(), q.startHolder()
	careful, ordinary := a.newJournal("careful"), a.newJournal("ordinary")
	a.connect().configureTopic(careful.topic, "min.insync.replicas", "3")
	careful.write(a.gateway, 1)
	want(t, "chunks that were spooled", a.metric(chunksSpooled), 0)

	q.link.Cut()
	ordinary.write(a.gateway, 1)
	want(t, "acknowledged with two copies", careful.offer(a.connect(), time.Second), false)
	q.link.Heal()
	q.awaitUploads()

	q.link.Cut()
	c := q.startHolder()
	careful.write(a.gateway, 3)
	q.awaitHeldBy(a, b, c)
	a.lose()
	b.lose()
	q.wantInBucket(careful, ordinary)
}
