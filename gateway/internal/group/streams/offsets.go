package streams

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/core"
)

// MemberEpoch returns a member's epoch, if it is in the group.
func (g *Group) MemberEpoch(id string) (epoch int32, found bool) {
	m := g.members.Get(id)
	return core.OrZero(m).epoch, m != nil
}

// AdmitCommit validates a member's offset commit. The caller must pass each of the commit's partitions to allows.
func (g *Group) AdmitCommit(env core.Env, id string, epoch int32) (allows func(topic [16]byte, partition int32) bool, code *kerr.Error) {
	m := g.members.Get(id)
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case epoch > m.epoch:
		return nil, kerr.StaleMemberEpoch
	}
	// A member can begin a task late, after the group has taken it back, so even a commit with the current epoch must be for a task
	// that the member holds. A commit has an older epoch if a later heartbeat has overtaken it. That is harmless for a task that the
	// member has had active ever since that epoch.
	readers := g.currentPlan(env.Topics).readers
	return func(topic [16]byte, partition int32) bool {
		subtopology, isInput := readers[topic]
		if !isInput {
			return epoch == m.epoch
		}
		r := replica{task{subtopology, partition}, active}
		return m.holds(r) && max(m.assigned[r], m.revoking[r]) <= epoch
	}, nil
}

// Subscriptions returns the topics that the members read, sorted. Some may not exist.
func (g *Group) Subscriptions() []string {
	if g.Empty() {
		return nil
	}
	return slices.Clone(g.topology.inputs)
}

// OffsetsExpire reports whether a topic's offsets that were committed before cutoff may be deleted.
func (g *Group) OffsetsExpire(topic string, cutoff time.Time) bool {
	if g.Empty() {
		return g.emptySince.Before(cutoff)
	}
	_, isInput := slices.BinarySearch(g.topology.inputs, topic)
	return !isInput
}
