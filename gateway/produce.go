package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/segmenter"
)

// Produce, v0-13. v0-2 carry the old record formats, and v13 names topics by id.
// acks=1 waits for the commit as acks=all does.

const (
	// maxHold is how long a produce is held through an outage. Some clients stop waiting at 10 s,
	// and others spend all their retries within a second if they are refused at once.
	maxHold = 9 * time.Second
	// minHold gives a write the time to reach the bucket. On Kafka a produce's timeout bounds only the wait for followers,
	// so clients set it as low as 100 ms and still wait for the answer. One that stops waiting closes its connection,
	// which withdraws its batches.
	minHold = 5 * time.Second
	// unacknowledgedHold is longer, because nobody will send those batches again.
	unacknowledgedHold = 30 * time.Second
	maxFlushInterval   = 2 * time.Second
)

type produceTarget = target[kmsg.ProduceRequestTopicPartition]

// beginProduce hands the batches to the segmenter, so that the connection can go on reading while they are written.
func beginProduce(ctx context.Context, c *conn, call *call) func() kmsg.Response {
	req := call.request.(*kmsg.ProduceRequest)
	targets := produceTargets(req)
	throttled := c.throttle(ctx, call.clientID, access.Produced, call.size)
	resolve(ctx, c, targets)

	write := segmenter.Request{
		Connection: &c.session, Deadline: call.arrived.Add(produceHold(req)), Unacknowledged: req.Acks == 0, Release: call.release,
		LastDeparture: c.members.LastDeparture(),
	}
	var unbound error
	if req.TransactionID != nil {
		b := c.bind(ctx, call, *req.TransactionID, ledger.Sender{Implicit: req.Version >= implicitProduce})
		write.Transaction, unbound = &ledger.Membership{ID: b.id, Implicit: b.sender.Implicit, Serial: b.sender.Serial}, b.err
		denyAll(targets, b.denied)
	}
	var leaving error
	if req.Acks != 0 && c.drain.turnsAway() {
		leaving = kerr.NotLeaderForPartition
	}
	failRest(targets, cmp.Or(leaving, unbound))
	write.Batches = c.acceptBatches(req, targets, call.arrived)
	if c.nudgesProduce(req, c.members.Routes().ZoneOf(call.clientID), write.Batches) {
		failRest(targets, kerr.NotLeaderForPartition)
		write.Batches = nil
	}
	// Not ctx: an acks=0 client may hang up before there is room for what it sent.
	pending := c.segmenter.Submit(context.WithoutCancel(ctx), write)

	return func() kmsg.Response {
		results := c.settleProduce(ctx, req, targets, write.Batches, pending.Wait())
		if req.Acks != 0 {
			return produceResponse(req, targets, results, throttled)
		}
		// Closing is the only way to tell such a client that something is wrong.
		if slices.ContainsFunc(targets, func(t produceTarget) bool { return t.err != nil }) {
			c.hangUp()
		}
		return nil
	}
}

func produceTargets(req *kmsg.ProduceRequest) []produceTarget {
	var targets []produceTarget
	for _, t := range req.Topics {
		ref := topicRef{name: t.Topic, id: t.TopicID, byID: req.Version >= 13}
		for i, p := range t.Partitions {
			targets = append(targets, produceTarget{ref: ref, index: p.Partition, ask: &t.Partitions[i]})
		}
	}
	targets, _ = distinct(targets, produceTarget.key)
	return targets
}

// failRest gives err, which may be nil, to the targets that have not failed yet.
func failRest(targets []produceTarget, err error) {
	for i := range targets {
		targets[i].err = cmp.Or(targets[i].err, err)
	}
}

func produceHold(req *kmsg.ProduceRequest) time.Duration {
	switch {
	case req.Acks == 0:
		return unacknowledgedHold
	case req.TimeoutMillis <= 0:
		return maxHold
	}
	return min(max(time.Duration(req.TimeoutMillis)*time.Millisecond, minHold), maxHold)
}

// acceptBatches returns a batch for each target that has not failed by then, in their order.
func (c *conn) acceptBatches(req *kmsg.ProduceRequest, targets []produceTarget, now time.Time) (batches []segmenter.Batch) {
	// Recompressing can make batches larger, and without a limit a small request could fill the memory.
	limit, grown := c.cfg.Limits.MaxDecompressedBytes, 0
	for i := range targets {
		t := &targets[i]
		if t.err != nil {
			continue
		}
		var b batch.Batch
		if b, t.err = c.acceptBatch(req, t, now); t.err != nil {
			continue
		}
		growth := max(len(b)-len(t.ask.Records), 0)
		if grown+growth > limit {
			t.err = refuse(kerr.MessageTooLarge, "in the codecs of their topics, the request's batches grow by more than %d bytes", limit)
			continue
		}
		grown += growth
		batches = append(batches, segmenter.Batch{Partition: t.partition, Data: b, Copies: t.topic.Settings.Copies})
	}
	return batches
}

