package group

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/core"
)

// upgrade turns a classic group that has members into a consumer group, in which every member keeps its partitions.
func (g *Group) upgrade(env Env) *core.Refusal {
	if g.classic.protocolType != consumerProtocolType {
		return core.Refuse(kerr.GroupIDNotFound, "Cannot upgrade classic group %s: its members are not consumers.", g.id)
	}
	members := g.sortedMembers()
	profiles, progresses := make([]profile, len(members)), make([]progress, len(members))
	for i, m := range members {
		metadata, readable := m.readMetadata(g.classic.protocol)
		assigned, standard := readAssignment(m.assignment, env.Topics)
		if !readable || !standard {
			return core.Refuse(kerr.GroupIDNotFound,
				"Cannot upgrade classic group %s: its metadata is malformed, or it uses a custom assignor.", g.id)
		}
		profiles[i] = m.subscribedAs(metadata)
		progresses[i] = inheritedProgress(g.epoch, assigned, reportedIn(metadata, env.Topics))
	}

	for _, m := range members {
		g.dismiss(m, kerr.RebalanceInProgress)
	}
	g.switchTo(consumerGroup)
	for i, m := range members {
		g.setAssignment(m, nil)
		g.setProfile(m, profiles[i])
		g.setProgress(m, progresses[i])
		m.target = m.assigned.assignment()
		g.save(m)
		g.keepAlive(env, m)
	}
	return nil
}

// inheritedProgress returns a classic member's progress at an upgrade. Partitions that a cooperative member owned beyond its
// assignment count as still being revoked. The member may not have fetched that assignment yet, or had time to act on it.
func inheritedProgress(generation int32, assigned []partition, owned reportedPartitions) progress {
	next := progress{epoch: generation, assigned: grants{}, revoking: grants{}}
	for _, p := range assigned {
		next.assigned[p] = generation
	}
	for _, p := range owned {
		if !next.assigned.has(p) {
			next.revoking[p] = generation
		}
	}
	return next
}

func (g *Group) onlyClassicMembers() bool {
	return len(g.members) > 0 && g.census.classicMembers == len(g.members)
}

// downgrade turns a consumer group that has only classic members into a stable classic group. Each member's assignment includes
// the partitions that it is still revoking. Otherwise an upgrade before the next generation would take those for free, and grant
// them too early.
func (g *Group) downgrade(env Env) {
	members, topics := g.sortedMembers(), indexByID(env.Topics)
	for _, m := range members {
		held := grants{}
		maps.Copy(held, m.assigned)
		maps.Copy(held, m.revoking)
		g.setAssignment(m, writeAssignment(m, held, topics))
		p := m.profile
		p.subscription, p.rack = subscription{}, ""
		g.setProfile(m, p)
		m.progress, m.target, m.owesSync = progress{}, nil, false
		g.timers.Stop(&m.rebalance)
		g.save(m)
	}
	g.switchTo(classicGroup)
	c := &g.classic
	c.phase, c.protocolType, c.protocol, c.leader = stable, consumerProtocolType, g.electProtocol(), members[0].id
}

// downgradeOnJoin downgrades the group and answers r, the join by which the classic member m replaced the last KIP-848 member. If
// every member had reached its target, the group goes on without a rebalance.
func (g *Group) downgradeOnJoin(env Env, m *member, r request) {
	wasStable := g.consumerStateName() == stateStable
	g.downgrade(env)
	if !wasStable {
		g.holdJoin(env, m, r)
		g.rebalance(env)
		return
	}
	resp := g.joinResponse(m)
	resp.LeaderID, resp.Members = "", nil // There is nothing to assign.
	g.reply(r, resp)
}
