package streams

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

type (
	request  = kmsg.StreamsGroupHeartbeatRequest
	response = kmsg.StreamsGroupHeartbeatResponse
	status   = kmsg.StreamsGroupHeartbeatResponseStatus
)

// The codes of the statuses that a heartbeat's answer can have.
const (
	StaleTopology int8 = iota
	MissingSourceTopics
	IncorrectlyPartitionedTopics
	MissingInternalTopics
	ShutdownApplication
	AssignmentDelayed
	MissingClientTags // A client that sends v0 would fail on this one.
)

func newStatus(code int8, format string, args ...any) *status {
	return &status{StatusCode: code, StatusDetail: fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))}
}

// Heartbeat serves the request by which a member joins, stays or leaves. It fills in resp unless it refuses. It also returns the
// internal topics that the caller should create, which it must not modify.
func (g *Group) Heartbeat(
	env core.Env, client core.Client, h Heartbeat, resp *kmsg.StreamsGroupHeartbeatResponse,
) (missing []kmsg.TopicInfo, _ *core.Refusal) {
	m, refused := g.identify(h.req)
	if refused != nil {
		return nil, refused
	}
	if h.req.MemberEpoch < 0 {
		g.leave(env, m, h.req)
		resp.MemberID, resp.MemberEpoch = m.id, h.req.MemberEpoch
		return nil, nil
	}
	p := core.OrZero(m).updated(client, h.req)
	if refused := g.admit(env, m, p, h); refused != nil {
		return nil, refused
	}

	if g.Empty() {
		g.topology, g.plan = h.topology, nil
		g.awaitMoreMembers(env)
	}
	isNew := m == nil
	m = g.seat(m, h.req)
	before := m.assigned
	g.advanceEpoch(env, g.setProfile(m, p) || isNew)
	delayedBy := g.updateTargets(env)
	g.reconcile(env, m, h.reported)
	g.keepAlive(env, m)
	g.noteShutdown(h.req)

	g.answer(env, m, h.req, resp)
	resp.Status = g.statuses(env, m, h.req.Version, delayedBy)
	// A client reports its tasks after any error or lost answer. If they are not what it is assigned, it may never have been told.
	if h.Joins() || !before.sameReplicas(m.assigned) || h.reported != nil && !h.reported.sameReplicas(m.assigned) {
		resp.ActiveTasks, resp.StandbyTasks, resp.WarmupTasks = m.assigned.list(active), m.assigned.list(standby), []kmsg.TaskIDs{}
	}
	return g.currentPlan(env.Topics).missing, nil
}

func (g *Group) leave(env core.Env, m *member, req *request) {
	g.noteShutdown(req)
	if req.MemberEpoch == core.StaticLeaveEpoch {
		g.suspend(m, core.StaticLeaveEpoch)
	} else {
		g.remove(env, m)
	}
}

func (g *Group) noteShutdown(req *request) {
	if req.ShutdownApplication && g.stoppedBy == "" {
		g.stoppedBy = req.MemberID
		g.members.SaveHeader()
	}
}

// admit makes the checks that depend on the group's state. For a new member, m is nil.
func (g *Group) admit(env core.Env, m *member, p profile, h Heartbeat) *core.Refusal {
	known := core.OrZero(m)
	if !known.accepts(h.req.MemberEpoch, h.reported) {
		return core.WrongEpoch(h.req.MemberEpoch, known.epoch)
	}
	// A member whose topology has an older epoch is let in, and told that its topology is stale.
	if h.Joins() && !g.Empty() && h.topology.epoch >= g.topology.epoch && !bytes.Equal(h.topology.packed, g.topology.packed) {
		return core.Refuse(kerr.InvalidRequest,
			"The topology differs from that of the group's members. To change it, stop every instance and wait until the group is empty.")
	}
	for r := range h.reported {
		if plan := g.currentPlan(env.Topics); plan.problem == nil && !plan.has(r.task) && !known.holds(r) {
			return core.Refuse(kerr.InvalidRequest, "The topology has no task %s.", r.task)
		}
	}
	return core.Room{Members: g.members.Len(), MaxMembers: maxMembers, Bytes: g.bytes}.Admit(m == nil, known.size(), p.size())
}

// seat returns the member that has the request's id from now on. If known is nil, that is a new member. Otherwise it is known,
// which is renamed if it is a static member that has restarted under a new id.
func (g *Group) seat(known *member, req *request) *member {
	if known == nil {
		known = &member{id: req.MemberID, instanceID: req.InstanceID}
		g.add(known)
	}
	if known.id != req.MemberID {
		g.members.Remove(known.id)
		known.id = req.MemberID
		g.suspend(known, core.JoinEpoch)
	}
	return known
}

func (g *Group) answer(env core.Env, m *member, req *request, resp *response) {
	settings := env.Settings.Streams
	resp.MemberID, resp.MemberEpoch, resp.EndpointInformationEpoch = m.id, m.epoch, g.endpointEpoch
	resp.HeartbeatIntervalMillis = int32(settings.HeartbeatInterval.Milliseconds())
	resp.TaskOffsetIntervalMillis = int32(settings.TaskOffsetInterval.Milliseconds())
	resp.AcceptableRecoveryLag = settings.AcceptableRecoveryLag
	// The epoch of a member that joins may be from before the group was deleted or restored.
	if req.EndpointInformationEpoch != g.endpointEpoch || req.MemberEpoch == core.JoinEpoch && g.endpointEpoch > 0 {
		resp.PartitionsByUserEndpoint = g.endpoints(g.currentPlan(env.Topics))
	}
}

// statuses never returns nil, since null would tell the client to keep the last ones.
func (g *Group) statuses(env core.Env, m *member, version int16, delayedBy string) []status {
	statuses := []status{}
	add := func(code int8, format string, args ...any) {
		statuses = append(statuses, *newStatus(code, format, args...))
	}
	if m.topologyEpoch < g.topology.epoch {
		add(StaleTopology, "The member's topology has epoch %d, and the group's has epoch %d.", m.topologyEpoch, g.topology.epoch)
	}
	if delayedBy != "" {
		add(AssignmentDelayed, "The assignment waits for the group's %s.", delayedBy)
	}
	if problem := g.currentPlan(env.Topics).problem; problem != nil {
		statuses = append(statuses, *problem)
	}
	if g.stoppedBy != "" {
		add(ShutdownApplication, "Member %s met a fatal error, and asked for the whole application to shut down.", g.stoppedBy)
	}
	lacking := slices.DeleteFunc(slices.Clone(env.Settings.Streams.RackTags), func(key string) bool {
		_, has := m.tags[key]
		return has
	})
	if version >= 1 && len(lacking) > 0 {
		add(MissingClientTags, "Standby tasks are placed by the client tags %v, which this instance lacks. Set client.tag.NAME for each.", lacking)
	}
	return statuses
}
