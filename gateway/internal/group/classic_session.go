package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const leaveVersionBatch = 3 // From this version on, LeaveGroup lists members, and each gets its own code.

// Heartbeat serves the classic protocol's Heartbeat.
func (g *Group) Heartbeat(env Env, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	resp := kmsg.NewPtrHeartbeatResponse()
	resp.Version = req.Version
	m, err := g.identifyClassic(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		resp.ErrorCode = err.Code
		return resp
	}
	g.keepAlive(env, m)
	if g.classic.phase == preparing || g.kind == consumerGroup && g.summon(env, m) {
		resp.ErrorCode = kerr.RebalanceInProgress.Code
	}
	return resp
}

// Leave serves LeaveGroup, by which an operator may also remove a member of either protocol.
func (g *Group) Leave(env Env, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	resp := kmsg.NewPtrLeaveGroupResponse()
	resp.Version = req.Version
	before := len(g.members)
	switch {
	case g.id == "":
		resp.ErrorCode = kerr.InvalidGroupID.Code
	case req.Version < leaveVersionBatch:
		resp.ErrorCode = errorCode(g.leave(req.MemberID, nil))
	default:
		for _, leaver := range req.Members {
			result := kmsg.NewLeaveGroupResponseMember()
			result.MemberID, result.InstanceID = leaver.MemberID, leaver.InstanceID
			result.ErrorCode = errorCode(g.leave(leaver.MemberID, leaver.InstanceID))
			resp.Members = append(resp.Members, result)
		}
	}
	if len(g.members) < before {
		g.afterDepartures(env)
	} else {
		g.completeJoinsIfAllIn(env) // The rebalance may have been waiting for an id that was given back.
	}
	return resp
}

func (g *Group) leave(memberID string, instanceID *string) *kerr.Error {
	if g.classic.pending[memberID] != nil {
		g.releaseID(memberID)
		return nil
	}
	// An operator knows a static member only by its instance id.
	if m := g.lookUp(memberID, instanceID); m != nil && memberID == "" {
		memberID = m.id
	}
	m, err := g.identify(memberID, instanceID)
	if err == nil {
		g.remove(m)
	}
	return err
}
