// Package group is the state machine of one group. It serves the classic protocol and KIP-848 itself, and passes the requests of
// share and streams groups on to the packages share and streams. All kinds of group take their ids from one namespace.
//
// It has no I/O, clock or randomness of its own, and a Group is not safe for concurrent use. The coordinator feeds a Group
// requests and ticks, stores its Changes, and only then passes on its answers. A Group keeps these invariants:
//
//  1. Every ticket is answered exactly once.
//  2. A refused request changes nothing.
//  3. Under KIP-848 a partition is granted only while no other member holds it.
//  4. Whatever a member was told can be restored from the stored changes, except a member id that it has not joined with yet.
//
// As in Kafka, the partitions of a "classic group" are assigned by its leader, which is a member, and those of a "consumer group"
// by the coordinator. A consumer group may have classic members, so that an application can change protocol by a rolling restart.
package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

type (
	// Topic is what a group needs to know of a topic.
	Topic = core.Topic
	// Topics is the cluster's list of topics.
	Topics = core.Topics
	// Env is all that a group knows of the world during one call.
	Env = core.Env
	// Client is the sender of a request.
	Client = core.Client
	// An Owner is a member and the partitions that it has.
	Owner = core.Owner
	// Changes is what must be stored before the answers given so far are passed on.
	Changes = core.Changes
)

// Ticket names a request whose answer may come later.
type Ticket uint64

// Reply is the answer to a ticket.
type Reply struct {
	Ticket   Ticket
	Response kmsg.Response
}

// Short names for the kinds whose members this package keeps itself.
const (
	classicGroup  = core.Classic
	consumerGroup = core.Consumer
)

// Group is one group. The zero value is not usable: see New and Restore.
type Group struct {
	id         string
	kind       core.Kind
	epoch      int32 // The generation of a classic group, or the group epoch of a consumer group.
	emptySince time.Time
	jumped     bool // A recovery has emptied the group, and emptySince is yet to be set.
	classic    classicState
	consumer   consumerState
	guest      guest // The state machine of a share or streams group, whose members are not in the fields below.

	members   map[string]*member
	instances map[string]*member // The static members, by instance id.
	census    census

	timers  core.Timers
	replies []Reply
	dirty   bool
	unsaved map[string]struct{} // The ids of members that changed or left since the last Changes.
}

// New returns a group that does not exist until a request creates it.
func New(id string) *Group {
	return &Group{
		id:        id,
		members:   map[string]*member{},
		instances: map[string]*member{},
		census:    newCensus(),
		unsaved:   map[string]struct{}{},
	}
}

// Exists reports whether a request has created the group, and none has deleted it since.
func (g *Group) Exists() bool { return g.kind != core.Absent }

// Empty reports whether the group has no members and no rebalance under way.
func (g *Group) Empty() bool {
	if g.guest != nil {
		return g.guest.Empty()
	}
	return len(g.members) == 0 && g.classic.phase == empty
}

// Delete resets an empty group to the state in which New returns it.
func (g *Group) Delete() *kerr.Error {
	switch {
	case !g.Exists():
		return kerr.GroupIDNotFound
	case !g.Empty():
		return kerr.NonEmptyGroup
	}
	g.dropGuest()
	// Keep the ids of departed members as unsaved. If the group is created again before its rows are deleted, its next Changes
	// must still remove them.
	replies, unsaved := g.replies, g.unsaved
	*g = *New(g.id)
	g.replies, g.unsaved = replies, unsaved
	return nil
}

// Replies returns the answers to Join and Sync that were given since the last call.
func (g *Group) Replies() []Reply {
	replies := g.replies
	g.replies = nil
	return replies
}

// Tick fires the timers that are due, and notices changed topics. It takes constant time when there is nothing to do.
func (g *Group) Tick(env Env) {
	if g.guest != nil {
		g.guest.Tick(env)
	}
	g.timers.Fire(env)
	if g.kind == consumerGroup {
		g.advanceEpoch(env, false)
	}
}

// RestartTimers gives every member its full timeouts again. It is for when the members could not reach the group until now, as
// after a takeover or an outage.
func (g *Group) RestartTimers(env Env) {
	if g.guest != nil {
		g.guest.RestartTimers(env)
	}
	if g.jumped {
		g.jumped, g.emptySince, g.dirty = false, env.Now, true // Otherwise its offsets could expire at once.
	}
	g.timers.Restart(env.Now)
	for _, m := range g.sortedMembers() {
		g.keepAlive(env, m)
		if len(m.revoking) > 0 {
			g.startRebalanceTimer(env, m)
		}
	}
	if g.kind == classicGroup {
		g.resumeRebalance(env)
	}
}

// startAs makes an empty or absent group a new one of the given kind. It does nothing to a group that is of that kind already.
func (g *Group) startAs(env Env, k core.Kind) {
	if g.kind == k {
		return
	}
	g.epoch, g.emptySince = 0, env.Now
	g.switchTo(k)
}

// switchTo changes the group's kind, and drops the state that belongs to its former kind.
func (g *Group) switchTo(k core.Kind) {
	g.dropGuest()
	g.timers.Stop(&g.classic.deadline)
	for _, expiry := range g.classic.pending {
		g.timers.Stop(expiry)
	}
	g.kind, g.dirty = k, true
	g.classic = classicState{pending: map[string]*core.Timer{}}
	g.consumer = consumerState{owners: map[partition]int{}}
	if k == consumerGroup {
		// Epoch 0 means "joining" on the wire, so no assignment may have it.
		g.epoch = max(g.epoch, 1)
		g.consumer.assignmentEpoch = g.epoch
	}
}

func errorCode(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

func millis(ms int32) time.Duration { return time.Duration(ms) * time.Millisecond }
