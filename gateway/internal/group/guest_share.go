package group

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/gateway/internal/group/share"
)

// Share returns the group's membership if it is a share group, and otherwise nil.
func (g *Group) Share() *share.Group {
	s, _ := g.guest.(*share.Group)
	return s
}

// StartShare makes the group an empty share group, unless it exists. It then returns what Share does.
func (g *Group) StartShare() *share.Group {
	if !g.Exists() {
		g.host(core.Share, share.New(g.id))
	}
	return g.Share()
}

// ShareHeartbeat serves ShareGroupHeartbeat. A join creates the group, but never takes over one of another kind.
func (g *Group) ShareHeartbeat(env Env, client Client, req *kmsg.ShareGroupHeartbeatRequest) *kmsg.ShareGroupHeartbeatResponse {
	s, refused := g.Share(), share.Validate(req)
	if !g.Exists() && req.MemberEpoch == core.JoinEpoch {
		s = share.New(g.id)
	}
	resp := kmsg.NewPtrShareGroupHeartbeatResponse()
	resp.Version = req.Version
	switch {
	case refused != nil:
	case s == nil:
		refused = g.notA(core.Share)
	default:
		refused = s.Heartbeat(env, client, req, resp)
	}
	if refused == nil && !g.Exists() {
		g.host(core.Share, s)
	}
	resp.ErrorCode, resp.ErrorMessage = refused.Explain()
	return resp
}

// DescribeShare returns the group's entry in ShareGroupDescribe, which knows only share groups.
func (g *Group) DescribeShare(env Env) kmsg.ShareGroupDescribeResponseGroup {
	if s := g.Share(); s != nil {
		return s.Describe(env)
	}
	entry := kmsg.NewShareGroupDescribeResponseGroup()
	entry.GroupID = g.id
	entry.ErrorCode, entry.ErrorMessage = g.cannotDescribeAs(core.Share)
	return entry
}
