package group

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

type (
	consumerRequest  = kmsg.ConsumerGroupHeartbeatRequest
	consumerResponse = kmsg.ConsumerGroupHeartbeatResponse
)

// ConsumerHeartbeat serves ConsumerGroupHeartbeat, by which a KIP-848 member joins, stays and leaves.
func (g *Group) ConsumerHeartbeat(
	env Env, client Client, req *kmsg.ConsumerGroupHeartbeatRequest,
) *kmsg.ConsumerGroupHeartbeatResponse {
	resp := kmsg.NewPtrConsumerGroupHeartbeatResponse()
	resp.Version = req.Version
	refused := g.validateHeartbeat(req)
	switch {
	case refused != nil:
	case req.MemberEpoch == core.JoinEpoch && g.guest == nil:
		refused = g.consumerJoin(env, client, req, resp)
	case g.kind != consumerGroup:
		refused = g.notA(consumerGroup)
	case req.MemberEpoch < 0:
		refused = g.consumerLeave(env, req, resp)
	default:
		refused = g.consumerStay(env, client, req, resp)
	}
	if refused != nil {
		resp.ErrorCode, resp.ErrorMessage = refused.Explain()
	}
	return resp
}

func (g *Group) consumerJoin(env Env, client Client, req *consumerRequest, resp *consumerResponse) *core.Refusal {
	id := req.MemberID
	if id == "" {
		id = env.NewID()
	}
	known := g.lookUp(id, req.InstanceID)
	switch namesake := g.members[id]; {
	case namesake != nil && namesake != known:
		return core.Refuse(kerr.FencedInstanceID, "The member id is in use with another instance id.")
	case known != nil && known.id != id && !known.isClassic() && known.epoch != core.StaticLeaveEpoch:
		return core.Refuse(kerr.UnreleasedInstanceID, "The instance id belongs to a member that has not left.")
	}
	p, refused := g.nextProfile(known, client, req)
	if refused != nil {
		return refused
	}
	if g.kind == classicGroup && !g.Empty() {
		if refused := g.upgrade(env); refused != nil {
			return refused
		}
	}
	g.startAs(env, consumerGroup)
	g.answerHeartbeat(env, g.seat(known, id, req.InstanceID), p, req, resp)
	return nil
}

func (g *Group) consumerStay(env Env, client Client, req *consumerRequest, resp *consumerResponse) *core.Refusal {
	m, err := g.identify(req.MemberID, req.InstanceID)
	if err != nil {
		return core.PlainRefusal(err)
	}
	// A member sends its previous epoch if the answer with the new one was lost. That is accepted, provided that the member owns
	// only partitions that are still assigned to it.
	if req.MemberEpoch != m.epoch &&
		(req.MemberEpoch > m.epoch || req.MemberEpoch != m.previousEpoch || !reportedBy(req).within(m.assigned)) {
		return core.WrongEpoch(req.MemberEpoch, m.epoch)
	}
	p, refused := g.nextProfile(m, client, req)
	if refused != nil {
		return refused
	}
	g.answerHeartbeat(env, m, p, req, resp)
	return nil
}

func (g *Group) consumerLeave(env Env, req *consumerRequest, resp *consumerResponse) *core.Refusal {
	m, err := g.identify(req.MemberID, req.InstanceID)
	if err != nil {
		return core.PlainRefusal(err)
	}
	if req.MemberEpoch == core.StaticLeaveEpoch {
		g.suspend(m, core.StaticLeaveEpoch)
	} else {
		g.evict(env, m)
	}
	resp.MemberID, resp.MemberEpoch = new(m.id), req.MemberEpoch
	return nil
}

// nextProfile returns m's profile with the changes of a heartbeat, in which a null field means "unchanged". For a new member, m is
// nil.
func (g *Group) nextProfile(m *member, client Client, req *consumerRequest) (profile, *core.Refusal) {
	var p profile
	if m != nil {
		p = m.profile
	}
	p.client, p.protocols, p.sessionTimeout = client, nil, 0
	if req.RebalanceTimeoutMillis != core.UnchangedTimeout {
		p.rebalanceTimeout = millis(req.RebalanceTimeoutMillis)
	}
	if req.SubscribedTopicNames != nil {
		p.topics = core.SortedSet(req.SubscribedTopicNames)
	}
	if req.SubscribedTopicRegex != nil {
		p.regex = *req.SubscribedTopicRegex
	}
	p.pattern = patternOf(p.regex, client)
	if req.RackID != nil {
		p.rack = *req.RackID
	}
	// In a join, a null assignor means none rather than "unchanged". Otherwise a static member that restarts would inherit the
	// choice that it made before.
	if req.ServerAssignor != nil || req.MemberEpoch == core.JoinEpoch {
		p.assignor = core.OrZero(req.ServerAssignor)
	}
	if err := g.checkRoom(m, req.InstanceID, p); err != nil {
		return p, core.Refuse(err, "A group holds at most %d members, %d bytes for each and %d bytes in all.",
			maxMembers, core.MaxMemberBytes, core.MaxGroupBytes)
	}
	return p, g.validateRegex(p.regex)
}

func (g *Group) answerHeartbeat(env Env, m *member, p profile, req *consumerRequest, resp *consumerResponse) {
	before := m.progress
	g.enrol(env, m, p, reportedBy(req))
	if len(m.revoking) == 0 {
		g.timers.Stop(&m.rebalance)
	} else if !maps.Equal(m.revoking, before.revoking) {
		g.startRebalanceTimer(env, m)
	}

	resp.MemberID, resp.MemberEpoch = new(m.id), m.epoch
	resp.HeartbeatIntervalMillis = int32(env.Settings.HeartbeatInterval.Milliseconds())
	if isFull(req) || !maps.Equal(m.assigned, before.assigned) {
		resp.Assignment = new(kmsg.NewConsumerGroupHeartbeatResponseAssignment())
		for id, indexes := range m.assigned.assignment().ByTopic() {
			topic := kmsg.NewConsumerGroupHeartbeatResponseAssignmentTopic()
			topic.TopicID, topic.Partitions = id, indexes
			resp.Assignment.Topics = append(resp.Assignment.Topics, topic)
		}
	}
}

// isFull reports whether a heartbeat has every field set. A client sends such a heartbeat to join, and after any error or lost
// answer.
func isFull(req *consumerRequest) bool {
	return req.RebalanceTimeoutMillis != core.UnchangedTimeout && req.Topics != nil &&
		(req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil)
}

func reportedBy(req *consumerRequest) reportedPartitions {
	if req.Topics == nil {
		return nil
	}
	owned := reportedPartitions{}
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			owned = append(owned, partition{topic.TopicID, index})
		}
	}
	return owned
}
