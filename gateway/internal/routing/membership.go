package routing

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
)

const (
	joinRetry = 250 * time.Millisecond
	// joinTimeout is long enough for a dead process's lease to run out.
	joinTimeout = 2 * metadata.LeaseTerm
)

var errTaken = errors.New("is held by a running gateway")

// Config says how a gateway joins.
type Config struct {
	Leases    *leases.Store
	NodeID    int32 // 0 means the id that these addresses last had, or else the lowest that is free.
	Addresses []string
	Peer      string
	Zone      string
	Spool     segment.SpoolID
	Logger    *slog.Logger
	// AwaitDeath returns true once another gateway seems to have died, or false once ctx ends.
	AwaitDeath func(ctx context.Context, g leases.Lease) bool
}

// A Membership is this gateway's lease, and what it knows of the other live gateways.
type Membership struct {
	cfg     Config
	nodeID  atomic.Int32
	routes  atomic.Pointer[Routes]
	history atomic.Pointer[history]
	// renewed is when the last renewal that succeeded began.
	renewed atomic.Pointer[time.Time]
	// departed is when a gateway last left the routes. It is nil until one has.
	departed atomic.Pointer[time.Time]

	mu    sync.Mutex // Allows one renewal at a time, so that an older renewal cannot undo a drain.
	lease leases.Lease
	list  liveList

	// routing guards the fields below, and changes of routes. It is taken after mu, and is never held while waiting for Postgres.
	routing sync.Mutex
	died    map[int64]time.Time // When each process that is left out of the routes seemed to die.
}

// Join takes a lease on a node id. If another process has that id, Join waits up to joinTimeout for its lease to run out.
func Join(ctx context.Context, cfg Config) (*Membership, error) {
	m := &Membership{cfg: cfg, died: map[int64]time.Time{}, lease: leases.Lease{
		Process: rand.Int64(), Addresses: cfg.Addresses, Peer: cfg.Peer, Zone: cfg.Zone, Spool: cfg.Spool,
	}}
	all, err := cfg.Leases.List(ctx)
	if err != nil {
		return nil, err
	}
	m.lease.NodeID = m.chooseNodeID(all)
	for began, told := time.Now(), false; ; told = true {
		if err := m.renew(ctx); !errors.Is(err, errTaken) || time.Since(began) > joinTimeout {
			return m, err
		} else if !told {
			cfg.Logger.Info("waiting for a lease to run out", "node", m.lease.NodeID)
		}
		if !pause.For(ctx, joinRetry) {
			return nil, ctx.Err()
		}
	}
}

// chooseNodeID returns the configured id if there is one. Otherwise a gateway that restarts takes its old id, since clients go
// wrong when two ids have one address. A new gateway takes the lowest id that is free.
func (m *Membership) chooseNodeID(all []leases.Lease) int32 {
	if m.cfg.NodeID != 0 {
		return m.cfg.NodeID
	}
	free := int32(1)
	for _, l := range all {
		if slices.Equal(l.Addresses, m.cfg.Addresses) {
			return l.NodeID
		}
		if l.NodeID == free && !l.Expired {
			free++
		}
	}
	return free
}

// Run renews the lease and watches the other gateways until ctx ends, and then gives the lease up.
// While Postgres cannot be reached, the last routes stay in use.
func (m *Membership) Run(ctx context.Context) error {
	ticker := time.NewTicker(leases.RenewInterval)
	defer ticker.Stop()
	others := watches{stops: map[int64]context.CancelFunc{}}
	defer others.running.Wait()
	for {
		others.follow(ctx, slices.DeleteFunc(slices.Clone(m.Gateways()), m.IsOwn), m.watch)
		select {
		case <-ticker.C:
			if err := m.renew(ctx); errors.Is(err, errTaken) {
				m.cfg.Logger.Warn("lost the lease", "err", err)
			}
		case <-ctx.Done():
			if err := m.cfg.Leases.Release(context.WithoutCancel(ctx), m.lease.Process); err != nil {
				m.cfg.Logger.Warn("cannot give up the lease; it will run out", "err", err)
			}
			return nil
		}
	}
}

