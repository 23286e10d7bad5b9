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
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// quotaFetch limits a fetch to this much time's worth of its client's quota, so that a throttled consumer never pauses for long.
const quotaFetch = 2 * time.Second

// maxFetchWait ends the wait of a client that has vanished without closing its connection.
const maxFetchWait = 5 * time.Minute

// readCommitted is the isolation level that reads only up to the oldest open transaction.
const readCommitted = 1

type fetchAsk struct {
	offset   ledger.Offset
	maxBytes int64
}

type fetchTarget = api.Target[fetchAsk]

// Fetch serves v4-18. v7 brings sessions, and v13 names topics by id. Leader epochs are ignored.
func (h *Handlers) Fetch(ctx context.Context, r *api.Request, req *kmsg.FetchRequest) kmsg.Response {
	f := reader.Fetch{
		Arrived: time.Now(), MinBytes: int64(req.MinBytes), MaxBytes: h.withinQuota(r, int64(req.MaxBytes)),
		ReadCommitted: req.IsolationLevel == readCommitted, MaxWait: min(maxFetchWait, time.Duration(req.MaxWaitMillis)*time.Millisecond),
	}
	resp := &fetchResponse{FetchResponse: api.ResponseTo[*kmsg.FetchResponse](req), readCommitted: f.ReadCommitted}
	if req.SessionEpoch == openingEpoch || req.SessionEpoch == closingEpoch {
		h.fetchInFull(ctx, r, req, f, resp)
	} else if refused := h.fetchIncrement(ctx, r, req, f, resp); refused != nil {
		resp.ErrorCode = refused.Code
		return resp.FetchResponse
	}
	h.noteFetch(r, resp)
	bytes := resp.bytes()
	h.Metrics.FetchedBytes.Add(float64(bytes))
	resp.ThrottleMillis = api.ThrottleMillis(h.Quotas.Throttle(r, access.Fetched, bytes))
	return resp
}

// withinQuota returns how many of the bytes that it asks for a fetch may be given.
func (h *Handlers) withinQuota(r *api.Request, maxBytes int64) int64 {
	if limit := h.Quotas.Limit(r, access.Fetched); limit > 0 {
		return int64(min(float64(maxBytes), limit*quotaFetch.Seconds()))
	}
	return maxBytes
}

func (h *Handlers) fetchInFull(ctx context.Context, r *api.Request, req *kmsg.FetchRequest, f reader.Fetch, resp *fetchResponse) {
	policy := h.Policy.Current()
	resp.targets = fetchTargets(req)
	h.route(ctx, r, resp.targets)
	h.read(ctx, r, f, policy, resp)
	h.replaceSession(r, req, resp)
}

// route finds the targets' partitions, and sends the client elsewhere for those that have moved.
func (h *Handlers) route(ctx context.Context, r *api.Request, targets []fetchTarget) {
	api.Resolve(ctx, h.Topics, r, targets)
	zone := h.Members.Routes().ZoneOf(r.ClientID)
	for i := range targets {
		if t := &targets[i]; t.Err == nil && h.nudgesFetch(r, zone, t.Partition) {
			t.Err = kerr.NotLeaderForPartition
		}
	}
}

// read gives each of the response's targets a result or an error. policy is the one under which the targets were allowed. If it
// has changed by the end of the wait, the ACLs are checked again.
func (h *Handlers) read(ctx context.Context, r *api.Request, f reader.Fetch, policy *access.Policy, resp *fetchResponse) {
	f.Wants = make([]reader.Want, 0, len(resp.targets))
	for _, t := range resp.targets {
		if t.Err != nil {
			f.MaxWait = 0
		} else {
			f.Wants = append(f.Wants, wantOf(t))
		}
	}
	reading, cancel := h.Drain.UntilSentAway(ctx)
	defer cancel()
	var read []reader.Result
	read, resp.release = h.Reader.Fetch(reading, f)

	leaving, recheck := h.Drain.TurnsAway(), h.Policy.Current() != policy // An ACL may have been deleted during the wait.
	resp.results = make([]reader.Result, len(resp.targets))
	for i := range resp.targets {
		if t := &resp.targets[i]; t.Err == nil {
			resp.results[i], t.Err, read = read[0], read[0].Err, read[1:]
			if errors.Is(t.Err, reader.ErrWaiting) {
				t.Err = nil // After an empty answer a client asks again at once, and so keeps its turn for a download.
			}
			if leaving {
				t.Err = kerr.NotLeaderForPartition
			}
			if recheck {
				t.Err = cmp.Or(r.Permit.Topic(t.Topic.Name), t.Err)
			}
		}
	}
	api.ExplainDeleted(ctx, h.Topics, r.Permit, resp.targets, metadata.ErrNotFound)
}

func wantOf(t fetchTarget) reader.Want {
	return reader.Want{Partition: t.Partition, Offset: t.Ask.offset, MaxBytes: t.Ask.maxBytes, Mirrored: t.Topic != nil && t.Topic.Mirrored()}
}

func fetchTargets(req *kmsg.FetchRequest) []fetchTarget {
	var targets []fetchTarget
	for _, t := range req.Topics {
		ref, asks := api.TopicRef{Name: t.Topic, ID: t.TopicID, ByID: req.Version >= 13}, make([]fetchAsk, len(t.Partitions))
		targets = slices.Grow(targets, len(t.Partitions))
		for i, p := range t.Partitions {
			asks[i] = fetchAsk{ledger.Offset(p.FetchOffset), int64(p.PartitionMaxBytes)}
			targets = append(targets, fetchTarget{Ref: ref, Index: p.Partition, Ask: &asks[i]})
		}
	}
	targets, _ = api.Distinct(targets, fetchTarget.Key)
	return targets
}
