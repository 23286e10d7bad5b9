package txnapi

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// DescribeProducers serves v0.
func (h *Handlers) DescribeProducers(ctx context.Context, r *api.Request, req *kmsg.DescribeProducersRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	var targets []api.Target[struct{}]
	for _, t := range req.Topics {
		targets = api.AppendTargets(targets, t.Topic, t.Partitions)
	}
	targets, _ = api.Distinct(targets, api.Target[struct{}].Key)
	arrived := time.Now()
	api.Resolve(ctx, h.Topics, r, targets)
	api.ConfirmedLogs(ctx, h.Reader, targets, arrived)
	api.ExplainDeleted(ctx, h.Topics, r.Permit, targets, metadata.ErrNotFound)

	resp := api.ResponseTo[*kmsg.DescribeProducersResponse](req)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.DescribeProducersResponseTopic{Topic: ref.Name}
		for _, t := range targets[from:to] {
			p := kmsg.DescribeProducersResponseTopicPartition{Partition: t.Index}
			if t.Err = cmp.Or(api.CheckTopicName(ref.Name), t.Err); t.Err == nil {
				p.ActiveProducers, t.Err = h.activeProducers(ctx, t.Partition)
			}
			p.ErrorCode, p.ErrorMessage = api.ReadCodes.Explain(t.Err)
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func (h *Handlers) activeProducers(
	ctx context.Context, partition ledger.Partition,
) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, _ error) {
	producers, err := h.Producers.OfPartition(ctx, partition)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(producers)) {
		p := producers[id]
		described := kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: int64(id), ProducerEpoch: int32(p.Epoch), CurrentTxnStartOffset: int64(ledger.NoOffset),
		}
		described.LastSequence, described.LastTimestamp = p.LastRecord()
		if p.Open {
			described.CurrentTxnStartOffset = int64(p.OpenSince)
		}
		active = append(active, described)
	}
	return active, nil
}
