// Package share is the state machine of a share group's membership (KIP-932): who is in the group, and which partitions each
// member is told to fetch from.
//
// Nobody owns a partition, since each record is locked by itself. So a member gets its new assignment in one step, and waits for
// no other member. Like package group, this one has no I/O or clock, and a refused request changes nothing.
package share

import (
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/gateway/internal/group/assignor"
	"github.com/silt/silt/gateway/internal/group/core"
)

// MaxMembers is the most members that a share group can have.
const MaxMembers = 200

// Group is the membership of one share group.
type Group struct {
	id              string
	epoch           int32  // Rises when the subscriptions or the subscribed topics change.
	topicsDigest    uint64 // A digest of the subscribed topics, as of the epoch.
	assignmentEpoch int32  // The epoch that the members' targets are for.
	assignedAt      time.Time

	members core.Roster[member]
	bytes   int // The size of all members' profiles.
	timers  core.Timers

	topics        map[string]core.Topic // The subscribed topics that exist. Nil until they are first looked up.
	topicsVersion int64
}

type member struct {
	id string
	profile
	epoch, previousEpoch int32
	assigned             assignor.Assignment // What the member was last told.
	target               assignor.Assignment
	session              core.Timer
}

// A profile is what a member says about itself.
type profile struct {
	client core.Client
	rack   string
	topics []string // Sorted, without repeats, and never modified.
}

func (p profile) size() int {
	size := p.client.Size() + len(p.rack)
	for _, name := range p.topics {
		size += core.ItemBytes + len(name)
	}
	return size
}

// New returns a group without members.
func New(id string) *Group {
	return &Group{id: id, epoch: 1, assignmentEpoch: 1} // Epoch 0 means "joining" on the wire, so no assignment may have it.
}

// Empty reports whether the group has no members.
func (g *Group) Empty() bool { return g.members.Len() == 0 }

// Has reports whether a member is in the group.
func (g *Group) Has(memberID string) bool { return g.members.Get(memberID) != nil }

// Epoch returns the group epoch.
func (g *Group) Epoch() int32 { return g.epoch }

// Subscriptions returns the topics that any member subscribes to, sorted. Some may not exist.
func (g *Group) Subscriptions() []string {
	names := map[string]bool{}
	for m := range g.members.All() {
		for _, name := range m.topics {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Tick removes the members whose sessions have ended.
func (g *Group) Tick(env core.Env) { g.timers.Fire(env) }

// RestartTimers gives every member a whole session again.
func (g *Group) RestartTimers(env core.Env) {
	for _, m := range g.members.Sorted() {
		g.keepAlive(env, m)
	}
}

func (g *Group) keepAlive(env core.Env, m *member) {
	g.timers.Start(&m.session, env.Now, env.Settings.Share.SessionTimeout, func(env core.Env) { g.remove(env, m) })
}

func (g *Group) remove(env core.Env, m *member) {
	g.timers.Stop(&m.session)
	g.members.Remove(m.id)
	g.bytes -= m.size()
	g.advanceEpoch(env, true)
	if g.Empty() {
		g.assignmentEpoch, g.assignedAt = g.epoch, time.Time{} // Nothing is left to assign.
	}
}

// advanceEpoch raises the group epoch if the subscriptions have changed, or the topics that they name.
func (g *Group) advanceEpoch(env core.Env, resubscribed bool) {
	version := env.Topics.Version()
	if !resubscribed && g.topics != nil && version == g.topicsVersion {
		return
	}
	g.topics, g.topicsVersion = map[string]core.Topic{}, version
	var digest uint64
	for _, name := range g.Subscriptions() {
		if topic, ok := env.Topics.ByName(name); ok {
			g.topics[name], digest = topic, digest+topic.Digest()
		}
	}
	if resubscribed || digest != g.topicsDigest {
		g.epoch, g.topicsDigest = g.epoch+1, digest
		g.members.SaveHeader()
	}
}

// updateTargets computes the members' targets for the group epoch, if that has not been done. It runs the assignor at most once in
// each AssignmentInterval, so that many joins can share one run.
func (g *Group) updateTargets(env core.Env) {
	if g.assignmentEpoch == g.epoch || env.Now.Before(g.assignedAt.Add(env.Settings.Share.AssignmentInterval)) {
		return
	}
	members, partitions := g.members.Sorted(), map[[16]byte]int32{}
	inputs := make([]assignor.Member, len(members))
	for i, m := range members {
		inputs[i] = assignor.Member{ID: m.id, Topics: g.topicIDs(m), Current: m.target}
	}
	for _, topic := range g.topics {
		partitions[topic.ID] = topic.Partitions
	}
	for i, target := range assignor.Share(inputs, partitions) {
		if m := members[i]; !maps.EqualFunc(m.target, target, slices.Equal) {
			m.target = target
			g.members.Save(m.id, m)
		}
	}
	g.assignmentEpoch, g.assignedAt = g.epoch, env.Now
	g.members.SaveHeader()
}

// topicIDs returns the existing topics that a member subscribes to, sorted.
func (g *Group) topicIDs(m *member) (ids [][16]byte) {
	for _, name := range m.topics {
		if topic, ok := g.topics[name]; ok {
			ids = append(ids, topic.ID)
		}
	}
	slices.SortFunc(ids, func(a, b [16]byte) int { return slices.Compare(a[:], b[:]) })
	return ids
}
