// Package group is the state machine of one consumer group, under the classic protocol and under KIP-848.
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

	"github.com/silt/silt/internal/groupconfig"
)

// Topic is what a group needs to know of a topic.
type Topic struct {
	ID         [16]byte
	Name       string
	Partitions int32
}

// Topics is the cluster's list of topics.
type Topics interface {
	// Version changes whenever a topic changes, or the ACLs that say who may see one.
	Version() int64
	ByName(name string) (Topic, bool)
	All() []Topic
	Visible(principal, host, name string) bool
}

// Env is all that a group knows of the world during one call.
type Env struct {
	Now          time.Time
	Topics       Topics
	Settings     groupconfig.Settings
	InitialDelay time.Duration // How long an empty classic group waits for more members.
	NewID        func() string // Returns a fresh UUID.
}

// Client is the sender of a request.
type Client struct {
	ID, Host  string
	Principal string // Empty if ACLs hide no topic from the client.
}

// Ticket names a request whose answer may come later.
type Ticket uint64

// Reply is the answer to a ticket.
type Reply struct {
	Ticket   Ticket
	Response kmsg.Response
}

// kind says which protocol a group follows. It is stored, so its values must not change.
type kind int8

const (
	absent kind = iota
	classicGroup
	consumerGroup
)

// Group is one group. The zero value is not usable: see New and Restore.
type Group struct {
	id         string
	kind       kind
	epoch      int32 // The generation of a classic group, or the group epoch of a consumer group.
	emptySince time.Time
	jumped     bool // A recovery has emptied the group, and emptySince is yet to be set.
	classic    classicState
	consumer   consumerState

	members   map[string]*member
	instances map[string]*member // The static members, by instance id.
	census    census

	timers  timers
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
func (g *Group) Exists() bool { return g.kind != absent }

// Empty reports whether the group has no members and no rebalance under way.
func (g *Group) Empty() bool { return len(g.members) == 0 && g.classic.phase == empty }

// Delete resets an empty group to the state in which New returns it.
func (g *Group) Delete() *kerr.Error {
	switch {
	case !g.Exists():
		return kerr.GroupIDNotFound
	case !g.Empty():
		return kerr.NonEmptyGroup
	}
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
	g.timers.fire(env)
	if g.kind == consumerGroup {
		g.advanceEpoch(env, false)
	}
}

// RestartTimers gives every member its full timeouts again. It is for when the members could not reach the group until now, as
// after a takeover or an outage.
func (g *Group) RestartTimers(env Env) {
	if g.jumped {
		g.jumped, g.emptySince, g.dirty = false, env.Now, true // Otherwise its offsets could expire at once.
	}
	g.timers.restart(env.Now)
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
func (g *Group) startAs(env Env, k kind) {
	if g.kind == k {
		return
	}
	g.epoch, g.emptySince = 0, env.Now
	g.switchTo(k)
}

// switchTo changes the group's kind, and drops the state that belongs to its former kind.
func (g *Group) switchTo(k kind) {
	g.timers.stop(&g.classic.deadline)
	for _, expiry := range g.classic.pending {
		g.timers.stop(expiry)
	}
	g.kind, g.dirty = k, true
	g.classic = classicState{pending: map[string]*timer{}}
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
