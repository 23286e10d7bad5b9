package streams

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

// A Heartbeat is a request that is well formed.
type Heartbeat struct {
	req      *request
	topology *topology // Nil unless the member is joining.
	reported replicas
}

// Parse refuses a heartbeat that is malformed, whatever the state of its group. It needs no group, so it can run outside any lock.
func Parse(req *kmsg.StreamsGroupHeartbeatRequest) (Heartbeat, *core.Refusal) {
	if flaw := flawIn(req); flaw != "" {
		return Heartbeat{}, core.Refuse(kerr.InvalidRequest, "%s", flaw)
	}
	h := Heartbeat{req: req, reported: reportedBy(req)}
	var refused *core.Refusal
	if req.Topology != nil {
		h.topology, refused = parseTopology(req.Topology)
	}
	return h, refused
}

// Joins reports whether the heartbeat may create its group.
func (h Heartbeat) Joins() bool { return h.req.MemberEpoch == core.JoinEpoch }

func flawIn(req *request) string {
	joining, reports := req.MemberEpoch == core.JoinEpoch, req.ActiveTasks != nil
	hasRegex := func(s wireSubtopology) bool { return len(s.SourceTopicRegex) > 0 }
	switch flaw := core.FlawInIDs(req.Group, req.MemberID, req.InstanceID, req.RackID); {
	case slices.ContainsFunc(core.OrZero(req.Topology).Subtopologies, hasRegex):
		return "Regular expressions for source topics are not supported. Use group.protocol=classic for this application."
	case flaw != "":
		return flaw
	case len(core.OrZero(req.InstanceID)) > core.MaxStringBytes:
		return "InstanceId is too long."
	case joining && req.RebalanceTimeoutMillis == core.UnchangedTimeout:
		return "RebalanceTimeoutMs must be provided in first request."
	case joining && (!reports || len(req.ActiveTasks)+len(req.StandbyTasks)+len(req.WarmupTasks) > 0):
		return "The lists of tasks must be empty when (re-)joining."
	case joining != (req.Topology != nil):
		return "Topology must be provided when (re-)joining, and only then."
	case req.MemberEpoch == core.StaticLeaveEpoch && req.InstanceID == nil:
		return "InstanceId can't be null."
	case req.MemberEpoch < core.StaticLeaveEpoch:
		return "MemberEpoch is invalid."
	case reports != (req.StandbyTasks != nil) || reports != (req.WarmupTasks != nil):
		return "If one list of tasks is non-null, all must be non-null."
	case len(req.ClientTags)+len(req.TaskOffsets)+len(req.TaskEndOffsets) > core.MaxMemberBytes/core.ItemBytes:
		return "The lists of tags and offsets are too long."
	}
	return flawInTasks(slices.Concat(req.ActiveTasks, req.StandbyTasks, req.WarmupTasks))
}

func flawInTasks(lists []kmsg.TaskIDs) string {
	count := 0
	for _, ids := range lists {
		if len(ids.SubtopologyID) > maxSubtopologyIDBytes { // It would be hashed once for each of its partitions.
			return "A task's SubtopologyId is too long."
		}
		count += len(ids.Partitions)
	}
	if count > 2*maxTasks {
		return "The lists of tasks are too long."
	}
	return ""
}
