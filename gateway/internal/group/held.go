package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A request is a JoinGroup or SyncGroup that has not been answered yet.
type request struct {
	ticket  Ticket
	version int16
}

func (g *Group) reply(to request, resp kmsg.Response) {
	resp.SetVersion(to.version)
	g.replies = append(g.replies, Reply{Ticket: to.ticket, Response: resp})
}

func (g *Group) refuseJoin(to request, memberID string, err *kerr.Error) {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.ErrorCode, resp.MemberID = err.Code, memberID
	g.reply(to, resp)
}

func (g *Group) refuseSync(to request, err *kerr.Error) {
	resp := kmsg.NewPtrSyncGroupResponse()
	resp.ErrorCode = err.Code
	g.reply(to, resp)
}

// holdJoin keeps a member's JoinGroup to be answered later. It refuses any earlier one, which the client has given up on.
func (g *Group) holdJoin(env Env, m *member, r request) {
	if m.heldJoin != nil {
		g.refuseJoin(g.takeJoin(m), m.id, kerr.RebalanceInProgress)
	}
	m.heldJoin = &r
	g.classic.joined++
	g.keepAlive(env, m)
}

// holdSync keeps a member's SyncGroup to be answered later. It refuses any earlier one, which the client has given up on.
func (g *Group) holdSync(env Env, m *member, r request) {
	if m.heldSync != nil {
		g.refuseSync(m.takeSync(), kerr.RebalanceInProgress)
	}
	m.heldSync = &r
	g.keepAlive(env, m)
}

func (g *Group) takeJoin(m *member) request {
	r := *m.heldJoin
	m.heldJoin = nil
	g.classic.joined--
	return r
}

func (m *member) takeSync() request {
	r := *m.heldSync
	m.heldSync = nil
	return r
}

// dismiss answers the member's held JoinGroup and SyncGroup, if it has any, with an error.
func (g *Group) dismiss(m *member, err *kerr.Error) {
	if m.heldJoin != nil {
		g.refuseJoin(g.takeJoin(m), m.id, err)
	}
	if m.heldSync != nil {
		g.refuseSync(m.takeSync(), err)
	}
}
