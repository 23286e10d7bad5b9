package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A classic member of a consumer group takes each step of its reconciliation by a rebalance of its own, with no
// leader and nobody to wait for: a heartbeat summons it, its join says what it owns, and its sync fetches the result.
// Its generation is its member epoch.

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

// findJoiner returns nil for a newcomer. A consumer group reserves no ids, so a dynamic member may bring any.
func (g *Group) findJoiner(j join) (*member, *kerr.Error) {
	switch {
	case len(j.memberID) > maxMemberIDBytes:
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
	// One that must revoke stays in its old epoch, and learns what to revoke only from this answer.
	if m.epoch < g.consumer.assignmentEpoch && len(m.revoking) == 0 {
		g.expectRejoin(env, m)
		return kerr.RebalanceInProgress
	}
	g.timers.stop(&m.rebalance)
	g.keepAlive(env, m)
	g.census.interests.resolve(env.Topics)
	g.reply(r, syncResponse(consumerProtocolType, favourite, writeAssignment(m, m.assigned, g.census.interests.byID)))
	return nil
}

// summon reports whether the member has a step to take, and if so expects it to rejoin.
func (g *Group) summon(env Env, m *member) bool {
	g.advanceEpoch(env, false)
	g.updateTargets(env)
	held := func(p partition) bool { return g.heldByOthers(m, p) }
	// An eager member stops consuming to rejoin, so it is not called until all that it waits for is free.
	blocked := m.awaiting && m.epoch == g.consumer.assignmentEpoch && slices.ContainsFunc(g.missing(m), held)
	if blocked || g.reconciled(m) {
		return false
	}
	g.expectRejoin(env, m)
	return true
}

func (g *Group) expectRejoin(env Env, m *member) {
	if !m.rebalance.running {
		g.startRebalanceTimer(env, m)
	}
}
