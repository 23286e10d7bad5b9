package share

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/assignor"
	"github.com/silt/silt/gateway/internal/group/core"
)

// MaxMemberIDBytes is the longest id that a member can have, in its heartbeats and in its fetches.
const MaxMemberIDBytes = 36

// MaxTopics is how many topics a member can subscribe to. It bounds the work of each change to the group.
const MaxTopics = 2_000

// Validate refuses a heartbeat that is malformed, whatever the state of its group.
func Validate(req *kmsg.ShareGroupHeartbeatRequest) *core.Refusal {
	switch flaw := core.FlawInIDs(req.GroupID, req.MemberID, nil, req.RackID); {
	case flaw != "":
		return core.Refuse(kerr.InvalidRequest, "%s", flaw)
	case len(req.MemberID) > MaxMemberIDBytes:
		return core.Refuse(kerr.InvalidRequest, "MemberId can have at most %d bytes.", MaxMemberIDBytes)
	case req.MemberEpoch == core.JoinEpoch && len(req.SubscribedTopicNames) == 0:
		return core.Refuse(kerr.InvalidRequest, "SubscribedTopicNames must be set in first request.")
	case len(req.SubscribedTopicNames) > MaxTopics:
		return core.Refuse(kerr.InvalidRequest, "A member can subscribe to %d topics.", MaxTopics)
	case req.MemberEpoch < core.LeaveEpoch:
		return core.Refuse(kerr.InvalidRequest, "MemberEpoch is invalid.")
	}
	return nil
}

// Heartbeat serves a valid request, by which a member joins, stays or leaves. It fills in resp unless it refuses.
func (g *Group) Heartbeat(
	env core.Env, client core.Client, req *kmsg.ShareGroupHeartbeatRequest, resp *kmsg.ShareGroupHeartbeatResponse,
) *core.Refusal {
	m := g.members.Get(req.MemberID)
	switch epoch := req.MemberEpoch; {
	case epoch == core.JoinEpoch:
		if m == nil {
			m = &member{id: req.MemberID}
		}
	case m == nil:
		return core.PlainRefusal(kerr.UnknownMemberID)
	case epoch == core.LeaveEpoch:
		g.remove(env, m)
		resp.MemberID, resp.MemberEpoch = new(m.id), epoch
		return nil
	case epoch != m.epoch && epoch != m.previousEpoch: // A member sends its previous epoch if the answer with the new one was lost.
		return core.WrongEpoch(epoch, m.epoch)
	}
	p := m.updated(client, req)
	room := core.Room{Members: g.members.Len(), MaxMembers: MaxMembers, Bytes: g.bytes}
	if refused := room.Admit(!g.Has(m.id), m.size(), p.size()); refused != nil {
		return refused
	}

	before := m.assigned
	g.enrol(env, m, p)
	resp.MemberID, resp.MemberEpoch = new(m.id), m.epoch
	resp.HeartbeatIntervalMillis = int32(env.Settings.Share.HeartbeatInterval.Milliseconds())
	// A client sends its subscription to join, and after any error or lost answer.
	if req.SubscribedTopicNames != nil || !maps.EqualFunc(before, m.assigned, slices.Equal) {
		resp.Assignment = new(kmsg.NewShareGroupHeartbeatResponseAssignment())
		for id, indexes := range m.assigned.ByTopic() {
			resp.Assignment.TopicPartitions = append(resp.Assignment.TopicPartitions,
				kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: id, Partitions: indexes})
		}
	}
	return nil
}

// updated returns the profile with the changes of a heartbeat, in which a null field means "unchanged".
func (p profile) updated(client core.Client, req *kmsg.ShareGroupHeartbeatRequest) profile {
	p.client = client
	if req.RackID != nil {
		p.rack = *req.RackID
	}
	if req.SubscribedTopicNames != nil {
		p.topics = core.SortedSet(req.SubscribedTopicNames)
	}
	return p
}

// enrol records the profile that a member has just sent, and gives the member its target.
func (g *Group) enrol(env core.Env, m *member, p profile) {
	resubscribed := !slices.Equal(m.topics, p.topics)
	if resubscribed || m.client != p.client || m.rack != p.rack {
		g.bytes += p.size() - m.size()
		m.profile = p
		g.members.Save(m.id, m)
	}
	g.advanceEpoch(env, resubscribed)
	g.updateTargets(env)
	g.keepAlive(env, m)
	if m.epoch == g.assignmentEpoch && !resubscribed {
		return
	}
	if m.epoch != g.assignmentEpoch {
		m.epoch, m.previousEpoch = g.assignmentEpoch, m.epoch
	}
	m.assigned = assignor.Assignment{}
	for _, id := range g.topicIDs(m) { // The target may be older than the subscription.
		if indexes, ok := m.target[id]; ok {
			m.assigned[id] = indexes
		}
	}
	g.members.Save(m.id, m)
}
