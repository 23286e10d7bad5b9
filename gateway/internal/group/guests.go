package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/gateway/internal/group/share"
)

// A guest is the state machine of a share or streams group. Its methods do what those of Group with the same names do.
type guest interface {
	Empty() bool
	Tick(Env)
	RestartTimers(Env)
	Dirty() bool
	Changes() Changes
	Subscriptions() []string
	Owners(topicName func(id [16]byte) string) []Owner

	State() string
	Epoch() int32
	// Jump moves a group that a recovery has emptied to the epoch that the recovery gave it.
	Jump(epoch int32)
}

// host makes an empty or absent group one of another kind.
func (g *Group) host(k core.Kind, machine guest) {
	g.switchTo(k)
	g.guest = machine
}

// dropGuest forgets an empty guest. The rows of its last members may still have to be deleted.
func (g *Group) dropGuest() {
	if g.guest == nil {
		return
	}
	for id := range g.guest.Changes().Members {
		g.unsaved[id] = struct{}{}
	}
	g.guest = nil
}

// notA refuses a request that is for another kind of group than this.
func (g *Group) notA(k core.Kind) *core.Refusal {
	if !g.Exists() {
		return core.Refuse(kerr.GroupIDNotFound, "Group %s not found.", g.id)
	}
	return core.Refuse(kerr.GroupIDNotFound, "Group %s is not a %s group.", g.id, k)
}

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

func (g *Group) cannotDescribeAs(k core.Kind) (code int16, message *string) {
	if g.id == "" {
		return kerr.InvalidGroupID.Code, nil
	}
	return g.notA(k).Explain()
}