func (m *Membership) renew(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	began := time.Now()
	all, err := m.cfg.Leases.Renew(ctx, &m.lease)
	if err != nil {
		return err
	}
	m.noteLeases(m.list.update(all, time.Now()), began)
	i := slices.IndexFunc(all, func(l leases.Lease) bool { return l.NodeID == m.lease.NodeID })
	if i >= 0 && all[i].Process != m.lease.Process {
		m.nodeID.Store(0)
		m.lease.NodeID = m.chooseNodeID(all)
		return fmt.Errorf("node id %d %w that advertises %v", all[i].NodeID, errTaken, all[i].Addresses)
	}
	m.renewed.Store(&began)
	m.nodeID.Store(m.lease.NodeID)
	m.history.Store(m.history.Load().after(m.Routes(), m.lease.NodeID, time.Now()))
	return nil
}

// reroute makes leased the routes, less the gateways that seem dead. The caller holds the routing lock.
func (m *Membership) reroute(leased *Routes) {
	next := leased.without(func(g leases.Lease) bool { return !m.died[g.Process].IsZero() })
	left := func(node int32) bool { return !slices.Contains(next.serving, node) }
	if last := m.Routes(); last != nil && slices.ContainsFunc(last.serving, left) {
		m.departed.Store(new(time.Now()))
	}
	m.routes.Store(next)
}

// LastDeparture returns when this gateway last saw any gateway leave the routes, or the zero time if it never has.
func (m *Membership) LastDeparture() time.Time {
	if at := m.departed.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// Drain asks every gateway to stop routing clients here, and reports whether another can take them.
func (m *Membership) Drain(ctx context.Context) (othersServe bool) {
	m.mu.Lock()
	m.lease.Draining = true
	m.mu.Unlock()
	if err := m.renew(ctx); err != nil {
		m.cfg.Logger.Warn("cannot announce the drain", "err", err)
	}
	return slices.ContainsFunc(m.Routes().serving, func(id int32) bool { return id != m.NodeID() })
}

// NodeID is this gateway's id, or 0 while another process has the lease on it.
func (m *Membership) NodeID() int32 { return m.nodeID.Load() }

// Held reports whether the lease is surely still this gateway's.
func (m *Membership) Held() bool {
	return m.NodeID() != 0 && time.Since(*m.renewed.Load()) < metadata.LeaseTerm
}

// Routes returns the current routes.
func (m *Membership) Routes() *Routes { return m.routes.Load() }

// Gateways returns the live gateways, by node id.
func (m *Membership) Gateways() []leases.Lease { return m.Routes().Gateways }

// Process returns the random number of this process's lease.
func (m *Membership) Process() int64 { return m.lease.Process }

// Alive reports whether the process is among the live gateways.
func (m *Membership) Alive(process int64) bool {
	return slices.ContainsFunc(m.Gateways(), func(g leases.Lease) bool { return g.Process == process })
}

// IsOwn reports whether a lease is this process's.
func (m *Membership) IsOwn(l leases.Lease) bool { return l.Process == m.lease.Process }

// RoutedHere reports whether this gateway leads the shard.
func (m *Membership) RoutedHere(shard ledger.Shard) bool {
	return m.Routes().Leader(shard) == m.NodeID()
}

// Coordinates reports whether the slot is routed to this gateway.
func (m *Membership) Coordinates(slot ledger.Shard) bool {
	return m.Routes().Coordinator(slot) == m.NodeID()
}

// A liveList decides which leases count as live. After an outage of Postgres every lease has run out, although the gateways may
// all be running. So no gateway is dropped until Postgres has been back for a whole lease term, in which each could renew.
type liveList struct {
	live                  []leases.Lease
	updated, inTouchSince time.Time
}

func (l *liveList) update(all []leases.Lease, now time.Time) []leases.Lease {
	if now.Sub(l.updated) > 2*leases.RenewInterval {
		l.inTouchSince = now
	}
	lenient := now.Sub(l.inTouchSince) < metadata.LeaseTerm
	var live []leases.Lease
	for _, lease := range all {
		wasLive := slices.ContainsFunc(l.live, func(old leases.Lease) bool { return old.Process == lease.Process })
		if !lease.Expired || lenient && wasLive {
			live = append(live, lease)
		}
	}
	if len(live) > 0 {
		l.live = live
	}
	l.updated = now
	return l.live
}
