package recordapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/meter"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/segmenter"
)

type produceTarget = api.Target[kmsg.ProduceRequestTopicPartition]

// Produce serves v0-13. v0-2 carry the old record formats, and v13 names topics by id. acks=1 waits for the commit, as acks=all
// does.
//
// It hands the batches to the segmenter and returns, so that the connection can go on reading while they are written. The
// function that it returns waits for the outcome.
func (h *Handlers) Produce(ctx context.Context, r *api.Request, req *kmsg.ProduceRequest) func() kmsg.Response {
	targets := produceTargets(req)
	throttled := h.Quotas.Throttle(r, access.Produced, r.Size)
	api.ResolveToWrite(ctx, h.Topics, r, targets)

	write := segmenter.Request{
		Connection: &stateOf(r).writes, Deadline: r.Arrived.Add(api.ProduceHold(req)), Unacknowledged: req.Acks == 0, Release: r.Release,
		Client: segmenter.Client{Principal: r.Permit.Caller.Principal, ID: r.ClientID}, LastDeparture: h.Members.LastDeparture(),
	}
	var unbound error
	if req.TransactionID != nil {
		b := api.Bind(ctx, h.Transactions, r, *req.TransactionID, ledger.Sender{Implicit: req.Version >= api.ImplicitProduce})
		write.Transaction, unbound = &ledger.Membership{ID: b.ID, Implicit: b.Sender.Implicit, Serial: b.Sender.Serial}, b.Err
		api.DenyAll(targets, b.Denied)
	}
	var leaving error
	if req.Acks != 0 && h.Drain.TurnsAway() {
		leaving = kerr.NotLeaderForPartition
	}
	failRest(targets, cmp.Or(leaving, unbound))
	write.Batches = h.acceptBatches(req, targets, r.Arrived)
	if h.nudgesProduce(r, req, h.Members.Routes().ZoneOf(r.ClientID), write.Batches) {
		failRest(targets, kerr.NotLeaderForPartition)
		write.Batches = nil
	}
	sizes := sizesOf(write.Batches) // Submit gives back the frame that the batches point into.
	// The write must outlive ctx, because an acks=0 client may hang up before there is room for what it sent.
	pending := h.Segmenter.Submit(context.WithoutCancel(ctx), write)
	dropRecords(targets)

	return func() kmsg.Response {
		results := h.applyResults(ctx, r, req, targets, sizes, pending.Wait())
		if req.Acks != 0 {
			return produceResponse(req, targets, results, throttled)
		}
		// An acks=0 client gets no response, so closing is the only way to tell it that something is wrong.
		if slices.ContainsFunc(targets, func(t produceTarget) bool { return t.Err != nil }) {
			r.Conn.HangUp()
		}
		return nil
	}
}

func produceTargets(req *kmsg.ProduceRequest) []produceTarget {
	var targets []produceTarget
	for _, t := range req.Topics {
		ref := api.TopicRef{Name: t.Topic, ID: t.TopicID, ByID: req.Version >= 13}
		targets = slices.Grow(targets, len(t.Partitions))
		for i, p := range t.Partitions {
			targets = append(targets, produceTarget{Ref: ref, Index: p.Partition, Ask: &t.Partitions[i]})
		}
	}
	targets, _ = api.Distinct(targets, produceTarget.Key)
	return targets
}

// failRest gives err, which may be nil, to the targets that have not failed yet.
func failRest(targets []produceTarget, err error) {
	for i := range targets {
		targets[i].Err = cmp.Or(targets[i].Err, err)
	}
}

// acceptBatches validates the targets' batches, and gives an error to each target whose batch is refused. It returns one batch
// for each target that is left without an error, in the targets' order.
func (h *Handlers) acceptBatches(req *kmsg.ProduceRequest, targets []produceTarget, now time.Time) (batches []segmenter.Batch) {
	// Recompressing can make batches larger, and without a limit a small request could fill the memory.
	limit, grown := h.MaxDecompressedBytes, 0
	batches = make([]segmenter.Batch, 0, len(targets))
	for i := range targets {
		t := &targets[i]
		if t.Err != nil {
			continue
		}
		var b batch.Batch
		if b, t.Err = h.acceptBatch(req, t, now); t.Err != nil {
			continue
		}
		growth := max(len(b)-len(t.Ask.Records), 0)
		if grown+growth > limit {
			t.Err = api.Refuse(kerr.MessageTooLarge, "in the codecs of their topics, the request's batches grow by more than %d bytes", limit)
			continue
		}
		grown += growth
		batches = append(batches, segmenter.Batch{Partition: t.Partition, Data: b, Copies: t.Topic.Settings.Copies})
	}
	return batches
}

