// Package routing decides which gateway serves what. Each gateway holds a lease on a node id, and the routes follow from the live leases.
package routing

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/leases"
)

// Routes says which gateway clients should use for each shard and slot. It is a pure function of the live gateways and of which
// have died, so all of them give the same answer. A shard's route is only advice: any gateway serves any partition.
type Routes struct {
	// Gateways is every live gateway, by node id. A gateway that drains is listed until it has answered its last request, because
	// some clients hang up on a broker as soon as it is no longer listed.
	Gateways []leases.Lease

	serving []int32
	leaders [ledger.Shards]int // Indexes into serving.
	zones   map[string]*Routes
	leased  *Routes // The routes before the dead were left out, or nil if none was.
}

// NewRoutes routes the shards to gateways, which are sorted by node id.
func NewRoutes(gateways []leases.Lease) *Routes {
	r := &Routes{Gateways: gateways, zones: map[string]*Routes{}}
	anyStays := slices.ContainsFunc(gateways, func(g leases.Lease) bool { return !g.Draining })
	for _, g := range gateways {
		if !g.Draining || !anyStays {
			r.serving = append(r.serving, g.NodeID)
			if g.Zone != "" {
				r.zones[g.Zone] = cmp.Or(r.zones[g.Zone], &Routes{Gateways: gateways})
				r.zones[g.Zone].serving = append(r.zones[g.Zone].serving, g.NodeID)
			}
		}
	}
	if len(r.serving) > 0 {
		r.assign()
	}
	for _, zoned := range r.zones {
		zoned.assign()
	}
	return r
}

// without returns routes in which the dead lead no shard. The shards go where they will stay once those leases have run out.
//
// The dead keep their slots, since nobody can claim those yet. So they also stay among the Gateways: a client that did not know of
// them would take the others' lists of groups for complete.
func (r *Routes) without(dead func(leases.Lease) bool) *Routes {
	alive := slices.DeleteFunc(slices.Clone(r.Gateways), dead)
	if len(alive) == 0 || len(alive) == len(r.Gateways) {
		return r
	}
	next := NewRoutes(alive)
	next.Gateways, next.leased = r.Gateways, r
	for _, zoned := range next.zones {
		zoned.Gateways = r.Gateways
	}
	return next
}

// byLease returns the routes that follow from the leases alone.
func (r *Routes) byLease() *Routes { return cmp.Or(r.leased, r) }

// Coordinator returns the gateway that a slot is routed to. Slots have no zones, so r must not come from In.
func (r *Routes) Coordinator(slot ledger.Shard) int32 { return r.byLease().Leader(slot) }

// In returns the routes for the clients of a zone. They use only that zone's gateways, or all gateways if the zone has none.
func (r *Routes) In(zone string) *Routes { return cmp.Or(r.zones[zone], r) }

// AllToOne returns routes in which one gateway leads every shard. That gateway is chosen by a hash of client, so clients are
// spread out, and few of them move when the list of gateways changes.
func (r *Routes) AllToOne(client string) *Routes {
	key := uint64(crc32.ChecksumIEEE([]byte(client))) << 32
	chosen := slices.MaxFunc(r.serving, func(a, b int32) int { return cmp.Compare(mix(key|uint64(a)), mix(key|uint64(b))) })
	one := *r
	for shard := range one.leaders {
		one.leaders[shard] = slices.Index(r.serving, chosen)
	}
	return &one
}

// assign gives each shard a leader, by rendezvous hashing with a cap. Every pair of a shard and a gateway has a fixed score, and
// pairs are tried in the order of their scores, so few shards move when the list of gateways changes. The cap keeps every gateway
// within one shard of the others.
func (r *Routes) assign() {
	type pair struct {
		shard, gateway int
		score          uint64
	}
	pairs := make([]pair, 0, ledger.Shards*len(r.serving))
	for shard := range ledger.Shards {
		for gateway, node := range r.serving {
			pairs = append(pairs, pair{shard, gateway, mix(uint64(node)<<16 | uint64(shard))})
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int { return cmp.Compare(a.score, b.score) })

	share, spare := ledger.Shards/len(r.serving), ledger.Shards%len(r.serving)
	load := make([]int, len(r.serving))
	var routed [ledger.Shards]bool
	for _, p := range pairs {
		if routed[p.shard] || load[p.gateway] > share || load[p.gateway] == share && spare == 0 {
			continue
		}
		if load[p.gateway] == share {
			spare--
		}
		routed[p.shard], r.leaders[p.shard] = true, p.gateway
		load[p.gateway]++
	}
}

// mix is SplitMix64's finalizer. Gateways of different versions must agree on it.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// MaxReplicas bounds a topic's replication factor, because the size of a Metadata response grows in proportion to it.
const MaxReplicas = 16

// Replicas returns a shard's leader and then the next gateways, n in all. If there are fewer than n gateways, their ids repeat.
// The list cannot be shorter, because tools take its length for the replication factor. It cannot have made-up ids, because
// clients look each one up among the brokers.
func (r *Routes) Replicas(shard ledger.Shard, n int) []int32 {
	replicas := make([]int32, min(n, MaxReplicas)) // The first release accepted any factor.
	for i := range replicas {
		replicas[i] = r.serving[(r.leaders[shard]+i)%len(r.serving)]
	}
	return replicas
}

// Leader returns the gateway that a shard is routed to.
func (r *Routes) Leader(shard ledger.Shard) int32 { return r.serving[r.leaders[shard]] }

// Controller returns the gateway that admin clients should use.
func (r *Routes) Controller() int32 { return r.serving[0] }

// Sharer returns the gateway of a zone that loads a fresh segment for the zone's other gateways. That is the segment's writer if
// it is in the zone, since it has the segment in memory. Otherwise it is chosen by a hash, so that all of them agree. Only
// gateways for which willing is true count, and Sharer reports false if it finds none.
func (r *Routes) Sharer(zone string, id segment.ID, willing func(leases.Lease) bool) (sharer leases.Lease, found bool) {
	var best uint64
	for _, g := range r.Gateways {
		if g.Zone != zone || !willing(g) {
			continue
		}
		if g.Writer == id.Writer {
			return g, true
		}
		if score := mix(mix(uint64(id.Writer)+uint64(id.Number)) + uint64(g.NodeID)); !g.Draining && score >= best {
			sharer, found, best = g, true, score
		}
	}
	return sharer, found
}
