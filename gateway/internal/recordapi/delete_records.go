package recordapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
)

type trimTarget = api.Target[kmsg.DeleteRecordsRequestTopicPartition]

var trimRefusals = map[ledger.Outcome]error{
	ledger.Early: reader.ErrOutOfRange, ledger.Gone: metadata.ErrNotFound, ledger.Dropped: metadata.ErrUnavailable,
}

// DeleteRecords serves v0-2. It only moves the partitions' start offsets, and the compactor removes the bytes later.
func (h *Handlers) DeleteRecords(ctx context.Context, r *api.Request, req *kmsg.DeleteRecordsRequest) kmsg.Response {
	var targets []trimTarget
	for _, t := range req.Topics {
		for i, p := range t.Partitions {
			targets = append(targets, trimTarget{Ref: api.TopicRef{Name: t.Topic}, Index: p.Partition, Ask: &t.Partitions[i]})
		}
	}
	targets, _ = api.Distinct(targets, trimTarget.Key)
	starts := h.trim(ctx, r, targets)
	api.ExplainDeleted(ctx, h.Topics, r.Permit, targets, metadata.ErrNotFound)

	resp := api.ResponseTo[*kmsg.DeleteRecordsResponse](req)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.DeleteRecordsResponseTopic{Topic: ref.Name}
		for i := from; i < to; i++ {
			p := kmsg.DeleteRecordsResponseTopicPartition{Partition: targets[i].Index, LowWatermark: int64(ledger.NoOffset)}
			if p.ErrorCode = api.ReadCodes.Code(targets[i].Err); p.ErrorCode == 0 {
				p.LowWatermark = int64(starts[i])
			}
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

// trim moves the targets' start offsets. It returns the new start of each target, and gives an error to those that it cannot
// move.
func (h *Handlers) trim(ctx context.Context, r *api.Request, targets []trimTarget) []ledger.Offset {
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	// Confirm the topics first. A cleanup policy that has just changed may forbid the deletion.
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	api.Locate(l, targets)
	var trims []journal.Trim
	for i := range targets {
		switch t := &targets[i]; {
		case t.Err != nil:
		case l.Err != nil:
			t.Err = l.Err
		case t.Topic.Name == api.OffsetsTopic:
			t.Err = api.ErrOffsetsTopic
		case t.Topic.Mirrored():
			t.Err = api.RefuseMirrored(t.Topic)
		case t.Topic.Settings.OnlyCompacted:
			t.Err = kerr.PolicyViolation
		default:
			trims = append(trims, journal.Trim{Partition: t.Partition, Before: ledger.Offset(t.Ask.Offset)})
		}
	}
	starts := make([]ledger.Offset, len(targets))
	if len(trims) == 0 {
		return starts
	}
	verdicts, err := h.Topics.Trim(ctx, trims)
	for i := range targets {
		if t := &targets[i]; t.Err == nil {
			t.Err = err
			if err == nil {
				starts[i], t.Err, verdicts = verdicts[0].Start, trimRefusals[verdicts[0].Outcome], verdicts[1:]
			}
		}
	}
	return starts
}
