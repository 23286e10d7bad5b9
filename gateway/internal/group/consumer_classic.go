package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

// A classic member of a consumer group takes each step towards its target by a rebalance of its own, with no leader and no other
// member to wait for. The answer to a heartbeat tells it to rejoin, its JoinGroup says what it owns, and its SyncGroup fetches its
// new assignment. Its generation is its member epoch.

func (g *Group) joinConsumerGroup(env Env, j join) *kerr.Error {
	if _, common := g.census.commonProtocol(j.profile.protocols); !common || j.protocolType != consumerProtocolType {
		return kerr.InconsistentGroupProtocol
	}
	known, err := g.findJoiner(j)
	if err != nil {
		return err
	}
	if err := g.checkRoom(known, j.instanceID, j.profile); err != nil {
		return err
	}
	id := j.memberID
	if id == "" {
		id = newMemberID(env, j.profile.client, j.instanceID)
	}
	if j.mustLearnID() {
		g.refuseJoin(j.request, id, kerr.MemberIDRequired)
		return nil
	}
	favourite := j.profile.protocols[0].name
	metadata, ok := j.profile.readMetadata(favourite)
	if !ok {
		return kerr.InconsistentGroupProtocol
	}
	m := g.seat(known, id, j.instanceID)
	g.enrol(env, m, j.profile.subscribedAs(metadata), reportedIn(metadata, env.Topics))
	g.startRebalanceTimer(env, m)
	if g.onlyClassicMembers() {
		g.downgradeOnJoin(env, m, j.request)
		return nil
	}
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID, resp.Generation = m.id, m.epoch
	resp.ProtocolType, resp.Protocol = new(consumerProtocolType), &favourite
	g.reply(j.request, resp)
	return nil
}

// findJoiner returns the member that sent a join, or nil if the sender is new. A consumer group does not remember the ids that it
// hands out, so a new dynamic member may bring any id.
func (g *Group) findJoiner(j join) (*member, *kerr.Error) {
	switch {
	case len(j.memberID) > core.MaxMemberIDBytes:
		return nil, kerr.UnknownMemberID
	case j.instanceID != nil && j.memberID != "":
		return g.identify(j.memberID, j.instanceID)
	}
	return g.lookUp(j.memberID, j.instanceID), nil
}

func (g *Group) syncConsumerGroup(env Env, m *member, r request, req *kmsg.SyncGroupRequest) *kerr.Error {
	favourite := m.protocols[0].name
	if !namesProtocol(req, consumerProtocolType, favourite) {
		return kerr.InconsistentGroupProtocol
	}
	// A member whose epoch is behind must rejoin, unless it has partitions to revoke. In that case it is meant to stay in its old
	// epoch, and only this answer can tell it what to revoke.
	if m.epoch < g.consumer.assignmentEpoch && len(m.revoking) == 0 {
		g.expectRejoin(env, m)
		return kerr.RebalanceInProgress
	}
	g.timers.Stop(&m.rebalance)
	g.keepAlive(env, m)
	g.census.interests.resolve(env.Topics)
	g.reply(r, syncResponse(consumerProtocolType, favourite, writeAssignment(m, m.assigned, g.census.interests.byID)))
	return nil
}

// summon reports whether a classic member should rejoin to take a step towards its target. If so, the member has its rebalance
// timeout in which to do that.
func (g *Group) summon(env Env, m *member) bool {
	g.advanceEpoch(env, false)
	g.updateTargets(env)
	held := func(p partition) bool { return g.heldByOthers(m, p) }
	// An eager member stops consuming when it rejoins, so it is not asked to until every partition that it waits for is free.
	blocked := m.awaiting && m.epoch == g.consumer.assignmentEpoch && slices.ContainsFunc(g.missing(m), held)
	if blocked || g.reconciled(m) {
		return false
	}
	g.expectRejoin(env, m)
	return true
}

func (g *Group) expectRejoin(env Env, m *member) {
	if !m.rebalance.Running() {
		g.startRebalanceTimer(env, m)
	}
}
