package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/core"
)

// phase says how far a classic group's rebalance has come. It is stored, so its values must not change.
type phase int8

const (
	empty      phase = iota
	preparing        // Joins are held until every member has sent one.
	completing       // Syncs are held until the leader has sent the assignments.
	stable
)

type classicState struct {
	phase        phase
	protocolType string
	protocol     string
	leader       string

	pending   map[string]*core.Timer // The ids that were handed out and not used yet, with their expiry.
	deadline  core.Timer             // Ends the wait for joins while preparing, and the wait for syncs afterwards.
	joined    int                    // How many members have a held join.
	gathering bool                   // The initial delay is running.
}

// rebalance starts a rebalance unless the group is already waiting for joins. It ends that wait if every member has joined.
func (g *Group) rebalance(env Env) {
	from := g.classic.phase
	if from != preparing {
		g.classic.phase, g.dirty = preparing, true
		for _, m := range g.sortedMembers() {
			if m.heldSync != nil {
				g.refuseSync(m.takeSync(), kerr.RebalanceInProgress)
				g.keepAlive(env, m)
			}
		}
		g.awaitJoins(env)
	}
	switch {
	case from != empty:
		g.completeJoinsIfAllIn(env)
	case env.InitialDelay > 0:
		g.gather(env, env.InitialDelay, g.rebalanceTimeout()-env.InitialDelay)
	default:
		g.completeJoins(env)
	}
}

// gather delays the first rebalance of an empty group, so that more members can join it. If any did, it waits again, until the
// spare time is used up.
func (g *Group) gather(env Env, delay, spare time.Duration) {
	g.classic.gathering = true
	before := len(g.members)
	g.timers.Start(&g.classic.deadline, env.Now, delay, func(env Env) {
		if len(g.members) > before && spare > 0 {
			g.gather(env, min(env.InitialDelay, spare), spare-delay)
		} else {
			g.completeJoins(env)
		}
	})
}

func (g *Group) awaitJoins(env Env) {
	g.timers.Start(&g.classic.deadline, env.Now, g.rebalanceTimeout(), g.completeJoins)
}

func (g *Group) completeJoinsIfAllIn(env Env) {
	c := &g.classic
	if c.phase == preparing && !c.gathering && c.joined == len(g.members) && len(c.pending) == 0 {
		g.completeJoins(env)
	}
}

// completeJoins ends the wait for joins, and starts the next generation. Dynamic members that have not rejoined are removed. A
// static member that has not rejoined stays until its session ends.
func (g *Group) completeJoins(env Env) {
	c := &g.classic
	c.gathering = false
	g.timers.Stop(&c.deadline)
	var joined []*member
	for _, m := range g.sortedMembers() {
		if m.heldJoin != nil {
			joined = append(joined, m)
		} else if m.instanceID == nil {
			g.remove(m)
		}
	}
	switch {
	case len(g.members) == 0:
		g.epoch, g.emptySince, g.dirty = g.epoch+1, env.Now, true
		c.phase, c.protocol, c.leader = empty, "", ""
	case len(joined) == 0:
		g.awaitJoins(env) // Only absent static members are left, and none of them can lead.
	default:
		g.startGeneration(env, joined)
	}
}

func (g *Group) startGeneration(env Env, joined []*member) {
	c := &g.classic
	g.epoch, g.dirty = g.epoch+1, true
	c.phase, c.protocol = completing, g.electProtocol()
	if !slices.Contains(joined, g.members[c.leader]) {
		c.leader = joined[0].id
	}
	for _, m := range joined {
		g.reply(g.takeJoin(m), g.joinResponse(m))
		g.keepAlive(env, m)
	}
	g.awaitSyncs(env)
}

// electProtocol lets each member vote for its favourite among the protocols that all support.
func (g *Group) electProtocol() string {
	votes := map[string]int{}
	for _, m := range g.members {
		name, _ := g.census.commonProtocol(m.protocols)
		votes[name]++
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(votes)), func(a, b string) int { return votes[a] - votes[b] })
}

func (g *Group) awaitSyncs(env Env) {
	for _, m := range g.members {
		m.owesSync = true
	}
	g.timers.Start(&g.classic.deadline, env.Now, g.rebalanceTimeout(), g.evictUnsynced)
}

func (g *Group) evictUnsynced(env Env) {
	before := len(g.members)
	for _, m := range g.sortedMembers() {
		if m.owesSync {
			g.remove(m)
		}
	}
	if len(g.members) < before {
		g.rebalance(env)
	}
}

// resumeRebalance starts the deadline of a rebalance that was under way when the group was restored, since timers are not stored.
func (g *Group) resumeRebalance(env Env) {
	switch {
	case g.classic.deadline.Running():
	case g.classic.phase == preparing:
		g.awaitJoins(env)
	case g.classic.phase == completing:
		g.awaitSyncs(env)
	}
}

func (g *Group) rebalanceTimeout() (longest time.Duration) {
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}
