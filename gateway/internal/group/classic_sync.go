package group

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

const syncVersionProtocol = 5 // From this version on, SyncGroup must name the protocol.

// Sync serves SyncGroup. The answer comes through Replies, at once or when the leader has sent the assignments.
func (g *Group) Sync(env Env, ticket Ticket, req *kmsg.SyncGroupRequest) {
	r := request{ticket, req.Version}
	m, err := g.identifyClassic(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case req.Version >= syncVersionProtocol && (req.ProtocolType == nil || req.Protocol == nil):
		err = kerr.InconsistentGroupProtocol
	case err != nil:
	case g.kind == consumerGroup:
		err = g.syncConsumerGroup(env, m, r, req)
	default:
		err = g.syncClassicGroup(env, m, r, req)
	}
	if err != nil {
		g.refuseSync(r, err)
	}
}

// identifyClassic finds the sender of a classic request and checks that it is of the current generation.
func (g *Group) identifyClassic(memberID string, instanceID *string, generation int32) (*member, *kerr.Error) {
	if g.id == "" {
		return nil, kerr.InvalidGroupID
	}
	m, err := g.identify(memberID, instanceID)
	switch {
	case err != nil:
		return nil, err
	case !m.isClassic():
		return nil, kerr.UnknownMemberID
	case g.kind == classicGroup && generation != g.epoch, g.kind == consumerGroup && generation != m.epoch:
		return nil, kerr.IllegalGeneration
	}
	return m, nil
}

func (g *Group) syncClassicGroup(env Env, m *member, r request, req *kmsg.SyncGroupRequest) *kerr.Error {
	c := &g.classic
	switch {
	case !namesProtocol(req, c.protocolType, c.protocol):
		return kerr.InconsistentGroupProtocol
	case c.phase == preparing:
		return kerr.RebalanceInProgress
	case c.phase == completing && m.id == c.leader:
		if err := g.acceptAssignments(env, req.GroupAssignment); err != nil {
			return err
		}
	}
	m.owesSync = false
	g.holdSync(env, m, r)
	if c.phase == stable {
		g.answerSync(env, m)
	}
	return nil
}

// acceptAssignments takes the leader's assignments, and makes the group stable. A member that the leader left out gets empty
// bytes.
func (g *Group) acceptAssignments(env Env, list []kmsg.SyncGroupRequestGroupAssignment) *kerr.Error {
	assignments, total := map[string][]byte{}, 0
	for _, entry := range list {
		if len(entry.MemberAssignment) > core.MaxMemberBytes {
			return core.ErrTooLarge
		}
		assignments[entry.MemberID] = entry.MemberAssignment
		total += len(entry.MemberAssignment)
	}
	if g.census.profileBytes+total > core.MaxGroupBytes {
		return core.ErrTooLarge
	}
	g.classic.phase, g.dirty = stable, true
	for _, m := range g.sortedMembers() {
		g.setAssignment(m, assignments[m.id])
		if m.heldSync != nil {
			g.answerSync(env, m)
		}
	}
	return nil
}

func (g *Group) setAssignment(m *member, assignment []byte) {
	if !bytes.Equal(m.assignment, assignment) {
		g.census.assignmentBytes += len(assignment) - len(m.assignment)
		m.assignment = bytes.Clone(assignment)
		g.save(m)
	}
}

func (g *Group) answerSync(env Env, m *member) {
	g.reply(m.takeSync(), syncResponse(g.classic.protocolType, g.classic.protocol, m.assignment))
	g.keepAlive(env, m)
}

// namesProtocol reports whether a SyncGroup agrees with the given protocol. Old versions name no protocol, and so always agree.
func namesProtocol(req *kmsg.SyncGroupRequest, protocolType, protocol string) bool {
	return (req.ProtocolType == nil || *req.ProtocolType == protocolType) &&
		(req.Protocol == nil || *req.Protocol == protocol)
}

func syncResponse(protocolType, protocol string, assignment []byte) *kmsg.SyncGroupResponse {
	resp := kmsg.NewPtrSyncGroupResponse()
	resp.ProtocolType, resp.Protocol, resp.MemberAssignment = &protocolType, &protocol, assignment
	return resp
}
