//go:build compat

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxSessionMillis outlasts a run, so that no timer decides an answer.
const maxSessionMillis = 1_800_000

// A classicGroup is a group of the classic protocol. Each step finishes the joins that it begins.
type classicGroup struct {
	name, protocolType string
	members            []*member
	generation         int32
	leader, protocol   string
}

// A member has connections of its own, because a join or a sync can block them.
type member struct {
	pair
	id        string
	instance  *string
	protocols []kmsg.JoinGroupRequestProtocol
}

// offer returns the protocols for a member's join. All members rank them in the same
// order, because a broker would break a tie in the vote arbitrarily.
func (s *sequence) offer() (protocols []kmsg.JoinGroupRequestProtocol) {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{oneOf(s, s.topics[:2]...).name}}).AppendTo(nil)
	for _, name := range mostly(s, oneOf(s, []string{"range"}, []string{"range", "sticky"}), []string{"sticky"}, nil) {
		protocols = append(protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription})
	}
	return protocols
}

func (g *classicGroup) joinRequest(m *member) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: g.name, SessionTimeoutMillis: maxSessionMillis, RebalanceTimeoutMillis: maxSessionMillis,
		MemberID: m.id, InstanceID: m.instance, ProtocolType: g.protocolType, Protocols: m.protocols,
	}
}

func (s *sequence) joinVersion(m *member) int16 {
	if m.instance != nil {
		return s.between(5, s.versions[kmsg.JoinGroup].max)
	}
	return s.version(kmsg.JoinGroup)
}

// joinGroup has a newcomer join, or a member join again, or a static one restart.
func (s *sequence) joinGroup() {
	g := oneOf(s, s.classics...)
	m := &member{pair: s.connect(), protocols: s.offer()}
	others := slices.Clone(g.members)
	if i := s.IntN(3); i < len(g.members) {
		others = slices.Delete(others, i, i+1)
		*m = *g.members[i]
		if s.oneIn(3) {
			m.protocols = s.offer()
		}
		if m.instance != nil && s.oneIn(2) {
			m.id = ""
		}
	} else if s.oneIn(3) {
		m.instance = new("instance-" + string(rune('a'+len(s.history)%26)) + string(rune('a'+len(s.history)/26)))
	}
	req, version := g.joinRequest(m), s.joinVersion(m)
	switch s.IntN(40) {
	case 0:
		req.Group = ""
	case 1:
		req.SessionTimeoutMillis = oneOf[int32](s, 0, 5999, maxSessionMillis+1)
	case 2:
		req.MemberID = "stranger"
	case 3:
		req.ProtocolType = ""
	}
	if s.main.kafka.stateOf(g) == "Dead" {
		defer func() {
			if len(g.members) == 0 { // Kafka creates a group even for a join that it refuses.
				query(s.main.kafka, &kmsg.DeleteGroupsRequest{Groups: []string{g.name}})
			}
		}()
	}
	for range 2 {
		x := s.start(m.pair, version, req)
		var rejoins []exchange
		if len(others) > 0 && s.isHeld(g, x) {
			rejoins = s.rejoin(g, others)
		}
		resp := s.finish(x).(*kmsg.JoinGroupResponse)
		for _, rejoin := range rejoins {
			s.finish(rejoin)
		}
		m.id, req.MemberID = resp.MemberID, resp.MemberID
		if resp.ErrorCode == 0 {
			g.members = slices.Concat(others, []*member{m})
			s.reviewGroup(g, resp)
		}
		if resp.ErrorCode != kerr.MemberIDRequired.Code {
			return
		}
	}
}

func (s *sequence) reviewGroup(g *classicGroup, resp *kmsg.JoinGroupResponse) {
	if resp.ErrorCode != 0 || resp.Protocol == nil {
		return
	}
	// A static leader that restarts at an old version is told the id that it had before.
	if g.leader = resp.LeaderID; !slices.ContainsFunc(g.members, func(m *member) bool { return m.id == g.leader }) {
		g.leader = resp.MemberID
	}
	g.generation, g.protocol = resp.Generation, *resp.Protocol
}

func (l *link) stateOf(g *classicGroup) string {
	return query(l, &kmsg.DescribeGroupsRequest{Groups: []string{g.name}}).Groups[0].State
}

// isHeld waits until each broker has answered a join or begun a rebalance, and reports whether both have begun one.
func (s *sequence) isHeld(g *classicGroup, x exchange) bool {
	held := func(l *link, f *flight) bool {
		eventually(s.t, "an answer or a rebalance", func() bool { return f.landed() || l.stateOf(g) == "PreparingRebalance" })
		return !f.landed()
	}
	onKafka, onSilt := held(s.main.kafka, x.toKafka), held(s.main.silt, x.toSilt)
	if onKafka != onSilt {
		s.t.Fatalf("%s\nis held by Kafka: %t, by Silt: %t", show(x.req), onKafka, onSilt)
	}
	return onKafka
}

