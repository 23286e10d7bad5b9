package gateway

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// ListOffsets, v0-11. v0 answers with a list, which holds one offset at most.

// The timestamps that are queries of their own.
const (
	latest                = -1
	earliest              = -2
	largestTimestamp      = -3
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

// queryVersions has the version that brought each of them.
var queryVersions = map[int64]int16{
	latest: 0, earliest: 0, largestTimestamp: 7, earliestLocal: 8, latestTiered: 9, earliestPendingUpload: 11,
}

// timeSearches is how many partitions of one request are searched by time at once.
const timeSearches = 8

type listTarget = target[kmsg.ListOffsetsRequestTopicPartition]

func (c *conn) listOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest) kmsg.Response {
	arrived := time.Now()
	var targets []listTarget
	for _, t := range req.Topics {
		for i, p := range t.Partitions {
			targets = append(targets, listTarget{ref: topicRef{name: t.Topic}, index: p.Partition, ask: &t.Partitions[i]})
		}
	}
	targets, repeated := distinct(targets, listTarget.key)
	logs := confirmedLogs(ctx, c, targets, arrived)

	stamps := make([]reader.Stamp, len(targets))
	var searches errgroup.Group
	searches.SetLimit(timeSearches)
	for i := range targets {
		t := &targets[i]
		since, special := queryVersions[t.ask.Timestamp]
		switch {
		case repeated[t.key()]:
			t.err = kerr.InvalidRequest
		case t.ask.Timestamp < 0 && (!special || req.Version < since):
			t.err = kerr.UnsupportedVersion
		case t.err == nil:
			searches.Go(func() error {
				if req.IsolationLevel == readCommitted {
					logs[i] = logs[i].Decided()
				}
				stamps[i], t.err = c.findOffset(ctx, t, logs[i], arrived)
				if byTime := stamps[i].Timestamp >= 0; byTime && req.IsolationLevel == readCommitted && stamps[i].Offset >= logs[i].Head {
					stamps[i] = reader.NoStamp
				}
				return nil
			})
		}
	}
	_ = searches.Wait()
	explainDeleted(ctx, c, targets, metadata.ErrNotFound)

	resp := responseTo[*kmsg.ListOffsetsResponse](req)
	byTopic(targets, func(ref topicRef, from, to int) {
		topic := kmsg.ListOffsetsResponseTopic{Topic: ref.name}
		for i := from; i < to; i++ {
			topic.Partitions = append(topic.Partitions, listedPartition(targets[i], stamps[i]))
		}
		resp.Topics = append(resp.Topics, topic)
	})
	return resp
}

// confirmedLogs resolves the targets, and returns the logs of those without an error as Postgres has them now.
func confirmedLogs[Ask any](ctx context.Context, c *conn, targets []target[Ask], arrived time.Time) []ledger.Log {
	resolve(ctx, c, targets)
	var partitions []ledger.Partition
	for _, t := range targets {
		if t.err == nil {
			partitions = append(partitions, t.partition)
		}
	}
	states, err := c.reader.Logs(ctx, partitions, arrived)
	logs := make([]ledger.Log, len(targets))
	for i := range targets {
		if t := &targets[i]; t.err == nil {
			if t.err = err; err == nil {
				logs[i], t.err, states = states[0].Log, states[0].Err, states[1:]
			}
		}
	}
	return logs
}

func (c *conn) findOffset(ctx context.Context, t *listTarget, log ledger.Log, arrived time.Time) (reader.Stamp, error) {
	switch t.ask.Timestamp {
	case latest:
		return reader.Stamp{Offset: log.Head, Timestamp: -1}, nil
	case earliest, earliestLocal:
		return reader.Stamp{Offset: log.Start, Timestamp: -1}, nil
	case largestTimestamp:
		return c.reader.Newest(ctx, t.partition, arrived)
	case latestTiered, earliestPendingUpload:
		return reader.NoStamp, nil
	}
	return c.reader.FirstAtOrAfter(ctx, t.partition, t.ask.Timestamp, arrived)
}

func listedPartition(t listTarget, stamp reader.Stamp) kmsg.ListOffsetsResponseTopicPartition {
	if t.err != nil {
		stamp = reader.NoStamp
	}
	p := kmsg.NewListOffsetsResponseTopicPartition()
	p.Partition, p.ErrorCode = t.index, readCodes.code(t.err)
	p.Offset, p.Timestamp = int64(stamp.Offset), stamp.Timestamp
	if stamp != reader.NoStamp && t.ask.MaxNumOffsets > 0 {
		p.OldStyleOffsets = []int64{p.Offset}
	}
	return p
}
