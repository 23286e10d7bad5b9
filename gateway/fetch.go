package gateway

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/reader"
	"github.com/silt/silt/metadata"
)

// Fetch, v4-18. v13 names topics by id. There are no sessions, and leader epochs are ignored.

// maxFetchWait ends the wait of a client that has vanished without closing its connection.
const maxFetchWait = 5 * time.Minute

// readCommitted is the isolation level that sees only what transactions have ended.
const readCommitted = 1

type fetchTarget = target[kmsg.FetchRequestTopicPartition]

func (c *conn) fetch(ctx context.Context, req *kmsg.FetchRequest) kmsg.Response {
	resp := responseTo[*kmsg.FetchResponse](req)
	if incremental := req.SessionEpoch != 0 && req.SessionEpoch != -1; incremental {
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return resp
	}
	f := reader.Fetch{
		Arrived: time.Now(), MinBytes: int64(req.MinBytes), MaxBytes: int64(req.MaxBytes), ReadCommitted: req.IsolationLevel == readCommitted,
		MaxWait: min(maxFetchWait, time.Duration(req.MaxWaitMillis)*time.Millisecond),
	}
	permit := permitOf(ctx)
	if quota := c.allowanceOf(permit.caller.Principal, c.clientID, access.Fetched); quota.limit > 0 {
		f.MaxBytes = int64(min(float64(f.MaxBytes), quota.limit*quotaFetch.Seconds()))
	}
	policy, targets := c.store.Policy(), fetchTargets(req)
	resolve(ctx, c, targets)
	zone := c.members.Routes().ZoneOf(c.clientID)
	for i := range targets {
		t := &targets[i]
		if t.err == nil && c.nudgesFetch(zone, t.partition) {
			t.err = kerr.NotLeaderForPartition
		}
		if t.err != nil {
			f.MaxWait = 0
			continue
		}
		f.Wants = append(f.Wants, reader.Want{
			Partition: t.partition, Offset: ledger.Offset(t.ask.FetchOffset), MaxBytes: int64(t.ask.PartitionMaxBytes),
		})
	}

	reading, cancel := c.untilSentAway(ctx)
	defer cancel()
	read, release := c.reader.Fetch(reading, f)

	leaving := c.drain.turnsAway()
	results := make([]reader.Result, len(targets))
	for i := range targets {
		if t := &targets[i]; t.err == nil {
			results[i], t.err, read = read[0], read[0].Err, read[1:]
			if leaving {
				t.err = kerr.NotLeaderForPartition
			}
			if c.store.Policy() != policy { // An ACL may have gone during the wait.
				t.err = cmp.Or(permit.topic(t.topic.Name), t.err)
			}
		}
	}
	explainDeleted(ctx, c, targets, metadata.ErrNotFound)
	answer := &fetchResponse{
		FetchResponse: resp, readCommitted: f.ReadCommitted, targets: targets, results: results, release: release,
	}
	bytes := answer.bytes()
	c.metrics.fetchedBytes.Add(float64(bytes))
	resp.ThrottleMillis = throttleMillis(c.throttle(ctx, c.clientID, access.Fetched, bytes))
	return answer
}

func fetchTargets(req *kmsg.FetchRequest) []fetchTarget {
	var targets []fetchTarget
	for _, t := range req.Topics {
		ref := topicRef{name: t.Topic, id: t.TopicID, byID: req.Version >= 13}
		for i, p := range t.Partitions {
			targets = append(targets, fetchTarget{ref: ref, index: p.Partition, ask: &t.Partitions[i]})
		}
	}
	targets, _ = distinct(targets, fetchTarget.key)
	return targets
}
