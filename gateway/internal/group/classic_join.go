package group

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

const (
	joinVersionKnownID        = 4 // From this version on, a dynamic member is told its id before it may join.
	joinVersionSkipAssignment = 9 // From this version on, a leader can be told not to assign.
)

// A join is a JoinGroup request in the group's terms.
type join struct {
	request
	memberID     string
	instanceID   *string
	protocolType string
	profile      profile
}

// Join serves JoinGroup. The answer comes through Replies, at once or when the rebalance has all its members.
func (g *Group) Join(env Env, ticket Ticket, client Client, req *kmsg.JoinGroupRequest) {
	j := newJoin(ticket, client, req)
	var err *kerr.Error
	switch timeout := j.profile.sessionTimeout; {
	case g.id == "":
		err = kerr.InvalidGroupID
	case timeout < minSessionTimeout || timeout > maxSessionTimeout:
		err = kerr.InvalidSessionTimeout
	case len(j.protocolType) > core.MaxStringBytes:
		err = core.ErrTooLarge
	case g.kind == core.Share, g.kind == core.Streams && !g.Empty():
		j.memberID, err = "", kerr.InconsistentGroupProtocol
	case g.kind == consumerGroup && !g.Empty():
		err = g.joinConsumerGroup(env, j)
	case g.kind != classicGroup && j.memberID != "":
		err = kerr.UnknownMemberID
	case !g.speaksProtocolOf(j):
		err = kerr.InconsistentGroupProtocol
	case j.memberID == "":
		err = g.joinWithoutID(env, j)
	default:
		err = g.joinWithID(env, j)
	}
	if err != nil {
		g.refuseJoin(j.request, j.memberID, err)
	}
}

func newJoin(ticket Ticket, client Client, req *kmsg.JoinGroupRequest) join {
	p := profile{
		client:           client,
		sessionTimeout:   millis(req.SessionTimeoutMillis),
		rebalanceTimeout: millis(req.RebalanceTimeoutMillis),
	}
	if req.Version == 0 {
		p.rebalanceTimeout = p.sessionTimeout
	}
	seen := map[string]bool{}
	for _, offer := range req.Protocols {
		if !seen[offer.Name] {
			seen[offer.Name] = true
			// Copy the metadata, so that the member does not keep the request's whole buffer in memory.
			p.protocols = append(p.protocols, protocol{offer.Name, bytes.Clone(offer.Metadata)})
		}
	}
	return join{request{ticket, req.Version}, req.MemberID, req.InstanceID, req.ProtocolType, p}
}

func (j *join) mustLearnID() bool {
	return j.memberID == "" && j.instanceID == nil && j.version >= joinVersionKnownID
}

func (g *Group) speaksProtocolOf(j join) bool {
	_, common := g.census.commonProtocol(j.profile.protocols)
	if g.Empty() {
		return common && j.protocolType != "" && len(j.protocolType) <= core.MaxStringBytes
	}
	return common && j.protocolType == g.classic.protocolType
}

func (g *Group) joinWithoutID(env Env, j join) *kerr.Error {
	predecessor := g.lookUp("", j.instanceID)
	if err := g.checkRoom(predecessor, j.instanceID, j.profile); err != nil {
		return err
	}
	if predecessor == nil && len(g.members)+len(g.classic.pending) >= maxMembers {
		return kerr.GroupMaxSizeReached
	}
	g.startAs(env, classicGroup)
	id := newMemberID(env, j.profile.client, j.instanceID)
	switch {
	case predecessor != nil:
		g.succeed(env, predecessor, id, j)
	case j.mustLearnID():
		g.reserveID(env, id, j)
	default:
		g.admit(env, id, j)
	}
	return nil
}

func (g *Group) joinWithID(env Env, j join) *kerr.Error {
	if g.classic.pending[j.memberID] != nil && j.instanceID == nil {
		if err := g.checkRoom(nil, nil, j.profile); err != nil {
			return err
		}
		g.releaseID(j.memberID)
		g.admit(env, j.memberID, j)
		return nil
	}
	m, err := g.identify(j.memberID, j.instanceID)
	if err != nil {
		return err
	}
	if err := g.checkRoom(m, nil, j.profile); err != nil {
		return err
	}
	// If a member rejoins with the same protocols, it has only missed its answer, so send that again. The exception is the leader
	// of a stable group, which rejoins in order to start a rebalance.
	c := &g.classic
	if m.sameProtocols(j.profile) && (c.phase == completing || c.phase == stable && m.id != c.leader) {
		g.reply(j.request, g.joinResponse(m))
		g.keepAlive(env, m)
		return nil
	}
	g.setProfile(m, j.profile)
	g.holdJoin(env, m, j.request)
	g.rebalance(env)
	return nil
}

// reserveID tells a new member its id, with which it must join again. It becomes a member only then, so a client that never sees
// its answers does not add a member with every retry.
func (g *Group) reserveID(env Env, id string, j join) {
	expiry := new(core.Timer)
	g.classic.pending[id] = expiry
	g.timers.Start(expiry, env.Now, j.profile.sessionTimeout, func(env Env) {
		g.releaseID(id)
		g.completeJoinsIfAllIn(env)
	})
	g.refuseJoin(j.request, id, kerr.MemberIDRequired)
}

func (g *Group) releaseID(id string) {
	g.timers.Stop(g.classic.pending[id])
	delete(g.classic.pending, id)
}

func (g *Group) admit(env Env, id string, j join) {
	if len(g.members) == 0 {
		g.classic.protocolType, g.classic.leader = j.protocolType, id
	}
	m := g.add(&member{id: id, instanceID: j.instanceID, profile: j.profile})
	g.holdJoin(env, m, j.request)
	g.rebalance(env)
}

// succeed lets a static member that has restarted take over from its former self, m. There is no rebalance if the group is stable
// and its protocol stays the same.
func (g *Group) succeed(env Env, m *member, id string, j join) {
	formerLeader := g.classic.leader
	g.rename(m, id)
	g.setProfile(m, j.profile)
	if g.classic.phase != stable || g.electProtocol() != g.classic.protocol {
		g.holdJoin(env, m, j.request)
		g.rebalance(env)
		return
	}
	// A stable group would ignore new assignments, so a leader must not make any. Tell it to skip that step. An older version
	// cannot be told so, and is given the former leader's id to make it believe that it does not lead.
	resp := g.joinResponse(m)
	if j.version >= joinVersionSkipAssignment {
		resp.SkipAssignment = m.id == g.classic.leader
	} else {
		resp.LeaderID, resp.Members = formerLeader, nil
	}
	g.reply(j.request, resp)
	g.keepAlive(env, m)
}

func (g *Group) joinResponse(to *member) *kmsg.JoinGroupResponse {
	c := &g.classic
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.Generation, resp.MemberID, resp.LeaderID = g.epoch, to.id, c.leader
	resp.ProtocolType, resp.Protocol = new(c.protocolType), new(c.protocol)
	if to.id != c.leader {
		return resp
	}
	for _, m := range g.sortedMembers() {
		entry := kmsg.NewJoinGroupResponseMember()
		entry.MemberID, entry.InstanceID = m.id, m.instanceID
		entry.ProtocolMetadata, _ = m.metadata(c.protocol)
		resp.Members = append(resp.Members, entry)
	}
	return resp
}
