package group

import (
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/assignor"
	"github.com/silt/silt/gateway/internal/group/core"
)

func (g *Group) validateHeartbeat(req *consumerRequest) *core.Refusal {
	if flaw := g.flawIn(req); flaw != "" {
		return core.Refuse(kerr.InvalidRequest, "%s", flaw)
	}
	if name := req.ServerAssignor; name != nil && !slices.Contains(assignor.Names, *name) {
		return core.Refuse(kerr.UnsupportedAssignor, "ServerAssignor %s is not supported. Supported assignors: %s.",
			*name, strings.Join(assignor.Names, ", "))
	}
	return nil
}

// flawIn says what makes a heartbeat malformed, if anything does.
func (g *Group) flawIn(req *consumerRequest) string {
	joining := req.MemberEpoch == core.JoinEpoch
	switch {
	case core.IsBlank(&req.MemberID) && (req.Version >= 1 || req.MemberEpoch > 0 || req.MemberEpoch == core.LeaveEpoch):
		return "MemberId can't be empty."
	case len(req.MemberID) > core.MaxMemberIDBytes:
		return "MemberId is too long."
	case core.IsBlank(&g.id):
		return "GroupId can't be empty."
	case core.IsBlank(req.InstanceID):
		return "InstanceId can't be empty."
	case core.IsBlank(req.RackID):
		return "RackId can't be empty."
	case joining && req.RebalanceTimeoutMillis == core.UnchangedTimeout:
		return "RebalanceTimeoutMs must be provided in first request."
	case joining && (req.Topics == nil || len(req.Topics) > 0):
		return "TopicPartitions must be empty when (re-)joining."
	case joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
	case req.MemberEpoch == core.StaticLeaveEpoch && req.InstanceID == nil:
		return "InstanceId can't be null."
	case req.MemberEpoch < core.StaticLeaveEpoch:
		return "MemberEpoch is invalid."
	}
	return ""
}

func (g *Group) validateRegex(regex string) *core.Refusal {
	if regex == "" || g.census.interests.regexes[regex] > 0 {
		return nil
	}
	if _, err := regexp.Compile(regex); err != nil {
		return core.Refuse(kerr.InvalidRegularExpression, "SubscribedTopicRegex is not a valid regular expression: %v.", err)
	}
	return nil
}
