package gateway

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// DeleteRecords, v0-2, moves partitions' starts. The compactor then removes the bytes.

type trimTarget = target[kmsg.DeleteRecordsRequestTopicPartition]

var trimRefusals = map[ledger.Outcome]error{
	ledger.Early: reader.ErrOutOfRange, ledger.Gone: metadata.ErrNotFound, ledger.Dropped: metadata.ErrUnavailable,
}

func (c *conn) deleteRecords(ctx context.Context, req *kmsg.DeleteRecordsRequest) kmsg.Response {
	var targets []trimTarget
	for _, t := range req.Topics {
		for i, p := range t.Partitions {
			targets = append(targets, trimTarget{ref: topicRef{name: t.Topic}, index: p.Partition, ask: &t.Partitions[i]})
		}
	}
	targets, _ = distinct(targets, trimTarget.key)
	starts := c.trim(ctx, targets)
	explainDeleted(ctx, c, targets, metadata.ErrNotFound)

	resp := responseTo[*kmsg.DeleteRecordsResponse](req)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.DeleteRecordsResponseTopic{Topic: ref.name}
		for i := from; i < to; i++ {
			p := kmsg.DeleteRecordsResponseTopicPartition{Partition: targets[i].index, LowWatermark: int64(ledger.NoOffset)}
			if p.ErrorCode = readCodes.code(targets[i].err); p.ErrorCode == 0 {
				p.LowWatermark = int64(starts[i])
			}
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

// trim returns the new start of each target that has no error afterwards.
func (c *conn) trim(ctx context.Context, targets []trimTarget) []ledger.Offset {
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	// Records must not be deleted under a cleanup policy that has just been changed.
	l := c.confirmTopics(ctx)
	locate(l, targets)
	var trims []metadata.Trim
	for i := range targets {
		switch t := &targets[i]; {
		case t.err != nil:
		case l.err != nil:
			t.err = l.err
		case t.topic.Name == offsetsTopic:
			t.err = errOffsetsTopic
		case t.topic.Settings.OnlyCompacted:
			t.err = kerr.PolicyViolation
		default:
			trims = append(trims, metadata.Trim{Partition: t.partition, Before: ledger.Offset(t.ask.Offset)})
		}
	}
	starts := make([]ledger.Offset, len(targets))
	if len(trims) == 0 {
		return starts
	}
	verdicts, err := c.store.Trim(ctx, trims)
	for i := range targets {
		if t := &targets[i]; t.err == nil {
			if t.err = err; err == nil {
				starts[i], t.err, verdicts = verdicts[0].Start, trimRefusals[verdicts[0].Outcome], verdicts[1:]
			}
		}
	}
	return starts
}
