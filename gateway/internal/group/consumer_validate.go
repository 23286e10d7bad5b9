package group

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/assignor"
)

// A refusal is an error code with the message that the newer APIs carry beside it.
type refusal struct {
	err     *kerr.Error
	message string
}

// refuse formats a refusal. It cuts a long message short, because the message may quote a client's string of any length.
func refuse(err *kerr.Error, format string, args ...any) *refusal {
	return &refusal{err, fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))}
}

func plainRefusal(err *kerr.Error) *refusal { return &refusal{err, err.Description} }

func (g *Group) notFound() *refusal { return refuse(kerr.GroupIDNotFound, "Group %s not found.", g.id) }

func (g *Group) notAConsumerGroup() *refusal {
	if !g.Exists() {
		return g.notFound()
	}
	return refuse(kerr.GroupIDNotFound, "Group %s is not a consumer group.", g.id)
}

func (g *Group) validateHeartbeat(req *consumerRequest) *refusal {
	if flaw := g.flawIn(req); flaw != "" {
		return &refusal{kerr.InvalidRequest, flaw}
	}
	if name := req.ServerAssignor; name != nil && !slices.Contains(assignor.Names, *name) {
		return refuse(kerr.UnsupportedAssignor, "ServerAssignor %s is not supported. Supported assignors: %s.",
			*name, strings.Join(assignor.Names, ", "))
	}
	return nil
}

// flawIn says what makes a heartbeat malformed, if anything does.
func (g *Group) flawIn(req *consumerRequest) string {
	joining := req.MemberEpoch == joinEpoch
	switch {
	case isBlank(&req.MemberID) && (req.Version >= 1 || req.MemberEpoch > 0 || req.MemberEpoch == leaveEpoch):
		return "MemberId can't be empty."
	case len(req.MemberID) > maxMemberIDBytes:
		return "MemberId is too long."
	case isBlank(&g.id):
		return "GroupId can't be empty."
	case isBlank(req.InstanceID):
		return "InstanceId can't be empty."
	case isBlank(req.RackID):
		return "RackId can't be empty."
	case joining && req.RebalanceTimeoutMillis == unchangedTimeout:
		return "RebalanceTimeoutMs must be provided in first request."
	case joining && (req.Topics == nil || len(req.Topics) > 0):
		return "TopicPartitions must be empty when (re-)joining."
	case joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
	case req.MemberEpoch == staticLeaveEpoch && req.InstanceID == nil:
		return "InstanceId can't be null."
	case req.MemberEpoch < staticLeaveEpoch:
		return "MemberEpoch is invalid."
	}
	return ""
}

func isBlank(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }

func (g *Group) validateRegex(regex string) *refusal {
	if regex == "" || g.census.interests.regexes[regex] > 0 {
		return nil
	}
	if _, err := regexp.Compile(regex); err != nil {
		return refuse(kerr.InvalidRegularExpression, "SubscribedTopicRegex is not a valid regular expression: %v.", err)
	}
	return nil
}