// rejoin sends the joins that a rebalance waits for. It usually sends one other
// request first, to compare the answers during a rebalance.
func (s *sequence) rejoin(g *classicGroup, members []*member) (joins []exchange) {
	m := oneOf(s, members...)
	switch s.IntN(4) {
	case 0:
		ask(s, &kmsg.HeartbeatRequest{Group: g.name, Generation: g.generation, MemberID: m.id, InstanceID: m.instance})
	case 1:
		s.commitAs(committer{g.name, m.id, m.instance, g.generation})
	case 2:
		ask(s, s.syncRequest(g, committer{g.name, m.id, m.instance, g.generation}))
	}
	for _, m := range members {
		joins = append(joins, s.start(m.pair, s.joinVersion(m), g.joinRequest(m)))
	}
	return joins
}

// classicMember returns who a request says it is from: usually one of the group's current members.
func (s *sequence) classicMember(g *classicGroup) committer {
	c := committer{group: g.name, member: "stranger", generation: mostly(s, g.generation, g.generation-1, g.generation+1, -1)}
	if len(g.members) > 0 {
		m := oneOf(s, g.members...)
		c.member, c.instance = mostly(s, m.id, "stranger", ""), mostly(s, m.instance, nil, new("stranger"), oneOf(s, g.members...).instance)
	}
	return c
}

// peopled returns a group, usually one that has members.
func (s *sequence) peopled() *classicGroup {
	if len(s.classics[0].members)+len(s.classics[1].members) == 0 {
		s.joinGroup()
	}
	if g := oneOf(s, s.classics...); len(g.members) > 0 {
		return g
	}
	return slices.MaxFunc(s.classics, func(a, b *classicGroup) int { return len(a.members) - len(b.members) })
}

func (s *sequence) syncRequest(g *classicGroup, by committer) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{
		Group: by.group, Generation: by.generation, MemberID: by.member, InstanceID: by.instance,
		ProtocolType: &g.protocolType, Protocol: &g.protocol,
	}
	for _, m := range g.members {
		if !s.oneIn(6) {
			req.GroupAssignment = append(req.GroupAssignment,
				kmsg.SyncGroupRequestGroupAssignment{MemberID: m.id, MemberAssignment: []byte{byte(s.IntN(256))}})
		}
	}
	return req
}

func (s *sequence) syncGroup() {
	g := s.peopled()
	by := s.classicMember(g)
	req := s.syncRequest(g, by)
	req.ProtocolType, req.Protocol = mostly(s, req.ProtocolType, nil, new("other")), mostly(s, req.Protocol, nil, new("other"))
	follower := slices.IndexFunc(g.members, func(m *member) bool { return m.id == by.member && m.id != g.leader })
	if follower < 0 {
		req.Group = mostly(s, g.name, s.otherGroup())
		ask(s, req)
		return
	}
	x := s.start(g.members[follower].pair, s.version(kmsg.SyncGroup), req)
	ask(s, s.syncRequest(g, committer{g.name, g.leader, nil, g.generation})) // The follower may be waiting for it.
	s.finish(x)
}

func (s *sequence) heartbeat() {
	by := s.classicMember(s.peopled())
	ask(s, &kmsg.HeartbeatRequest{
		Group: mostly(s, by.group, s.otherGroup()), Generation: by.generation, MemberID: by.member, InstanceID: by.instance,
	})
}

func (s *sequence) leaveGroup() {
	g := s.peopled()
	req := &kmsg.LeaveGroupRequest{Group: mostly(s, g.name, s.otherGroup()), MemberID: "stranger"}
	for _, by := range some(s, func() committer { return s.classicMember(g) }) {
		// Which of two members succeeds a leader is arbitrary.
		if len(g.members) < 3 || by.member != g.leader && by.member != "" {
			req.MemberID = by.member
			req.Members = append(req.Members, kmsg.LeaveGroupRequestMember{MemberID: by.member, InstanceID: by.instance})
		}
	}
	ask(s, req)

	left := query(s.main.kafka, &kmsg.DescribeGroupsRequest{Groups: []string{g.name}}).Groups[0]
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		return !slices.ContainsFunc(left.Members, func(d kmsg.DescribeGroupsResponseGroupMember) bool { return d.MemberID == m.id })
	})
	if left.State == "PreparingRebalance" && !s.parted {
		for _, x := range s.rejoin(g, g.members) {
			s.reviewGroup(g, s.finish(x).(*kmsg.JoinGroupResponse))
		}
	}
}
