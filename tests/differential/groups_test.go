//go:build compat

package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *sequence) setUpGroups() {
	s.classics = []*classicGroup{{name: s.prefix + "classic", protocolType: "consumer"}, {name: s.prefix + "workers", protocolType: "connect"}}
	s.consumers = []*consumerGroup{
		{name: s.prefix + "crowd", seats: []consumer{{}, {}, {instance: new("static")}}, assignor: new("range")},
		{name: s.prefix + "single", seats: []consumer{{}}, assignor: oneOf(s, nil, new("uniform"))},
	}
	s.queue = &queue{name: s.prefix + "queue", idleName: s.prefix + "idle-queue", topic: &topic{name: s.prefix + "jobs"}}
}

// group returns the name of a group of any kind.
func (s *sequence) group() string {
	return oneOf(s, oneOf(s, s.classics...).name, oneOf(s, s.consumers...).name, mostly(s, s.simpleGroup(), s.otherGroup(), s.queue.name, s.queue.idleName))
}

// simpleGroup names a group that only ever has offsets. The name is in Latin-1, as a C client's can be.
func (s *sequence) simpleGroup() string { return s.prefix + "caf\xe9" }

// otherGroup names a group that never has members. It may be the empty name, which no
// request may create, because all sequences would share that group.
func (s *sequence) otherGroup() string { return oneOf(s, s.simpleGroup(), s.prefix+"unused", "") }

// A committer is who a request about a group says it is from.
type committer struct {
	group, member string
	instance      *string
	generation    int32
}

func (s *sequence) committer() committer {
	switch s.IntN(3) {
	case 0:
		if g := oneOf(s, s.classics...); len(g.members) > 0 || s.oneIn(4) {
			return s.classicMember(g)
		}
	case 1:
		g := oneOf(s, s.consumers...)
		if c := oneOf(s, g.seats...); c.epoch > 0 || s.oneIn(4) {
			return committer{g.name, mostly(s, c.id, "stranger"), c.instance, mostly(s, c.epoch, c.epoch-1, c.epoch+1)}
		}
	}
	return committer{group: oneOf(s, s.simpleGroup(), s.simpleGroup(), oneOf(s, s.classics...).name, oneOf(s, s.consumers...).name), generation: -1}
}

// offsetMetadata returns the metadata for a commit. It exceeds the limit only for a group with members. For any other, Kafka
// would create the group but write nothing, and then list it only once some other sequence has written.
func (s *sequence) offsetMetadata(by committer) *string {
	excess := ""
	if s.hasMembers(by.group) {
		excess = "m"
	}
	return mostly(s, oneOf(s, nil, new(""), new("caf\xe9")), new(strings.Repeat("é", 4096)), new(strings.Repeat("é", 4096)+excess))
}

func (s *sequence) offsetCommit() { s.commitAs(s.committer()) }

func (s *sequence) commitAs(by committer) {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = by.group, by.member, by.instance, by.generation
	aim(&req.Topics, s.places(), func(p *kmsg.OffsetCommitRequestTopicPartition, at place) {
		p.Offset, p.Metadata, p.LeaderEpoch = s.offset(at), s.offsetMetadata(by), oneOf[int32](s, -1, 0)
	})
	ask(s, req)
}

func (s *sequence) offsetFetch() {
	version := s.version(kmsg.OffsetFetch)
	req := &kmsg.OffsetFetchRequest{Group: s.group(), RequireStable: s.oneIn(2)}
	if version < 2 || !s.oneIn(3) {
		aim(&req.Topics, s.places(), byIndex)
	}
	for range oneOf(s, 1, 1, 2) {
		g := kmsg.NewOffsetFetchRequestGroup()
		g.Group = s.group()
		if s.oneIn(3) {
			by := s.committer()
			g.Group, g.MemberID, g.MemberEpoch = by.group, &by.member, by.generation
		}
		if !s.oneIn(3) {
			aim(&g.Topics, s.places(), byIndex)
		}
		if len(req.Groups) == 0 || req.Groups[0].Group != g.Group {
			req.Groups = append(req.Groups, g)
		}
	}
	askAt(s, version, req)
}

func (s *sequence) offsetDelete() {
	req := &kmsg.OffsetDeleteRequest{Group: s.group()}
	aim(&req.Topics, s.places(), func(*kmsg.OffsetDeleteRequestTopicPartition, place) {})
	ask(s, req)
}

func (s *sequence) describeGroups() {
	ask(s, &kmsg.DescribeGroupsRequest{Groups: some(s, s.group), IncludeAuthorizedOperations: s.oneIn(2)})
}

func (s *sequence) listGroups() {
	req := &kmsg.ListGroupsRequest{}
	if s.oneIn(2) {
		req.StatesFilter = someOf(s, "Empty", "stable", "CompletingRebalance", "Reconciling", "Assigning", "Asleep")
	}
	if s.oneIn(2) {
		req.TypesFilter = someOf(s, "classic", "Consumer", "share", "other")
	}
	ask(s, req)
}

func (s *sequence) deleteGroups() { ask(s, &kmsg.DeleteGroupsRequest{Groups: some(s, s.group)}) }

func (s *sequence) hasMembers(group string) bool {
	return slices.ContainsFunc(s.classics, func(g *classicGroup) bool { return g.name == group && len(g.members) > 0 }) ||
		slices.ContainsFunc(s.consumers, func(g *consumerGroup) bool {
			return g.name == group && slices.ContainsFunc(g.seats, func(c consumer) bool { return c.epoch > 0 })
		})
}
