package streams

import (
	"maps"
	"slices"

	"github.com/silt/silt/gateway/internal/group/core"
)

// progress is how far a member has come towards its target. Its maps are never modified.
type progress struct {
	epoch         int32
	previousEpoch int32
	assigned      replicas
	revoking      replicas // No longer assigned, but the member holds them until it reports that it has let go.
	awaiting      bool     // Part of its target was still held by others.
}

func (p progress) holds(r replica) bool { return p.assigned.has(r) || p.revoking.has(r) }

// mayStillHave reports whether a member that reports these replicas may still have one that it must give up. A task counts in its
// other role too, unless the member is to keep it in that role, because the member may not have heard of an earlier change of role.
func (p progress) mayStillHave(reported replicas) bool {
	for r := range p.revoking {
		if reported == nil || reported.has(r) || reported.has(r.otherRole()) && !p.assigned.has(r.otherRole()) {
			return true
		}
	}
	return false
}

// accepts reports whether a heartbeat may have this epoch. A member sends its previous epoch if the answer with the new one was
// lost. That is accepted, provided that the member has no more than it is still assigned.
func (p progress) accepts(epoch int32, reported replicas) bool {
	if epoch == p.epoch || epoch == core.JoinEpoch {
		return true
	}
	for r := range reported {
		if !p.assigned.has(r) && !p.assigned.has(replica{r.task, active}) {
			return false
		}
	}
	return epoch < p.epoch && epoch == p.previousEpoch && reported != nil
}

func (g *Group) reconciled(m *member) bool {
	return m.epoch == g.assignmentEpoch && len(m.revoking) == 0 && !m.awaiting
}

// reconcile moves a member one step towards its target. The member first gives up the tasks that it must, and stays in its old
// epoch until it has. Only then does it move to the new epoch and gain the tasks that are free.
func (g *Group) reconcile(env core.Env, m *member, reported replicas) {
	if g.reconciled(m) || m.mayStillHave(reported) {
		return
	}
	next := g.shed(m)
	if next.mayStillHave(reported) {
		g.setProgress(m, next)
		g.startRebalanceTimer(env, m)
		return
	}
	next.epoch, next.revoking = g.assignmentEpoch, nil
	for r := range m.target {
		switch {
		case next.assigned.has(r):
		case g.blocked(m, r):
			next.awaiting = true
		default:
			delete(next.assigned, r.otherRole())
			next.assigned[r] = next.epoch
		}
	}
	g.setProgress(m, next)
	g.timers.Stop(&m.rebalance)
}

// shed divides a member's replicas into those that it keeps and those that it must give up. A task that only changes its role stays
// with the member as a standby meanwhile, so that its stores stay open.
func (g *Group) shed(m *member) progress {
	next := progress{epoch: m.epoch, assigned: replicas{}, revoking: replicas{}}
	for r, since := range m.assigned {
		switch {
		case g.inSameProcess(m, r.task), !m.target.has(r) && !m.target.has(r.otherRole()):
			next.revoking[r] = since
		case r.role == active && !m.target.has(r):
			next.revoking[r], next.assigned[r.otherRole()] = since, m.epoch
		default:
			next.assigned[r] = since
		}
	}
	return next
}

// blocked reports whether another member has to give something up before m may have r.
func (g *Group) blocked(m *member, r replica) bool {
	return g.inSameProcess(m, r.task) ||
		r.role == active && slices.ContainsFunc(g.holders[r.task], func(h *member) bool { return h != m && h.holds(r) })
}

// inSameProcess reports whether another member of m's process has a task. They would share its folder on disk.
func (g *Group) inSameProcess(m *member, t task) bool {
	return slices.ContainsFunc(g.holders[t], func(h *member) bool { return h != m && h.process == m.process })
}

// suspend is for a static member that has stopped. It frees the tasks that the member was giving up, and keeps the others for when
// it restarts.
func (g *Group) suspend(m *member, epoch int32) {
	kept := replicas{}
	for r := range m.assigned {
		kept[r] = core.JoinEpoch
	}
	// Setting awaiting makes the member reconcile when it restarts, whatever the assignment epoch is by then.
	g.setProgress(m, progress{epoch: epoch, assigned: kept, awaiting: true})
	g.timers.Stop(&m.rebalance)
}

// setProgress replaces a member's progress if it has changed. It sets previousEpoch itself.
func (g *Group) setProgress(m *member, next progress) {
	if next.epoch == m.epoch && next.awaiting == m.awaiting && maps.Equal(next.assigned, m.assigned) && maps.Equal(next.revoking, m.revoking) {
		return
	}
	if m.endpoint != nil && !next.assigned.sameReplicas(m.assigned) {
		g.endpointEpoch++
	}
	next.previousEpoch = m.epoch
	g.forgetHoldings(m)
	m.progress = next
	g.noteHoldings(m)
	g.members.Save(m.id, m)
}

func (g *Group) noteHoldings(m *member) {
	for _, held := range []replicas{m.assigned, m.revoking} {
		for r := range held {
			g.holders[r.task] = append(g.holders[r.task], m)
		}
	}
}

func (g *Group) forgetHoldings(m *member) {
	for _, held := range []replicas{m.assigned, m.revoking} {
		for r := range held {
			g.holders[r.task] = slices.DeleteFunc(g.holders[r.task], func(h *member) bool { return h == m })
			if len(g.holders[r.task]) == 0 {
				delete(g.holders, r.task)
			}
		}
	}
}
