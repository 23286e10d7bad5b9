package gateway

import (
	"context"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/group"
)

// The requests of a group's members, which its state machine answers: JoinGroup, SyncGroup, Heartbeat and
// LeaveGroup from v0 for the classic protocol, and ConsumerGroupHeartbeat for KIP-848.

// maxGroupID keeps a group's id within what Postgres can index.
const maxGroupID = 1000

var errLongGroupID = refuse(kerr.InvalidGroupID, "a group's id can have %d bytes", maxGroupID)

func checkGroupID(id string) error {
	if len(id) > maxGroupID {
		return errLongGroupID
	}
	return nil
}

func (c *conn) groupClient() group.Client {
	return group.Client{ID: c.clientID, Host: "/" + c.socket.RemoteAddr().(*net.TCPAddr).IP.String()}
}

func (c *conn) inGroup(ctx context.Context, id string, fn func(*group.Group, group.Env)) error {
	if err := checkGroupID(id); err != nil {
		return err
	}
	return c.groups.Do(ctx, id, fn)
}

// awaitGroup is inGroup for an answer that waits for other members. A drain does not wait for those.
func (c *conn) awaitGroup(ctx context.Context, id string, fn func(*group.Group, group.Env, group.Ticket)) (kmsg.Response, error) {
	if err := checkGroupID(id); err != nil {
		return nil, err
	}
	ctx, cancel := c.untilSentAway(ctx)
	defer cancel()
	return c.groups.Await(ctx, id, fn)
}

func (c *conn) joinGroup(ctx context.Context, req *kmsg.JoinGroupRequest) kmsg.Response {
	answer, err := c.awaitGroup(ctx, req.Group, func(g *group.Group, env group.Env, t group.Ticket) {
		g.Join(env, t, c.groupClient(), req)
	})
	if err == nil {
		return answer
	}
	resp := responseTo[*kmsg.JoinGroupResponse](req)
	resp.ErrorCode, resp.MemberID = groupCodes.code(err), req.MemberID
	return resp
}

func (c *conn) syncGroup(ctx context.Context, req *kmsg.SyncGroupRequest) kmsg.Response {
	answer, err := c.awaitGroup(ctx, req.Group, func(g *group.Group, env group.Env, t group.Ticket) { g.Sync(env, t, req) })
	if err == nil {
		return answer
	}
	resp := responseTo[*kmsg.SyncGroupResponse](req)
	resp.ErrorCode = groupCodes.code(err)
	return resp
}

func (c *conn) heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest) kmsg.Response {
	var resp *kmsg.HeartbeatResponse
	if err := c.inGroup(ctx, req.Group, func(g *group.Group, env group.Env) { resp = g.Heartbeat(env, req) }); err != nil {
		resp = responseTo[*kmsg.HeartbeatResponse](req)
		resp.ErrorCode = groupCodes.code(err)
	}
	return resp
}

func (c *conn) leaveGroup(ctx context.Context, req *kmsg.LeaveGroupRequest) kmsg.Response {
	var resp *kmsg.LeaveGroupResponse
	if err := c.inGroup(ctx, req.Group, func(g *group.Group, env group.Env) { resp = g.Leave(env, req) }); err != nil {
		resp = responseTo[*kmsg.LeaveGroupResponse](req)
		resp.ErrorCode = groupCodes.code(err)
	}
	return resp
}

func (c *conn) consumerGroupHeartbeat(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	err := c.inGroup(ctx, req.Group, func(g *group.Group, env group.Env) { resp = g.ConsumerHeartbeat(env, c.groupClient(), req) })
	if err != nil {
		resp = responseTo[*kmsg.ConsumerGroupHeartbeatResponse](req)
		resp.ErrorCode, resp.ErrorMessage = groupCodes.explain(err)
	}
	return resp
}
