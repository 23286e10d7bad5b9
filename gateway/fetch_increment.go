package gateway

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
)

// Fetches in a session (KIP-227) name only what has changed, and are answered only for that.
// A session belongs to its connection, so a client that reconnects is told to start another.

const (
	openingEpoch, closingEpoch = 0, -1
	sessionVersion             = 7
)

// replaceSession follows a full fetch. Without room for a session, the client goes on with full fetches.
func (c *conn) replaceSession(req *kmsg.FetchRequest, resp *fetchResponse) {
	opens := req.Version >= sessionVersion && req.SessionEpoch == openingEpoch
	if opens || c.fetches != nil && c.fetches.id == req.SessionID {
		c.closeSession()
	}
	if !opens {
		return
	}
	c.fetches = newFetchSession(c.store, c.sessionRoom, 1+rand.Int32N(math.MaxInt32), req.Version >= 13)
	if !c.fetches.follow(resp.targets) {
		c.closeSession()
		return
	}
	for i, t := range resp.targets {
		c.fetches.all[t.key()].tell(t.err, resp.results[i])
	}
	resp.SessionID = c.fetches.id
}

func (c *conn) closeSession() {
	if c.fetches != nil {
		c.fetches.close()
		c.fetches = nil
	}
}

func (c *conn) fetchIncrement(ctx context.Context, req *kmsg.FetchRequest, f reader.Fetch, resp *fetchResponse) *kerr.Error {
	if refused := c.advanceSession(req); refused != nil {
		return refused
	}
	s := c.fetches
	c.settleDoubts(ctx, s)
	if err := c.awaitNews(ctx, s, f); c.drain.turnsAway() {
		s.failAll(kerr.NotLeaderForPartition)
	} else if err != nil {
		s.failAll(err)
	}
	resp.targets, f.MaxWait = targetsOf(s.window), 0
	c.read(ctx, f, s.policy, resp)
	resp.targets, resp.results = s.keepNews(resp.targets, resp.results)
	if resp.SessionID = s.id; len(s.all) == 0 {
		resp.SessionID = 0
		c.closeSession()
	}
	return nil
}

func (c *conn) advanceSession(req *kmsg.FetchRequest) *kerr.Error {
	s := c.fetches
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

// settleDoubts looks up the partitions that are new or have failed, and all of them once an ACL or a route has changed.
func (c *conn) settleDoubts(ctx context.Context, s *fetchSession) {
	policy, zone := c.store.Policy(), c.members.Routes().ZoneOf(c.clientID)
	changed := policy != s.policy
	for shard, routed := range s.shards {
		if c.routeLeft(zone, shard, routed) {
			changed, s.shards[shard] = true, time.Now()
		}
	}
	if s.policy = policy; changed {
		for _, p := range s.all {
			s.doubt(p)
		}
	}
	targets := targetsOf(s.doubted)
	c.route(ctx, targets)
	for i, p := range s.doubted {
		s.place(p, targets[i])
	}
	s.doubted = nil
}

// awaitNews returns once the session's window is to be answered. As with a full fetch,
// that a partition has nothing new rests on a look at Postgres that began after the fetch arrived.
func (c *conn) awaitNews(ctx context.Context, s *fetchSession, f reader.Fetch) error {
	ctx, cancel := c.untilSentAway(ctx)
	defer cancel()
	deadline := f.Arrived.Add(f.MaxWait)
	due := func() bool { return s.gather(f) || !time.Now().Before(deadline) }
	for {
		if due() {
			var oneOfEach []ledger.Partition
			for shard := range s.shards {
				oneOfEach = append(oneOfEach, ledger.Partition{Shard: shard})
			}
			if _, err := c.reader.Logs(ctx, oneOfEach, f.Arrived); err != nil || due() {
				return err
			}
		}
		select {
		case <-s.watch.Changed():
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
