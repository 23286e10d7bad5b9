package gateway

import (
	"context"
	"crypto/tls"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/leases"
)

const (
	// hintPace is the least time between hints to one peer. A gateway refreshes no more often than this, so more hints would not
	// help.
	hintPace    = 5 * time.Millisecond
	hintTimeout = time.Second
	// interestMemory is how long a peer's list of watched shards is trusted. Meanwhile it gets no hints about other shards, and
	// learns of their commits from its own poll.
	interestMemory = 250 * time.Millisecond
)

func (s *server) peerAt(g leases.Lease) peer.Peer { return s.peers.At(g.Peer, g.Zone, g.Spool) }

// sharer picks the gateway of this zone that loads a fresh segment for the others. elsewhere is false if this gateway must load
// it.
func (s *server) sharer(id segment.ID) (_ peer.Peer, elsewhere bool) {
	g, found := s.members.Routes().Sharer(s.cfg.Zone, id, func(g leases.Lease) bool { return !s.peerAt(g).Silent() })
	return s.peerAt(g), found && !s.members.IsOwn(g)
}

func (s *server) servePeers(ctx context.Context) error {
	server := peer.Server{
		TLS: &tls.Config{GetConfigForClient: s.peerTLSFor}, Logger: s.log,
		Fresh: s.reader.Share, Status: func() any { return s.status() }, Serving: s.serving, Share: s.owners.Serve, Traffic: s.serveTraffic,
		Lags: func(keys []string) any { return s.lags.Of(keys) },
		Hint: func(appended uint64) uint64 { return uint64(s.store.Views.Hint(ledger.ShardSet(appended))) },
	}
	if s.folder != nil {
		server.SpoolID, server.Spool, server.List = s.folder.ID(), s.quorum.Own(), s.folder.List
	}
	return server.Run(ctx, s.peerListener)
}

// A follower is a peer that is told of this gateway's commits, so that fetches there need not wait for its poll.
type follower struct {
	mu       sync.Mutex
	untold   ledger.ShardSet
	watched  ledger.ShardSet
	answered time.Time
	telling  bool
}

func (s *server) sendHints(ctx context.Context) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	followers := map[int64]*follower{}
	for {
		appended, err := s.store.Views.NextAppends(ctx)
		if err != nil {
			return nil
		}
		live := map[int64]*follower{}
		for _, g := range s.members.Gateways() {
			if s.members.IsOwn(g) {
				continue
			}
			f := followers[g.Process]
			if f == nil {
				f = &follower{}
			}
			live[g.Process] = f
			if f.note(appended) {
				calls.Go(func() { f.tell(ctx, s.peerAt(g)) })
			}
		}
		followers = live
	}
}

// note records shards to tell the follower about. It reports whether the caller must start a goroutine that calls tell.
func (f *follower) note(appended ledger.ShardSet) (start bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if appended&f.watched == 0 && time.Since(f.answered) < interestMemory {
		return false
	}
	start = !f.telling
	f.untold, f.telling = f.untold|appended, true
	return start
}

func (f *follower) tell(ctx context.Context, p peer.Peer) {
	for {
		f.mu.Lock()
		untold := f.untold
		f.untold, f.telling = 0, untold != 0
		f.mu.Unlock()
		if untold == 0 {
			return
		}
		began := time.Now()
		calling, cancel := context.WithTimeout(ctx, hintTimeout)
		watched, _ := p.Hint(calling, uint64(untold)) // A peer that fails counts as watching nothing.
		cancel()
		f.mu.Lock()
		f.watched, f.answered = ledger.ShardSet(watched), time.Now()
		f.mu.Unlock()
		pause.For(ctx, hintPace-time.Since(began))
	}
}
