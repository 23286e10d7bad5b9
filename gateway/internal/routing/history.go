package routing

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// followDelay is how long a shard must have been routed elsewhere before its clients are made to follow it.
const followDelay = 5 * time.Second

// A history is what this gateway remembers of earlier routes.
type history struct {
	// led is when this gateway last led each shard, by the clients' zone. It has each zone that has gateways, and "" for the
	// clients of no zone.
	led     map[string]*[ledger.Shards]time.Time
	moves   moves
	serving []int32 // The gateways that have slots in the newest routes.
}

// after returns the history of a node once r has become its routes. The receiver is nil the first time.
func (h *history) after(r *Routes, node int32, now time.Time) *history {
	next := history{led: map[string]*[ledger.Shards]time.Time{}, serving: r.byLease().serving}
	switch {
	case h != nil:
		next.moves = h.moves.after(r, node, now)
	case len(r.Gateways) > 1:
		next.moves = moves{}.after(r, node, now)
	default:
		next.moves = moves{}.after(r, node, time.Time{}) // The first gateway takes over from nobody.
	}
	for _, zone := range append(slices.Collect(maps.Keys(r.zones)), "") {
		var led [ledger.Shards]time.Time
		if h != nil {
			led = *cmp.Or(h.led[zone], h.led[""]) // Until a zone has gateways, its clients are routed like those of none.
		}
		for shard := range ledger.Shard(ledger.Shards) {
			if r.In(zone).Leader(shard) == node {
				led[shard] = now
			}
		}
		next.led[zone] = &led
	}
	return &next
}

// Left returns when this gateway last led a shard for a zone's clients. It reports true only if the shard has been routed
// elsewhere for longer than followDelay, so that clients that are still here should be made to follow it.
func (m *Membership) Left(zone string, shard ledger.Shard) (at time.Time, overdue bool) {
	led := m.history.Load().led[zone]
	if led == nil || m.Routes().In(zone).Leader(shard) == m.NodeID() {
		return at, false
	}
	return led[shard], time.Since(led[shard]) > followDelay
}