func (h *Handlers) acceptBatch(req *kmsg.ProduceRequest, t *produceTarget, now time.Time) (batch.Batch, error) {
	switch {
	case req.Acks < -1 || req.Acks > 1:
		return nil, kerr.InvalidRequiredAcks
	case t.Topic.Name == api.OffsetsTopic:
		return nil, api.ErrOffsetsTopic
	}
	rules := t.Topic.Settings.BatchRules(now)
	rules.ProduceVersion, rules.MaxExpandedBytes = req.Version, h.MaxDecompressedBytes
	b, err := batch.Accept(t.Ask.Records, rules)
	if err == nil && b.Transactional() && req.TransactionID == nil {
		return nil, api.Refuse(kerr.TransactionalIDAuthorizationFailed, "a transactional batch needs a transactional id")
	}
	return b, err
}

// dropRecords keeps a request from holding its frame in memory until it is answered.
func dropRecords(targets []produceTarget) {
	for i := range targets {
		targets[i].Ask.Records = nil
	}
}

func sizesOf(batches []segmenter.Batch) []meter.Part {
	sizes := make([]meter.Part, len(batches))
	for i, b := range batches {
		sizes[i] = meter.Part{Bytes: int64(len(b.Data)), Records: int64(b.Data.Count())}
	}
	return sizes
}

// applyResults matches the results of the submitted batches to their targets. It returns one result for each target.
func (h *Handlers) applyResults(
	ctx context.Context, r *api.Request, req *kmsg.ProduceRequest, targets []produceTarget, sizes []meter.Part, written []segmenter.Result,
) []segmenter.Result {
	results := make([]segmenter.Result, len(targets))
	next, bytes := 0, int64(0)
	for i := range targets {
		t, done := &targets[i], meter.Part{Failed: true}
		if t.Err != nil {
			h.notePartition(r, t.Topic, t.Ref, done)
			continue
		}
		results[i], t.Err = written[next], written[next].Err
		if t.Err == nil {
			done = sizes[next]
		}
		bytes += done.Bytes
		h.notePartition(r, t.Topic, t.Ref, done)
		// Clients take DUPLICATE_SEQUENCE_NUMBER for a success. Java needs that when an answer is lost while its route moves.
		// But a client that reuses sequence numbers may have sent a different record, so it is told "out of order".
		if errors.Is(t.Err, segmenter.ErrDuplicate) && !neverReusesSequences(r.Conn.Software, req) {
			t.Err = segmenter.ErrOutOfOrder
		}
		next++
	}
	h.Metrics.ProducedBytes.Add(float64(bytes))
	api.ExplainDeleted(ctx, h.Topics, r.Permit, targets, segmenter.ErrGone)
	return results
}

// neverReusesSequences reports whether the client is known to take a new epoch before it gives a used sequence number to another
// record that it could commit. Java has done so since 2.5, and in transactions since KIP-890, where an abort ends the epoch.
// That holds only as long as Silt never answers a produce with UNKNOWN_PRODUCER_ID, because Java then starts again at 0 in the
// same epoch.
func neverReusesSequences(software string, req *kmsg.ProduceRequest) bool {
	const sinceJava28 = 9 // Java 2.5 sends the same version as 2.4, so it cannot be told apart.
	return software == "apache-kafka-java" && (req.Version >= api.ImplicitProduce || req.TransactionID == nil && req.Version >= sinceJava28)
}

func produceResponse(req *kmsg.ProduceRequest, targets []produceTarget, results []segmenter.Result, throttled time.Time) kmsg.Response {
	resp := api.ResponseTo[*kmsg.ProduceResponse](req)
	resp.ThrottleMillis = api.ThrottleMillis(throttled)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.ProduceResponseTopic{Topic: ref.Name, TopicID: ref.ID, Partitions: make([]kmsg.ProduceResponseTopicPartition, 0, to-from)}
		for i := from; i < to; i++ {
			targets[i].Err = api.AbortableAt(req.Version, api.ImplicitProduce, targets[i].Err)
			topic.Partitions = append(topic.Partitions, producedPartition(targets[i], results[i]))
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func producedPartition(t produceTarget, result segmenter.Result) kmsg.ProduceResponseTopicPartition {
	p := kmsg.NewProduceResponseTopicPartition()
	p.Partition, p.BaseOffset = t.Index, int64(ledger.NoOffset)
	p.ErrorCode, p.ErrorMessage = api.ProduceCodes.Explain(t.Err)
	if invalid, ok := errors.AsType[*batch.Error](t.Err); ok {
		for _, r := range invalid.Records {
			p.ErrorRecords = append(p.ErrorRecords,
				kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: r.Index, ErrorMessage: &r.Message})
		}
	}
	if t.Err == nil {
		p.BaseOffset, p.LogStartOffset = int64(result.Offset), int64(result.Start)
		if t.Topic.Settings.LogAppendTime {
			p.LogAppendTime = result.MaxTimestamp
		}
	}
	return p
}
