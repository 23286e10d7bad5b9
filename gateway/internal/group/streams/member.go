package streams

import (
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

type member struct {
	id         string
	instanceID *string // Nil unless the member is static.
	profile
	progress
	target replicas

	session   core.Timer
	rebalance core.Timer // Runs while the group waits for the member to give tasks up.
}

// A profile is what a member says about itself. Its maps and slices are never modified.
type profile struct {
	client           core.Client
	rebalanceTimeout time.Duration
	endpoint         *endpoint // Where the member's process answers interactive queries, if it does.
	placement

	// How far the stores on the member's disk have got, and how far their changelogs go. They change all the time and are only
	// hints, so they are not stored.
	offsets, endOffsets []kmsg.TaskOffset
}

// A placement is the part of a profile that can bear on the assignment.
type placement struct {
	topologyEpoch int32
	process, rack string
	tags          map[string]string
}

type endpoint struct {
	host string
	port uint16
}

func (p placement) samePlacement(q placement) bool {
	return p.topologyEpoch == q.topologyEpoch && p.process == q.process && p.rack == q.rack && maps.Equal(p.tags, q.tags)
}

func (p profile) sameEndpoint(q profile) bool {
	return (p.endpoint == nil) == (q.endpoint == nil) && core.OrZero(p.endpoint) == core.OrZero(q.endpoint)
}

// sameStored reports whether two profiles agree in all that is stored.
func (p profile) sameStored(q profile) bool {
	return p.client == q.client && p.rebalanceTimeout == q.rebalanceTimeout && p.sameEndpoint(q) && p.samePlacement(q.placement)
}

func (p profile) size() int {
	size := p.client.Size() + len(core.OrZero(p.endpoint).host) + len(p.process) + len(p.rack)
	for key, value := range p.tags {
		size += core.ItemBytes + len(key) + len(value)
	}
	for _, list := range [][]kmsg.TaskOffset{p.offsets, p.endOffsets} {
		for _, o := range list {
			size += core.ItemBytes + len(o.SubtopologyID)
		}
	}
	return size
}

// updated returns the profile with the changes of a heartbeat, in which a null field means "unchanged".
func (p profile) updated(client core.Client, req *request) profile {
	p.client = client
	if req.RebalanceTimeoutMillis != core.UnchangedTimeout {
		p.rebalanceTimeout = time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond
	}
	if req.Topology != nil { // The member is joining, and has an endpoint only if it names one now.
		p.topologyEpoch, p.endpoint = req.Topology.Epoch, nil
	}
	if e := req.UserEndpoint; e != nil {
		p.endpoint = &endpoint{e.Host, e.Port}
	}
	if req.ProcessID != nil {
		p.process = *req.ProcessID
	}
	if req.RackID != nil {
		p.rack = *req.RackID
	}
	if req.ClientTags != nil {
		p.tags = map[string]string{}
		for _, tag := range req.ClientTags {
			p.tags[tag.Key] = tag.Value
		}
	}
	if req.TaskOffsets != nil {
		p.offsets = plainOffsets(req.TaskOffsets)
	}
	if req.TaskEndOffsets != nil {
		p.endOffsets = plainOffsets(req.TaskEndOffsets)
	}
	return p
}

// plainOffsets returns a copy without the unknown tagged fields, whose size no limit counts.
func plainOffsets(offsets []kmsg.TaskOffset) []kmsg.TaskOffset {
	plain := make([]kmsg.TaskOffset, len(offsets))
	for i, o := range offsets {
		plain[i] = kmsg.TaskOffset{SubtopologyID: o.SubtopologyID, Partition: o.Partition, Offset: o.Offset}
	}
	return plain
}

// lookUp finds a member by its instance id if one is given, and otherwise by its member id.
func (g *Group) lookUp(req *request) *member {
	if req.InstanceID != nil {
		return g.instances[*req.InstanceID]
	}
	return g.members.Get(req.MemberID)
}

// identify finds the sender of a heartbeat. For a new member it returns nil, and for a static member that has restarted under a
// new id it returns the member that it was.
func (g *Group) identify(req *request) (*member, *core.Refusal) {
	m := g.lookUp(req)
	if req.MemberEpoch == core.JoinEpoch {
		switch namesake := g.members.Get(req.MemberID); {
		case namesake != nil && namesake != m:
			return nil, core.Refuse(kerr.FencedInstanceID, "The member id is in use with another instance id.")
		case m != nil && m.id != req.MemberID && m.epoch != core.StaticLeaveEpoch:
			return nil, core.Refuse(kerr.UnreleasedInstanceID, "The instance id belongs to a member that has not left.")
		}
		return m, nil
	}
	switch {
	case m == nil:
		return nil, core.PlainRefusal(kerr.UnknownMemberID)
	case m.id != req.MemberID:
		return nil, core.PlainRefusal(kerr.FencedInstanceID)
	}
	return m, nil
}

func (g *Group) add(m *member) {
	g.members.Save(m.id, m)
	if m.instanceID != nil {
		g.instances[*m.instanceID] = m
	}
	g.bytes += m.size()
	g.noteHoldings(m)
}

// setProfile reports whether the change calls for a new assignment. A static member's restart usually does not.
func (g *Group) setProfile(m *member, p profile) (reassign bool) {
	old := m.profile
	m.profile, g.bytes = p, g.bytes+p.size()-old.size()
	if old.sameStored(p) {
		return false
	}
	g.members.Save(m.id, m)
	if !old.sameEndpoint(p) {
		g.endpointEpoch++
	}
	if old.process != p.process {
		m.awaiting = true // Have the member reconcile at once, since its new process may have some of its tasks already.
	}
	return m.instanceID == nil || !old.samePlacement(p.placement)
}

func (g *Group) remove(env core.Env, m *member) {
	g.timers.Stop(&m.session)
	g.timers.Stop(&m.rebalance)
	g.forgetHoldings(m)
	g.members.Remove(m.id)
	if m.instanceID != nil {
		delete(g.instances, *m.instanceID)
	}
	if m.endpoint != nil {
		g.endpointEpoch++
	}
	g.bytes -= m.size()
	g.epoch++
	if g.Empty() {
		g.assignmentEpoch, g.assignedAt = g.epoch, time.Time{} // Nothing is left to assign.
		g.emptySince, g.stoppedBy = env.Now, ""
	}
}

func (g *Group) keepAlive(env core.Env, m *member) {
	g.timers.Start(&m.session, env.Now, env.Settings.Streams.SessionTimeout, func(env core.Env) { g.remove(env, m) })
}

func (g *Group) startRebalanceTimer(env core.Env, m *member) {
	g.timers.Start(&m.rebalance, env.Now, m.rebalanceTimeout, func(env core.Env) { g.remove(env, m) })
}
