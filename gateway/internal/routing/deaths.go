package routing

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/leases"
)

// A gateway that seems dead loses its shards without waiting for its lease to run out. It may only be out of this gateway's reach,
// so it gets them back if it renews the lease.

// deathPace is the least time between two deaths of one process. It keeps a link that comes and goes from moving the routes each time.
const deathPace = time.Minute

// watches runs a goroutine for each of a changing set of gateways.
type watches struct {
	running sync.WaitGroup
	stops   map[int64]context.CancelFunc // By process.
}

// follow starts watch for the gateways that are new, and ends it for those that are no longer listed.
func (w *watches) follow(ctx context.Context, gateways []leases.Lease, watch func(context.Context, leases.Lease)) {
	for process, stop := range w.stops {
		if !slices.ContainsFunc(gateways, func(g leases.Lease) bool { return g.Process == process }) {
			stop()
			delete(w.stops, process)
		}
	}
	for _, g := range gateways {
		if w.stops[g.Process] == nil {
			watching, stop := context.WithCancel(ctx)
			w.stops[g.Process] = stop
			w.running.Go(func() { watch(watching, g) })
		}
	}
}

func (m *Membership) watch(ctx context.Context, g leases.Lease) {
	for m.cfg.AwaitDeath(ctx, g) {
		m.noteDeath(g)
		m.cfg.Logger.Info("a gateway no longer takes connections; its partitions go to the others", "node", g.NodeID, "peer", g.Peer)
		if !pause.For(ctx, deathPace) {
			return
		}
	}
}

func (m *Membership) noteDeath(g leases.Lease) {
	m.routing.Lock()
	defer m.routing.Unlock()
	m.died[g.Process] = time.Now()
	m.reroute(m.Routes().byLease())
}

// noteLeases routes by the live leases, which Postgres was asked for at the given time.
func (m *Membership) noteLeases(live []leases.Lease, asked time.Time) {
	m.routing.Lock()
	defer m.routing.Unlock()
	maps.DeleteFunc(m.died, func(process int64, died time.Time) bool {
		i := slices.IndexFunc(live, func(g leases.Lease) bool { return g.Process == process })
		return i < 0 || !live[i].Expired && asked.Add(-live[i].Age).After(died)
	})
	m.reroute(NewRoutes(live))
}