func (c *conn) acceptBatch(req *kmsg.ProduceRequest, t *produceTarget, now time.Time) (batch.Batch, error) {
	switch {
	case req.Acks < -1 || req.Acks > 1:
		return nil, kerr.InvalidRequiredAcks
	case t.topic.Name == offsetsTopic:
		return nil, errOffsetsTopic
	}
	settings := t.topic.Settings
	b, err := batch.Accept(t.ask.Records, batch.Rules{
		ProduceVersion: req.Version, MaxExpandedBytes: c.cfg.Limits.MaxDecompressedBytes,
		MaxBytes: settings.MaxMessageBytes, MaxDecompressedBytes: settings.MaxDecompressedBytes,
		Recompress: settings.Recompress, Codec: settings.Codec,
		RequireKeys: settings.Compacted, LogAppendTime: settings.LogAppendTime,
		Now: now.UnixMilli(), BeforeMaxMs: settings.TimestampBeforeMaxMs, AfterMaxMs: settings.TimestampAfterMaxMs,
	})
	if err == nil && b.Transactional() && req.TransactionID == nil {
		return nil, refuse(kerr.TransactionalIDAuthorizationFailed, "a transactional batch needs a transactional id")
	}
	return b, err
}

// settleProduce deals the results of the submitted batches to their targets.
func (c *conn) settleProduce(
	ctx context.Context, req *kmsg.ProduceRequest, targets []produceTarget, batches []segmenter.Batch, written []segmenter.Result,
) []segmenter.Result {
	results := make([]segmenter.Result, len(targets))
	next, bytes := 0, 0
	for i := range targets {
		if targets[i].err != nil {
			continue
		}
		if results[i], targets[i].err = written[next], written[next].Err; targets[i].err == nil {
			bytes += len(batches[next].Data)
		}
		// Clients take a duplicate for a success, which Java needs once an answer is lost while its route moves.
		if errors.Is(targets[i].err, segmenter.ErrDuplicate) && !c.neverReusesSequences(req) {
			targets[i].err = segmenter.ErrOutOfOrder
		}
		next++
	}
	c.metrics.producedBytes.Add(float64(bytes))
	explainDeleted(ctx, c, targets, segmenter.ErrGone)
	return results
}

// neverReusesSequences reports whether the sender is known to take a new epoch before it gives a sequence number to
// another record that it could commit. Java has since 2.5, and in transactions since KIP-890, where an abort ends the epoch.
// That holds only while no produce is answered with UNKNOWN_PRODUCER_ID, on which Java starts again at 0 in the same epoch.
func (c *conn) neverReusesSequences(req *kmsg.ProduceRequest) bool {
	const sinceJava28 = 9 // 2.4 and 2.5 send the same version.
	return c.software == "apache-kafka-java" && (req.Version >= implicitProduce || req.TransactionID == nil && req.Version >= sinceJava28)
}

func produceResponse(req *kmsg.ProduceRequest, targets []produceTarget, results []segmenter.Result, throttled time.Time) kmsg.Response {
	resp := responseTo[*kmsg.ProduceResponse](req)
	resp.ThrottleMillis = throttleMillis(throttled)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.ProduceResponseTopic{Topic: ref.name, TopicID: ref.id}
		for i := from; i < to; i++ {
			targets[i].err = abortableAt(req.Version, implicitProduce, targets[i].err)
			topic.Partitions = append(topic.Partitions, producedPartition(targets[i], results[i]))
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func producedPartition(t produceTarget, result segmenter.Result) kmsg.ProduceResponseTopicPartition {
	p := kmsg.NewProduceResponseTopicPartition()
	p.Partition, p.BaseOffset = t.index, int64(ledger.NoOffset)
	p.ErrorCode, p.ErrorMessage = produceCodes.explain(t.err)
	if invalid, ok := errors.AsType[*batch.Error](t.err); ok {
		for _, r := range invalid.Records {
			p.ErrorRecords = append(p.ErrorRecords,
				kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: r.Index, ErrorMessage: &r.Message})
		}
	}
	if t.err == nil {
		p.BaseOffset, p.LogStartOffset = int64(result.Offset), int64(result.Start)
		if t.topic.Settings.LogAppendTime {
			p.LogAppendTime = result.MaxTimestamp
		}
	}
	return p
}
