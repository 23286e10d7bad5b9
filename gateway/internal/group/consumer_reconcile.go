package group

import (
	"maps"
	"slices"

	"github.com/silt/silt/gateway/internal/group/core"
)

// progress is how far a member of a consumer group has come towards its target. Its maps are never modified.
type progress struct {
	epoch         int32
	previousEpoch int32
	assigned      grants
	revoking      grants // No longer assigned, but the member holds them until it reports that it has let go.
	awaiting      bool   // Part of its target was still held by others.
}

func (g *Group) reconciled(m *member) bool {
	return m.epoch == g.consumer.assignmentEpoch && len(m.revoking) == 0 && !m.awaiting
}

// reconcile moves a member one step towards its target. The member first gives up the partitions that it must, and stays in its
// old epoch until it has. Only then does it move to the new epoch and gain the partitions that are free.
func (g *Group) reconcile(m *member, owned reportedPartitions, resubscribed bool) {
	subscribed := func(p partition) bool { return g.census.interests.covers(m.subscription, p.topic) }
	if owned.mayInclude(m.revoking) {
		if resubscribed {
			kept, lost := m.assigned.split(subscribed)
			maps.Copy(lost, m.revoking)
			g.setProgress(m, progress{epoch: m.epoch, assigned: kept, revoking: lost})
		}
		return
	}
	if g.reconciled(m) && !resubscribed {
		return
	}
	kept, lost := m.assigned.split(func(p partition) bool {
		_, targeted := slices.BinarySearch(m.target[p.topic], p.index)
		return targeted && subscribed(p)
	})
	if owned.mayInclude(lost) {
		g.setProgress(m, progress{epoch: m.epoch, assigned: kept, revoking: lost})
		return
	}
	next := progress{epoch: g.consumer.assignmentEpoch, assigned: kept}
	for _, p := range g.missing(m) {
		if g.heldByOthers(m, p) {
			next.awaiting = true
		} else {
			next.assigned[p] = next.epoch
		}
	}
	g.setProgress(m, next)
}

// missing returns the partitions of the member's target that are not yet assigned to it, in no particular order.
func (g *Group) missing(m *member) (missing []partition) {
	for topic, indexes := range m.target {
		if !g.census.interests.covers(m.subscription, topic) {
			continue // The member has stopped subscribing to this topic since its target was computed.
		}
		for _, index := range indexes {
			if p := (partition{topic, index}); !m.assigned.has(p) {
				missing = append(missing, p)
			}
		}
	}
	return missing
}

func (g *Group) heldByOthers(m *member, p partition) bool {
	if m.revoking.has(p) {
		return g.consumer.owners[p] > 1
	}
	return g.consumer.owners[p] > 0
}

// suspend is for a static member that has stopped. It frees the partitions that the member was revoking, and keeps the others for
// when it restarts.
func (g *Group) suspend(m *member, epoch int32) {
	kept := grants{}
	for p := range m.assigned {
		kept[p] = core.JoinEpoch
	}
	// Setting awaiting makes the member reconcile when it restarts, whatever the assignment epoch is by then.
	g.setProgress(m, progress{epoch: epoch, assigned: kept, awaiting: true})
	g.timers.Stop(&m.rebalance)
}

// setProgress replaces a member's progress if it has changed, and keeps the counts of owners up to date. It sets previousEpoch
// itself.
func (g *Group) setProgress(m *member, next progress) {
	if next.epoch == m.epoch && next.awaiting == m.awaiting &&
		maps.Equal(next.assigned, m.assigned) && maps.Equal(next.revoking, m.revoking) {
		return
	}
	next.previousEpoch = m.epoch
	g.countOwner(m, -1)
	m.progress = next
	g.countOwner(m, +1)
	g.save(m)
}

func (g *Group) countOwner(m *member, delta int) {
	for p := range m.assigned {
		tally(g.consumer.owners, p, delta)
	}
	for p := range m.revoking {
		tally(g.consumer.owners, p, delta)
	}
}

func (g *Group) startRebalanceTimer(env Env, m *member) {
	g.timers.Start(&m.rebalance, env.Now, m.rebalanceTimeout, func(env Env) { g.evict(env, m) })
}
