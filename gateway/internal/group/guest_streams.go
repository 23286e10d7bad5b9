package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/gateway/internal/group/streams"
)

// streams returns the group's state machine if it is a streams group, and otherwise nil.
func (g *Group) streams() *streams.Group {
	s, _ := g.guest.(*streams.Group)
	return s
}

// StreamsHeartbeat serves StreamsGroupHeartbeat by filling in resp, and returns the internal topics that the caller should create.
// A join creates the group, or takes over an empty classic one with its offsets. That is how an application changes protocol.
func (g *Group) StreamsHeartbeat(
	env Env, client Client, h streams.Heartbeat, resp *kmsg.StreamsGroupHeartbeatResponse,
) (missing []kmsg.TopicInfo) {
	s := g.streams()
	if h.Joins() && (!g.Exists() || g.kind == classicGroup && g.Empty()) {
		s = streams.New(g.id)
	}
	var refused *core.Refusal
	if s == nil {
		refused = g.notA(core.Streams)
	} else {
		missing, refused = s.Heartbeat(env, client, h, resp)
	}
	if refused == nil && g.kind != core.Streams {
		g.host(core.Streams, s)
	}
	resp.ErrorCode, resp.ErrorMessage = refused.Explain()
	return missing
}

// DescribeStreams returns the group's entry in StreamsGroupDescribe, which knows only streams groups.
func (g *Group) DescribeStreams(env Env) kmsg.StreamsGroupDescribeResponseGroup {
	if s := g.streams(); s != nil {
		return s.Describe(env)
	}
	entry := kmsg.NewStreamsGroupDescribeResponseGroup()
	entry.Group = g.id
	entry.ErrorCode, entry.ErrorMessage = g.cannotDescribeAs(core.Streams)
	return entry
}

func (g *Group) admitStreamsCommit(env Env, c Committer) (partitionFilter, *kerr.Error) {
	if _, found := g.streams().MemberEpoch(c.MemberID); found && !c.Transactional && c.Version < commitVersionMemberEpoch {
		return nil, kerr.UnsupportedVersion
	}
	return g.streams().AdmitCommit(env, c.MemberID, c.Generation)
}

func (g *Group) admitStreamsFetch(memberID string, memberEpoch int32) *kerr.Error {
	switch epoch, found := g.streams().MemberEpoch(memberID); {
	case !found:
		return kerr.UnknownMemberID
	case epoch != memberEpoch:
		return kerr.StaleMemberEpoch
	}
	return nil
}
