package recordapi

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// These timestamps ask for a particular offset, and not for a search by time.
const (
	latest                = -1
	earliest              = -2
	largestTimestamp      = -3
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

// queryVersions maps each of those timestamps to the first version that has it.
var queryVersions = map[int64]int16{
	latest: 0, earliest: 0, largestTimestamp: 7, earliestLocal: 8, latestTiered: 9, earliestPendingUpload: 11,
}

// timeSearches is how many partitions of one request are searched by time at once.
const timeSearches = 8

type listTarget = api.Target[kmsg.ListOffsetsRequestTopicPartition]

// ListOffsets serves v0-11. v0 answers with a list, which holds at most one offset.
func (h *Handlers) ListOffsets(ctx context.Context, r *api.Request, req *kmsg.ListOffsetsRequest) kmsg.Response {
	arrived := time.Now()
	var targets []listTarget
	for _, t := range req.Topics {
		for i, p := range t.Partitions {
			targets = append(targets, listTarget{Ref: api.TopicRef{Name: t.Topic}, Index: p.Partition, Ask: &t.Partitions[i]})
		}
	}
	targets, repeated := api.Distinct(targets, listTarget.Key)
	api.Resolve(ctx, h.Topics, r, targets)
	logs := api.ConfirmedLogs(ctx, h.Reader, targets, arrived)

	stamps := make([]reader.Stamp, len(targets))
	var searches errgroup.Group
	searches.SetLimit(timeSearches)
	for i := range targets {
		t := &targets[i]
		since, special := queryVersions[t.Ask.Timestamp]
		switch {
		case repeated[t.Key()]:
			t.Err = kerr.InvalidRequest
		case t.Ask.Timestamp < 0 && (!special || req.Version < since):
			t.Err = kerr.UnsupportedVersion
		case t.Err == nil:
			searches.Go(func() error {
				if req.IsolationLevel == readCommitted {
					logs[i] = logs[i].Decided()
				}
				stamps[i], t.Err = h.findOffset(ctx, t, logs[i], arrived)
				if byTime := stamps[i].Timestamp >= 0; byTime && req.IsolationLevel == readCommitted && stamps[i].Offset >= logs[i].Head {
					stamps[i] = reader.NoStamp
				}
				return nil
			})
		}
	}
	_ = searches.Wait()
	api.ExplainDeleted(ctx, h.Topics, r.Permit, targets, metadata.ErrNotFound)

	resp := api.ResponseTo[*kmsg.ListOffsetsResponse](req)
	api.ByTopic(targets, func(ref api.TopicRef, from, to int) {
		topic := kmsg.ListOffsetsResponseTopic{Topic: ref.Name}
		for i := from; i < to; i++ {
			topic.Partitions = append(topic.Partitions, listedPartition(targets[i], stamps[i]))
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

func (h *Handlers) findOffset(ctx context.Context, t *listTarget, log ledger.Log, arrived time.Time) (reader.Stamp, error) {
	switch t.Ask.Timestamp {
	case latest:
		return reader.Stamp{Offset: log.Head, Timestamp: -1}, nil
	case earliest, earliestLocal:
		return reader.Stamp{Offset: log.Start, Timestamp: -1}, nil
	case largestTimestamp:
		return h.Reader.Newest(ctx, t.Partition, arrived)
	case latestTiered, earliestPendingUpload:
		return reader.NoStamp, nil
	}
	return h.Reader.FirstAtOrAfter(ctx, t.Partition, t.Ask.Timestamp, arrived)
}

func listedPartition(t listTarget, stamp reader.Stamp) kmsg.ListOffsetsResponseTopicPartition {
	if t.Err != nil {
		stamp = reader.NoStamp
	}
	p := kmsg.NewListOffsetsResponseTopicPartition()
	p.Partition, p.ErrorCode = t.Index, api.ReadCodes.Code(t.Err)
	p.Offset, p.Timestamp = int64(stamp.Offset), stamp.Timestamp
	if stamp != reader.NoStamp && t.Ask.MaxNumOffsets > 0 {
		p.OldStyleOffsets = []int64{p.Offset}
	}
	return p
}
