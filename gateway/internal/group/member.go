package group

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/assignor"
	"github.com/silt/silt/gateway/internal/group/core"
)

// A member keeps its identity, profile and session when its group changes kind.
type member struct {
	id         string
	instanceID *string // Nil unless the member is static.
	profile
	session core.Timer

	// These fields are used in a classic group.
	assignment []byte
	heldJoin   *request
	heldSync   *request
	owesSync   bool // It has not asked for this generation's assignment yet.

	// These fields are used in a consumer group.
	progress
	target    assignor.Assignment
	rebalance core.Timer // Runs while the group waits for the member to revoke, rejoin or sync.
}

// A profile is what a member says about itself. Its slices are never modified.
type profile struct {
	client           Client
	rebalanceTimeout time.Duration

	// Only a classic member has these fields.
	sessionTimeout time.Duration
	protocols      []protocol // The preferred one first.

	// These fields are used in a consumer group.
	subscription
	rack     string
	assignor string
}

type protocol struct {
	name     string
	metadata []byte
}

func (p *profile) isClassic() bool { return len(p.protocols) > 0 }

func (p *profile) equal(q profile) bool {
	return p.client == q.client && p.rebalanceTimeout == q.rebalanceTimeout && p.sessionTimeout == q.sessionTimeout &&
		p.rack == q.rack && p.assignor == q.assignor && p.sameProtocols(q) && p.sameSubscription(q.subscription)
}

func (p *profile) sameProtocols(q profile) bool {
	return slices.EqualFunc(p.protocols, q.protocols, func(a, b protocol) bool {
		return a.name == b.name && bytes.Equal(a.metadata, b.metadata)
	})
}

// metadata returns what the member sent with a protocol, and whether it offered that protocol.
func (p *profile) metadata(name string) ([]byte, bool) {
	for _, offer := range p.protocols {
		if offer.name == name {
			return offer.metadata, true
		}
	}
	return nil, false
}

// identify finds the member that sent a request. It refuses the sender as fenced if its instance id now belongs to another member
// id.
func (g *Group) identify(memberID string, instanceID *string) (*member, *kerr.Error) {
	m := g.lookUp(memberID, instanceID)
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.id != memberID:
		return nil, kerr.FencedInstanceID
	}
	return m, nil
}

// lookUp finds a member by its instance id if one is given, and otherwise by its member id.
func (g *Group) lookUp(memberID string, instanceID *string) *member {
	if instanceID != nil {
		return g.instances[*instanceID]
	}
	return g.members[memberID]
}

func (g *Group) sortedMembers() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return strings.Compare(a.id, b.id) })
}

func (g *Group) add(m *member) *member {
	g.members[m.id] = m
	if m.instanceID != nil {
		g.instances[*m.instanceID] = m
	}
	g.census.count(&m.profile, +1)
	g.census.assignmentBytes += len(m.assignment)
	g.countOwner(m, +1)
	g.save(m)
	return m
}

// remove takes a member out of the group. The caller must rebalance afterwards, so that many members can go with one rebalance.
func (g *Group) remove(m *member) {
	g.dismiss(m, kerr.UnknownMemberID)
	g.timers.Stop(&m.session)
	g.timers.Stop(&m.rebalance)
	delete(g.members, m.id)
	if m.instanceID != nil {
		delete(g.instances, *m.instanceID)
	}
	g.census.count(&m.profile, -1)
	g.census.assignmentBytes -= len(m.assignment)
	g.countOwner(m, -1)
	g.save(m)
}

// rename gives a static member the new id with which it has restarted. Requests that wait under the old id are fenced.
func (g *Group) rename(m *member, id string) {
	g.dismiss(m, kerr.FencedInstanceID)
	g.save(m)
	delete(g.members, m.id)
	if g.classic.leader == m.id {
		g.classic.leader = id
	}
	m.id = id
	g.members[id] = m
	g.save(m)
}

func (g *Group) setProfile(m *member, p profile) {
	if m.equal(p) {
		return
	}
	// Add the new profile before subtracting the old. Otherwise a topic in both could drop to a count of zero in between, and be
	// taken for a change of subscriptions.
	g.census.count(&p, +1)
	g.census.count(&m.profile, -1)
	m.profile = p
	g.save(m)
}

// keepAlive starts the member's session afresh. If the member is waiting for the group to answer its join or sync, the session's
// timer is stopped instead, so that it cannot expire meanwhile.
func (g *Group) keepAlive(env Env, m *member) {
	if m.heldJoin != nil || m.heldSync != nil {
		g.timers.Stop(&m.session)
		return
	}
	timeout := env.Settings.SessionTimeout
	if m.isClassic() {
		timeout = m.sessionTimeout
	}
	g.timers.Start(&m.session, env.Now, timeout, func(env Env) { g.evict(env, m) })
}

func (g *Group) evict(env Env, m *member) {
	g.remove(m)
	g.afterDepartures(env)
}

// afterDepartures must follow the removal of members. It starts to move their partitions to the members that remain.
func (g *Group) afterDepartures(env Env) {
	switch {
	case g.kind == classicGroup:
		g.rebalance(env)
	case g.onlyClassicMembers():
		g.downgrade(env)
		g.rebalance(env)
	default:
		g.advanceEpoch(env, true)
		if g.Empty() {
			g.emptySince, g.consumer.assignmentEpoch = env.Now, g.epoch // Nothing is left to assign.
		}
	}
}
