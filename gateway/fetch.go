package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// Fetch, v4-18. v7 has sessions, and v13 names topics by id. Leader epochs are ignored.

// maxFetchWait ends the wait of a client that has vanished without closing its connection.
const maxFetchWait = 5 * time.Minute

// readCommitted is the isolation level that sees only what transactions have ended.
const readCommitted = 1

type fetchAsk struct {
	offset   ledger.Offset
	maxBytes int64
}

type fetchTarget = target[fetchAsk]

func (c *conn) fetch(ctx context.Context, req *kmsg.FetchRequest) kmsg.Response {
	f := reader.Fetch{
		Arrived: time.Now(), MinBytes: int64(req.MinBytes), MaxBytes: int64(req.MaxBytes), ReadCommitted: req.IsolationLevel == readCommitted,
		MaxWait: min(maxFetchWait, time.Duration(req.MaxWaitMillis)*time.Millisecond),
	}
	if quota := c.allowanceOf(permitOf(ctx).caller.Principal, c.clientID, access.Fetched); quota.limit > 0 {
		f.MaxBytes = int64(min(float64(f.MaxBytes), quota.limit*quotaFetch.Seconds()))
	}
	resp := &fetchResponse{FetchResponse: responseTo[*kmsg.FetchResponse](req), readCommitted: f.ReadCommitted}
	if req.SessionEpoch == openingEpoch || req.SessionEpoch == closingEpoch {
		c.fetchInFull(ctx, req, f, resp)
	} else if refused := c.fetchIncrement(ctx, req, f, resp); refused != nil {
		resp.ErrorCode = refused.Code
		return resp.FetchResponse
	}
	bytes := resp.bytes()
	c.metrics.fetchedBytes.Add(float64(bytes))
	resp.ThrottleMillis = throttleMillis(c.throttle(ctx, c.clientID, access.Fetched, bytes))
	return resp
}

func (c *conn) fetchInFull(ctx context.Context, req *kmsg.FetchRequest, f reader.Fetch, resp *fetchResponse) {
	policy := c.store.Policy()
	resp.targets = fetchTargets(req)
	c.route(ctx, resp.targets)
	c.read(ctx, f, policy, resp)
	c.replaceSession(req, resp)
}

// route finds the targets' partitions, and sends the client elsewhere for those that have moved.
func (c *conn) route(ctx context.Context, targets []fetchTarget) {
	resolve(ctx, c, targets)
	zone := c.members.Routes().ZoneOf(c.clientID)
	for i := range targets {
		if t := &targets[i]; t.err == nil && c.nudgesFetch(zone, t.partition) {
			t.err = kerr.NotLeaderForPartition
		}
	}
}

// read gives each of the response's targets, which were allowed under policy, a result or an error.
func (c *conn) read(ctx context.Context, f reader.Fetch, policy *access.Policy, resp *fetchResponse) {
	f.Wants = make([]reader.Want, 0, len(resp.targets))
	for _, t := range resp.targets {
		if t.err != nil {
			f.MaxWait = 0
		} else {
			f.Wants = append(f.Wants, wantOf(t))
		}
	}
	reading, cancel := c.untilSentAway(ctx)
	defer cancel()
	var read []reader.Result
	read, resp.release = c.reader.Fetch(reading, f)

	leaving, recheck := c.drain.turnsAway(), c.store.Policy() != policy // An ACL may have gone during the wait.
	resp.results = make([]reader.Result, len(resp.targets))
	for i := range resp.targets {
		if t := &resp.targets[i]; t.err == nil {
			resp.results[i], t.err, read = read[0], read[0].Err, read[1:]
			if errors.Is(t.err, reader.ErrWaiting) {
				t.err = nil // A client asks again at once after an empty answer, and so keeps its place in the line.
			}
			if leaving {
				t.err = kerr.NotLeaderForPartition
			}
			if recheck {
				t.err = cmp.Or(permitOf(ctx).topic(t.topic.Name), t.err)
			}
		}
	}
	explainDeleted(ctx, c, resp.targets, metadata.ErrNotFound)
}

func wantOf(t fetchTarget) reader.Want {
	return reader.Want{Partition: t.partition, Offset: t.ask.offset, MaxBytes: t.ask.maxBytes}
}

func fetchTargets(req *kmsg.FetchRequest) []fetchTarget {
	var targets []fetchTarget
	for _, t := range req.Topics {
		ref, asks := topicRef{name: t.Topic, id: t.TopicID, byID: req.Version >= 13}, make([]fetchAsk, len(t.Partitions))
		for i, p := range t.Partitions {
			asks[i] = fetchAsk{ledger.Offset(p.FetchOffset), int64(p.PartitionMaxBytes)}
			targets = append(targets, fetchTarget{ref: ref, index: p.Partition, ask: &asks[i]})
		}
	}
	targets, _ = distinct(targets, fetchTarget.key)
	return targets
}
