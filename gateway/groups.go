package gateway

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group"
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

// checkGroup says why a request cannot use a group.
func checkGroup(ctx context.Context, id string) error {
	return cmp.Or(permitOf(ctx).group(id), checkGroupID(id))
}

func (c *conn) groupClient(ctx context.Context) group.Client {
	p := permitOf(ctx)
	client := group.Client{ID: c.clientID, Host: "/" + p.caller.Host.String()}
	if !p.unbound() {
		client.Principal = p.caller.Principal
	}
	return client
}

func (c *conn) inGroup(ctx context.Context, id string, fn func(*group.Group, group.Env)) error {
	if err := checkGroup(ctx, id); err != nil {
		return err
	}
	return c.groups.Do(ctx, id, fn)
}

// inAnyGroup is for the requests that create no group, and so take an id of any length.
func (c *conn) inAnyGroup(ctx context.Context, id string, fn func(*group.Group, group.Env)) error {
	if err := permitOf(ctx).group(id); err != nil {
		return err
	}
	return c.groups.Do(ctx, id, fn)
}

// awaitGroup is inGroup for an answer that waits for other members. A drain does not wait for those.
func (c *conn) awaitGroup(ctx context.Context, id string, fn func(*group.Group, group.Env, group.Ticket)) (kmsg.Response, error) {
	if err := checkGroup(ctx, id); err != nil {
		return nil, err
	}
	ctx, cancel := c.untilSentAway(ctx)
	defer cancel()
	return c.groups.Await(ctx, id, fn)
}

func (c *conn) joinGroup(ctx context.Context, req *kmsg.JoinGroupRequest) kmsg.Response {
	answer, err := c.awaitGroup(ctx, req.Group, func(g *group.Group, env group.Env, t group.Ticket) {
		g.Join(env, t, c.groupClient(ctx), req)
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
	err := permitOf(ctx).group(req.Group)
	for i := 0; err == nil && i < len(req.SubscribedTopicNames); i++ {
		err = permitOf(ctx).topic(req.SubscribedTopicNames[i])
	}
	if err == nil {
		err = c.inGroup(ctx, req.Group, func(g *group.Group, env group.Env) { resp = g.ConsumerHeartbeat(env, c.groupClient(ctx), req) })
	}
	if err != nil {
		resp = responseTo[*kmsg.ConsumerGroupHeartbeatResponse](req)
		resp.ErrorCode, resp.ErrorMessage = groupCodes.explain(err)
	}
	return resp
}
