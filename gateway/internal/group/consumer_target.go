package group

import (
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/gateway/internal/group/assignor"
	"github.com/silt/silt/gateway/internal/group/core"
)

// A consumer group moves in three steps. A change of members, subscriptions or topics raises the group epoch.
// A target assignment is computed for that epoch. Then each member reconciles with its target at its own pace.
type consumerState struct {
	topicsDigest    uint64 // A digest of the subscribed topics, as of the group epoch.
	assignmentEpoch int32  // The group epoch that the members' targets are for.
	assignedAt      time.Time
	owners          map[partition]int // How many members hold each. Above 1 only if a classic leader assigned so before an upgrade.
}

// advanceEpoch raises the group epoch if the members have changed, or the topics that they subscribe to.
func (g *Group) advanceEpoch(env Env, membersChanged bool) {
	in := &g.census.interests
	in.resolve(env.Topics)
	if membersChanged || in.digest != g.consumer.topicsDigest {
		g.epoch, g.consumer.topicsDigest, g.dirty = g.epoch+1, in.digest, true
	}
}

// updateTargets computes the members' targets for the group epoch, if that has not been done. It runs the assignor at most once in
// each AssignmentInterval, so that many joins can share one run.
func (g *Group) updateTargets(env Env) {
	c, in := &g.consumer, &g.census.interests
	if c.assignmentEpoch == g.epoch || env.Now.Before(c.assignedAt.Add(env.Settings.AssignmentInterval)) {
		return
	}
	members := g.sortedMembers()
	inputs := make([]assignor.Member, len(members))
	for i, m := range members {
		inputs[i] = assignor.Member{ID: m.id, InstanceID: core.OrZero(m.instanceID), Current: m.target}
		if i > 0 && m.sameSubscription(members[i-1].subscription) {
			inputs[i].Topics = inputs[i-1].Topics
		} else {
			inputs[i].Topics = in.topicIDs(m.subscription)
		}
	}
	partitions := make(map[[16]byte]int32, len(in.byID))
	for id, topic := range in.byID {
		partitions[id] = topic.Partitions
	}
	for i, target := range assignor.Assign(g.census.preferredAssignor(), inputs, partitions) {
		if m := members[i]; !maps.EqualFunc(m.target, target, slices.Equal) {
			m.target = target
			g.save(m)
		}
	}
	c.assignmentEpoch, c.assignedAt, g.dirty = g.epoch, env.Now, true
}

// enrol records the profile that a member of a consumer group has just sent, and moves the member one step towards its target.
func (g *Group) enrol(env Env, m *member, p profile, owned reportedPartitions) {
	resubscribed := !m.sameSubscription(p.subscription)
	preferred := g.census.preferredAssignor()
	g.setProfile(m, p)
	g.advanceEpoch(env, resubscribed || preferred != g.census.preferredAssignor())
	g.updateTargets(env)
	g.reconcile(m, owned, resubscribed)
	g.keepAlive(env, m)
}

// seat returns the member that has the given id from now on. If known is nil, that is a new member. Otherwise it is known, which
// is renamed if it is a static member that has restarted under a new id.
func (g *Group) seat(known *member, id string, instanceID *string) *member {
	if known == nil {
		return g.add(&member{id: id, instanceID: instanceID})
	}
	if known.id != id {
		g.rename(known, id)
		g.suspend(known, core.JoinEpoch)
	}
	return known
}
