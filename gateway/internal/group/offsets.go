package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/core"
)

const commitVersionMemberEpoch = 9 // From this version on, OffsetCommit may come from a KIP-848 member.

// Committer is the sender of an OffsetCommit or a TxnOffsetCommit.
type Committer struct {
	MemberID      string
	InstanceID    *string
	Generation    int32 // In a consumer or streams group, the member epoch. A client that is not a member sends a negative one.
	Version       int16 // The version of the OffsetCommit request.
	Transactional bool
}

// AdmitCommit validates the sender of an offset commit. The commit may create the group, or count as a heartbeat. The caller must
// pass each of the commit's partitions to allows, and fail the whole commit with STALE_MEMBER_EPOCH if any is refused. The
// function allows is valid only until the next call on g.
func (g *Group) AdmitCommit(env Env, c Committer) (allows func(topic [16]byte, partition int32) bool, code *kerr.Error) {
	switch {
	case g.kind == core.Share:
		return nil, kerr.GroupIDNotFound
	case c.Generation < 0 && g.Empty():
		if !g.Exists() {
			g.startAs(env, classicGroup)
		}
		return anyPartition, nil
	case c.Transactional && c.Generation < 0 && c.MemberID == "" && c.InstanceID == nil:
		return anyPartition, nil // Older producers cannot name their consumer.
	case g.kind == classicGroup:
		return g.admitClassicCommit(env, c)
	case g.kind == consumerGroup:
		return g.admitConsumerCommit(c)
	case g.kind == core.Streams:
		return g.admitStreamsCommit(env, c)
	case c.Transactional || c.Version >= commitVersionMemberEpoch:
		return nil, kerr.GroupIDNotFound
	}
	return nil, kerr.IllegalGeneration
}

type partitionFilter = func(topic [16]byte, index int32) bool

func anyPartition([16]byte, int32) bool { return true }

func (g *Group) admitClassicCommit(env Env, c Committer) (partitionFilter, *kerr.Error) {
	m, err := g.identify(c.MemberID, c.InstanceID)
	switch {
	case err != nil:
		return nil, err
	case c.Generation != g.epoch:
		return nil, kerr.IllegalGeneration
	case c.Transactional:
		return anyPartition, nil
	case g.classic.phase == completing:
		return nil, kerr.RebalanceInProgress
	}
	g.keepAlive(env, m)
	return anyPartition, nil
}

func (g *Group) admitConsumerCommit(c Committer) (partitionFilter, *kerr.Error) {
	m := g.members[c.MemberID]
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case !m.isClassic() && !c.Transactional && c.Version < commitVersionMemberEpoch:
		return nil, kerr.UnsupportedVersion
	case c.Generation == m.epoch:
		return anyPartition, nil
	case m.isClassic() || c.Generation > m.epoch:
		return nil, m.wrongEpoch()
	}
	// The commit has an older epoch, since a later heartbeat has overtaken it. That is harmless for a partition that the member
	// has held ever since that epoch.
	return func(topic [16]byte, index int32) bool {
		since, held := m.assigned[partition{topic, index}]
		if !held {
			since, held = m.revoking[partition{topic, index}]
		}
		return held && since <= c.Generation
	}, nil
}

func (m *member) wrongEpoch() *kerr.Error {
	if m.isClassic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}

// Generation is the generation or epoch that Changes reports.
func (g *Group) Generation() int32 {
	if g.guest != nil {
		return g.guest.Epoch()
	}
	return g.epoch
}

// AdmitFetch validates an OffsetFetch. Only consumer and streams groups check the sender, and only if the request names one.
func (g *Group) AdmitFetch(memberID *string, memberEpoch int32) *kerr.Error {
	if g.kind != consumerGroup && g.kind != core.Streams || memberID == nil && memberEpoch < 0 {
		return nil
	}
	if g.kind == core.Streams {
		return g.admitStreamsFetch(core.OrZero(memberID), memberEpoch)
	}
	switch m := g.members[core.OrZero(memberID)]; {
	case m == nil:
		return kerr.UnknownMemberID
	case m.epoch != memberEpoch:
		return m.wrongEpoch()
	}
	return nil
}

// AdmitOffsetDelete validates an OffsetDelete. The caller must keep the offsets of every topic for which subscribed is true.
func (g *Group) AdmitOffsetDelete(env Env) (subscribed func(topic string) bool, code *kerr.Error) {
	switch {
	case g.id == "":
		return nil, kerr.InvalidGroupID
	case !g.Exists(), g.kind == core.Share:
		return nil, kerr.GroupIDNotFound
	case g.kind == classicGroup && !g.Empty() && g.classic.protocolType != consumerProtocolType:
		return nil, kerr.NonEmptyGroup
	}
	return g.subscribed(env), nil
}

// OffsetsExpire reports whether a topic's offsets that were committed before cutoff may be deleted. They may if the group has been
// empty since before cutoff, or if its members are known not to subscribe to the topic. Nothing of a share group expires.
func (g *Group) OffsetsExpire(env Env, topic string, cutoff time.Time) bool {
	switch {
	case g.kind == core.Share:
		return false
	case g.kind == core.Streams:
		return g.streams().OffsetsExpire(topic, cutoff)
	case g.Empty():
		return g.emptySince.Before(cutoff)
	}
	consumers := g.kind == consumerGroup || g.classic.phase == stable && g.classic.protocolType == consumerProtocolType
	return consumers && !g.subscribed(env)(topic)
}

// subscribed returns a function that reports whether any member subscribes to a topic. A classic member whose metadata cannot be
// read counts as subscribing to every topic.
func (g *Group) subscribed(env Env) func(topic string) bool {
	if g.kind == consumerGroup {
		g.census.interests.resolve(env.Topics)
		return g.census.interests.wanted
	}
	names := map[string]bool{}
	if g.guest != nil {
		for _, name := range g.guest.Subscriptions() {
			names[name] = true
		}
	}
	for _, m := range g.members {
		metadata, ok := m.readMetadata(g.classic.protocol)
		if !ok {
			return func(string) bool { return true }
		}
		for _, name := range metadata.Topics {
			names[name] = true
		}
	}
	return func(topic string) bool { return names[topic] }
}
