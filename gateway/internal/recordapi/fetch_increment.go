package recordapi

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// In a fetch session (KIP-227), a request names only the partitions that the client has changed, and the response has only those
// with news. A session belongs to its connection, so a client that reconnects is told to start another.

const (
	openingEpoch, closingEpoch = 0, -1
	sessionVersion             = 7
)

// replaceSession closes or opens the connection's session, as a full fetch asks. If there is no room for a session, the client
// gets none and goes on with full fetches.
func (h *Handlers) replaceSession(r *api.Request, req *kmsg.FetchRequest, resp *fetchResponse) {
	state := stateOf(r)
	opens := req.Version >= sessionVersion && req.SessionEpoch == openingEpoch
	if opens || state.session != nil && state.session.id == req.SessionID {
		state.closeSession()
	}
	if !opens {
		return
	}
	state.session = newFetchSession(h.Views, h.Policy.Current(), h.SessionRoom, 1+rand.Int32N(math.MaxInt32), req.Version >= 13)
	if !state.session.follow(resp.targets) {
		state.closeSession()
		return
	}
	for i, t := range resp.targets {
		state.session.all[t.Key()].noteSent(t.Err, resp.results[i])
	}
	resp.SessionID = state.session.id
}

// fetchIncrement serves a fetch in a session. It returns an error if the request does not match the connection's session.
func (h *Handlers) fetchIncrement(
	ctx context.Context, r *api.Request, req *kmsg.FetchRequest, f reader.Fetch, resp *fetchResponse,
) *kerr.Error {
	state := stateOf(r)
	if refused := state.advanceSession(req); refused != nil {
		return refused
	}
	s := state.session
	h.lookUpPartitions(ctx, r, s)
	err := h.awaitNews(ctx, s, f)
	if h.Drain.TurnsAway() {
		s.failAll(kerr.NotLeaderForPartition)
	} else if err != nil {
		s.failAll(err)
	}
	resp.targets, f.MaxWait = targetsOf(s.window), 0
	h.read(ctx, r, f, s.policy, resp)
	resp.targets, resp.results = s.keepNews(resp.targets, resp.results)
	resp.SessionID = s.id
	if len(s.all) == 0 {
		resp.SessionID = 0
		state.closeSession()
	}
	return nil
}

func (c *connState) advanceSession(req *kmsg.FetchRequest) *kerr.Error {
	s := c.session
	switch {
	case s == nil || s.id != req.SessionID:
		return kerr.FetchSessionIDNotFound
	case s.epoch != req.SessionEpoch:
		return kerr.InvalidFetchSessionEpoch
	case s.byID != (req.Version >= 13):
		return kerr.FetchSessionTopicIDError
	}
	s.epoch = s.epoch%math.MaxInt32 + 1
	if !s.follow(fetchTargets(req)) {
		c.closeSession()
		return kerr.FetchSessionIDNotFound
	}
	s.forget(req.ForgottenTopics)
	return nil
}

// lookUpPartitions looks up the session's partitions that are new or have failed. If an ACL or a route has changed, it looks up
// all of them.
func (h *Handlers) lookUpPartitions(ctx context.Context, r *api.Request, s *fetchSession) {
	policy, zone := h.Policy.Current(), h.Members.Routes().ZoneOf(r.ClientID)
	changed := policy != s.policy
	for shard, routed := range s.shards {
		if h.routeLeft(r, zone, shard, routed) {
			changed, s.shards[shard] = true, time.Now()
		}
	}
	s.policy = policy
	if changed {
		for _, p := range s.all {
			s.requireLookup(p)
		}
	}
	if version := h.Topics.Version(); version != s.topicsVersion {
		s.topicsVersion = version
		for _, p := range s.all {
			if p.Topic != nil && p.Topic.Mirrored() {
				s.requireLookup(p) // It may have been promoted.
			}
		}
	}
	targets := targetsOf(s.toLookUp)
	h.route(ctx, r, targets)
	for i, p := range s.toLookUp {
		s.applyLookup(p, targets[i])
	}
	s.toLookUp = nil
}

// awaitNews waits until the session's window has enough for the fetch, the fetch's time is up, or the gateway drains.
func (h *Handlers) awaitNews(ctx context.Context, s *fetchSession, f reader.Fetch) error {
	ctx, cancel := h.Drain.UntilSentAway(ctx)
	defer cancel()
	_, err := h.Reader.Await(ctx, f, sessionWaiter{s, f})
	return err
}

// A sessionWaiter is the reader.Waiter of one fetch in a session. Each check also fills the session's window.
type sessionWaiter struct {
	session *fetchSession
	fetch   reader.Fetch
}

func (w sessionWaiter) Satisfied() bool { return w.session.gather(w.fetch) }

// ToConfirm names one partition in each of the session's shards, since confirming a partition confirms its whole shard.
func (w sessionWaiter) ToConfirm() (oneOfEach []ledger.Partition) {
	for shard := range w.session.shards {
		oneOfEach = append(oneOfEach, ledger.Partition{Shard: shard})
	}
	return oneOfEach
}

func (w sessionWaiter) StillSatisfied([]journal.LogState) bool { return w.Satisfied() }

func (w sessionWaiter) Changed() <-chan struct{} { return w.session.watch.Changed() }
