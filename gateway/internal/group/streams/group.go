// Package streams is the state machine of a streams group (KIP-1071), whose coordinator assigns the tasks of a Kafka Streams
// application. A member is one thread of the application, and the threads of one instance share a process id.
//
// A change of members, topics or configs raises the group epoch. A target assignment is computed for that epoch, and each member
// then reconciles with its target at its own pace. Like package group, this one has no I/O or clock. It keeps these invariants:
//
//  1. A refused request changes nothing.
//  2. A task is made active only while no other member has it active.
//  3. A member is given a task only while no other member of its process has that task, active or standby.
//  4. Whatever a member was told can be restored from the stored changes.
//  5. Only the member that has a task active can commit its offsets.
package streams

import (
	"fmt"
	"time"

	"github.com/silt/silt/gateway/internal/group/core"
)

// The limits of a streams group. They bound the time that one assignment can take.
const (
	maxMembers       = 2_000
	maxTasks         = 20_000
	maxSubtopologies = 1_000
	maxTopics        = 10_000 // A topic counts each time that the topology names it.
	maxTopologyBytes = 1 << 20
)

// Group is one streams group.
type Group struct {
	id       string
	topology *topology
	plan     *plan // Nil until it is first needed.

	epoch           int32
	basis           basis // What the epoch was last raised for, apart from the members.
	assignmentEpoch int32 // The epoch that the members' targets are for.
	assignedAt      time.Time
	endpointEpoch   int32  // Rises when the partitions behind any member's endpoint change.
	stoppedBy       string // The member that asked all to shut down, if one has since the group was last empty.
	emptySince      time.Time
	jumped          bool // A recovery has emptied the group, and emptySince is yet to be set.

	members   core.Roster[member]
	instances map[string]*member // The static members, by instance id.
	holders   map[task][]*member // A member is listed once for each of its roles, including those that it is giving up.
	bytes     int                // The size of all members' profiles.

	timers core.Timers
	delay  core.Timer // Runs while a group that was empty waits for more members.
}

// A basis is what an assignment depends on besides the members.
type basis struct {
	topicsDigest uint64
	ready        bool   // All topics were there, with the right numbers of partitions.
	configs      string // The group's configs for the assignor.
}

// New returns a group without members or a topology.
func New(id string) *Group {
	return &Group{
		id: id, topology: &topology{}, instances: map[string]*member{}, holders: map[task][]*member{},
		epoch: 1, assignmentEpoch: 1, // Epoch 0 means "joining" on the wire, so no assignment may have it.
	}
}

// Empty reports whether the group has no members.
func (g *Group) Empty() bool { return g.members.Len() == 0 }

// Epoch returns the group epoch.
func (g *Group) Epoch() int32 { return g.epoch }

// Tick fires the timers that are due.
func (g *Group) Tick(env core.Env) { g.timers.Fire(env) }

// RestartTimers gives every member its full timeouts again.
func (g *Group) RestartTimers(env core.Env) {
	if g.jumped {
		g.jumped, g.emptySince = false, env.Now // Otherwise its offsets could expire at once.
		g.members.SaveHeader()
	}
	for _, m := range g.members.Sorted() {
		g.keepAlive(env, m)
		if len(m.revoking) > 0 {
			g.startRebalanceTimer(env, m)
		}
	}
}

// currentPlan returns the plan for the topics as they are now.
func (g *Group) currentPlan(topics core.Topics) *plan {
	if g.plan == nil || g.plan.version != topics.Version() {
		g.plan = newPlan(g.topology, topics)
	}
	return g.plan
}

// advanceEpoch raises the group epoch if the members have changed, or anything else that the assignment depends on.
func (g *Group) advanceEpoch(env core.Env, membersChanged bool) {
	p, settings := g.currentPlan(env.Topics), env.Settings.Streams
	now := basis{topicsDigest: p.digest, ready: p.problem == nil, configs: fmt.Sprint(settings.Standbys, settings.RackTags)}
	if !membersChanged && now == g.basis {
		return
	}
	if now.topicsDigest != g.basis.topicsDigest {
		g.notePartitionsMoved()
	}
	g.epoch, g.basis = g.epoch+1, now
	g.members.SaveHeader()
}

// awaitMoreMembers puts off the first assignment, so that instances that start together do not move tasks among themselves.
func (g *Group) awaitMoreMembers(env core.Env) {
	if delay := env.Settings.Streams.InitialDelay; delay > 0 && !g.delay.Running() {
		g.timers.Start(&g.delay, env.Now, delay, func(env core.Env) { g.updateTargets(env) })
	}
}

// updateTargets computes the members' targets for the group epoch, if that has not been done. If it is too soon, it says why.
func (g *Group) updateTargets(env core.Env) (delayedBy string) {
	settings := env.Settings.Streams
	switch {
	case g.delay.Running():
		return "streams.initial.rebalance.delay.ms"
	case g.assignmentEpoch == g.epoch:
		return ""
	case env.Now.Before(g.assignedAt.Add(settings.AssignmentInterval)):
		return "streams.assignment.interval.ms"
	}
	members := g.members.Sorted()
	for i, target := range assign(members, g.currentPlan(env.Topics).workloads, settings.Standbys, settings.RackTags) {
		if m := members[i]; !m.target.sameReplicas(target) {
			m.target = target
			g.members.Save(m.id, m)
		}
	}
	g.assignmentEpoch, g.assignedAt = g.epoch, env.Now
	g.members.SaveHeader()
	return ""
}
