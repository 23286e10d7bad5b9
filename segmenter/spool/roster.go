package spool

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/leases"
)

const (
	rosterInterval = 100 * time.Millisecond
	// A spool that has failed is shunned, and first probed after minShun. If it fails again soon after it has recovered,
	// that wait doubles, up to maxShun.
	minShun, maxShun = 250 * time.Millisecond, 16 * time.Second
	probeInterval    = time.Second
)

// A holder is a spool and the gateway through which it is reached.
type holder struct {
	peer.Spool
	id      segment.SpoolID
	lease   int64
	zone    string
	machine string // See machineOf.
}

func idsOf(holders []holder) []segment.SpoolID {
	ids := make([]segment.SpoolID, len(holders))
	for i, h := range holders {
		ids[i] = h.id
	}
	return ids
}

func (q *Quorum) holderAt(g leases.Lease) holder {
	h := holder{Spool: q.cfg.PeerAt(g), id: g.Spool, lease: g.Process, zone: g.Zone, machine: machineOf(g.Peer)}
	if q.isOwn(g.Spool) {
		h.Spool = q.Own()
	}
	return h
}

func (q *Quorum) isOwn(id segment.SpoolID) bool { return q.cfg.Folder != nil && id == q.cfg.Folder.id }

// A roster knows which spools can be given a segment. A spool that has failed is shunned: it gets only probes until it
// passes one. So it delays producers once, and not each time that it would have been chosen.
type roster struct {
	mu       sync.Mutex
	usable   []holder
	machines int // How many machines the usable spools are on.
	zones    int // How many zones have a spool that is not draining, whether or not it is usable.
	suspects map[int64]*suspicion
	sharing  sync.Once // Warns of spools that share a machine.
}

type suspicion struct {
	shunned, probing bool
	shun             time.Duration
	probeAt, cleared time.Time
}

// Copies returns how many spools can take a chunk now. Spools on one machine count as one. If the cluster has spools in
// several zones and the usable ones are all in one zone, Copies returns 0.
func (q *Quorum) Copies() int {
	r := &q.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.zones > 1 && !slices.ContainsFunc(r.usable, func(h holder) bool { return h.zone != r.usable[0].zone }) {
		return 0
	}
	return r.machines
}

// choose adds usable spools to chosen until it has n or none is left. It prefers the zone that has the fewest chosen spools,
// and after that this gateway's own spool. It never adds a second spool of one machine.
func (q *Quorum) choose(chosen []holder, n int) []holder {
	q.roster.mu.Lock()
	others := slices.Clone(q.roster.usable)
	q.roster.mu.Unlock()
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	crowding := func(h holder) (n int) {
		for _, c := range chosen {
			if c.zone == h.zone {
				n += 2
			}
		}
		if !q.isOwn(h.id) {
			n++
		}
		return n
	}
	for len(chosen) < n {
		if others = slices.DeleteFunc(others, func(h holder) bool { return h.failsWith(chosen) }); len(others) == 0 {
			break
		}
		chosen = append(chosen, slices.MinFunc(others, func(a, b holder) int { return crowding(a) - crowding(b) }))
	}
	return chosen
}

// usable returns those of the given spools that can take a segment.
func (q *Quorum) usable(ids []segment.SpoolID) []holder {
	q.roster.mu.Lock()
	defer q.roster.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(q.roster.usable), func(h holder) bool { return !slices.Contains(ids, h.id) })
}

// suspect shuns a spool until it passes a probe.
func (q *Quorum) suspect(h holder) {
	r := &q.roster
	r.mu.Lock()
	if r.suspects[h.lease] == nil {
		r.suspects[h.lease] = &suspicion{}
	}
	if s := r.suspects[h.lease]; !s.shunned {
		s.shun = min(2*s.shun, maxShun)
		if time.Since(s.cleared) > maxShun {
			s.shun = minShun
		}
		s.shunned, s.probeAt = true, time.Now().Add(s.shun)
	}
	r.mu.Unlock()
	q.review()
}

// review brings the roster up to date, and returns the spools that are to be probed.
func (q *Quorum) review() (due []holder) {
	r, gateways := &q.roster, q.cfg.Gateways()
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.suspects, func(lease int64, _ *suspicion) bool {
		return !slices.ContainsFunc(gateways, func(g leases.Lease) bool { return g.Process == lease })
	})
	zones := map[string]bool{}
	r.usable = r.usable[:0]
	for _, g := range gateways {
		if g.Spool == 0 || g.Draining {
			continue
		}
		zones[g.Zone] = true
		switch s := r.suspects[g.Process]; {
		case s != nil && s.shunned:
			if !s.probing && time.Now().After(s.probeAt) {
				due = append(due, q.holderAt(g))
			}
		case !slices.Contains(idsOf(r.usable), g.Spool):
			r.usable = append(r.usable, q.holderAt(g))
		}
	}
	r.zones, r.machines = len(zones), len(independent(r.usable))
	if r.machines < len(r.usable) {
		r.sharing.Do(func() {
			q.cfg.Logger.Warn("spools whose gateways advertise one peer host count as one copy", "spools", len(r.usable), "copies", r.machines)
		})
	}
	return due
}

func (q *Quorum) watchSpools(ctx context.Context) {
	var probes sync.WaitGroup
	defer probes.Wait()
	for running := true; running; running = pause.For(ctx, rosterInterval) {
		for _, h := range q.review() {
			q.roster.update(h, func(s *suspicion) { s.probing = true })
			probes.Go(func() {
				_, err := within(ctx, timeoutFor(0)/2, func(ctx context.Context) (any, error) { return nil, h.Probe(ctx) })
				if err != nil {
					q.fail(ctx, appending, "a spool still cannot take writes", "spool", h.id, "err", err)
				}
				q.roster.update(h, func(s *suspicion) {
					s.probing, s.shunned, s.probeAt, s.cleared = false, err != nil, time.Now().Add(probeInterval), time.Now()
				})
			})
		}
	}
}

func (r *roster) update(h holder, change func(*suspicion)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.suspects[h.lease]; s != nil {
		change(s)
	}
}
