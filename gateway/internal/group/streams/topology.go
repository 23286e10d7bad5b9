package streams

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/internal/topicconfig"
)

type wireSubtopology = kmsg.StreamsGroupHeartbeatRequestTopologySubtopology

// A topology says which topics each part of an application reads and writes. It is never modified. Its lists are sorted, so two
// topologies are the same if they are packed the same.
type topology struct {
	epoch         int32
	subtopologies []subtopology
	packed        []byte
	inputs        []string // Those of all subtopologies.
}

type subtopology struct {
	id           string
	sources      []string         // The inputs that the application's user provides.
	repartitions []kmsg.TopicInfo // The inputs that other subtopologies write. One with 0 partitions is sized by the coordinator.
	sinks        []string         // The repartition topics that this one writes.
	changelogs   []kmsg.TopicInfo
	copartitions [][]string // Sets of inputs that are joined, and so need the same number of partitions.
}

func names(topics []kmsg.TopicInfo) (list []string) {
	for _, topic := range topics {
		list = append(list, topic.Topic)
	}
	return list
}

func (s *subtopology) inputs() []string { return slices.Concat(s.sources, names(s.repartitions)) }

// seal fills in the fields that follow from the subtopologies.
func (t *topology) seal() {
	for _, s := range t.subtopologies {
		t.inputs = append(t.inputs, s.inputs()...)
	}
	t.inputs, t.packed = core.SortedSet(t.inputs), t.pack()
}

// TopicsOf returns every topic that a joining member's topology names.
func TopicsOf(req *kmsg.StreamsGroupHeartbeatRequest) (topics []string) {
	for _, s := range core.OrZero(req.Topology).Subtopologies {
		topics = append(topics, namedIn(s)...)
	}
	return topics
}

func namedIn(s wireSubtopology) []string {
	return slices.Concat(s.SourceTopics, s.RepartitionSinkTopics, names(s.RepartitionSourceTopics), names(s.StateChangelogTopics))
}

func invalid(format string, args ...any) *core.Refusal {
	return core.Refuse(kerr.StreamsInvalidTopology, format, args...)
}

func parseTopology(wire *kmsg.StreamsGroupHeartbeatRequestTopology) (*topology, *core.Refusal) {
	topics := 0
	for _, s := range wire.Subtopologies {
		topics += len(namedIn(s))
		for _, set := range s.CopartitionGroups {
			topics += 1 + len(set.SourceTopics) + len(set.RepartitionSourceTopics)
		}
	}
	if len(wire.Subtopologies) > maxSubtopologies || topics > maxTopics {
		return nil, invalid("A topology can have %d subtopologies, and name topics %d times.", maxSubtopologies, maxTopics)
	}
	t, seen := &topology{epoch: wire.Epoch}, map[string]bool{}
	for _, w := range wire.Subtopologies {
		s, refused := parseSubtopology(w)
		if refused != nil {
			return nil, refused
		}
		if seen[s.id] {
			return nil, invalid("There are two subtopologies %q.", s.id)
		}
		t.subtopologies, seen[s.id] = append(t.subtopologies, s), true
	}
	slices.SortFunc(t.subtopologies, func(a, b subtopology) int { return compareIDs(a.id, b.id) })
	t.seal()
	if len(t.packed) > maxTopologyBytes {
		return nil, invalid("A topology can have %d bytes.", maxTopologyBytes)
	}
	return t, t.checkSizable()
}

// checkSizable refuses a topology with a repartition topic whose size follows from nothing, whatever the sources' sizes are.
func (t *topology) checkSizable() *core.Refusal {
	sizes := t.sizeRepartitions(func(string) int32 { return 1 })
	for _, s := range t.subtopologies {
		for _, name := range slices.Concat(names(s.repartitions), s.sinks) {
			if sizes[name] == 0 {
				return invalid("Repartition topic %s cannot be sized: nothing writes to it, or only a loop does.", name)
			}
		}
	}
	return nil
}

// maxSubtopologyIDBytes is small because the id is stored with every task. Kafka Streams uses numbers.
const maxSubtopologyIDBytes = 64

// kafkasOwnTopics may not be part of a topology.
var kafkasOwnTopics = []string{topicconfig.OffsetsTopic, "__transaction_state", "__share_group_state"}

func checkSubtopology(w wireSubtopology) *core.Refusal {
	for _, name := range namedIn(w) {
		if err := topicconfig.CheckName(name); err != nil {
			return invalid("The topology names topic %.300q: %v.", name, err)
		}
		if slices.Contains(kafkasOwnTopics, name) {
			return invalid("The topology names topic %s, which is internal.", name)
		}
	}
	switch {
	case len(w.SubtopologyID) > maxSubtopologyIDBytes:
		return invalid("A subtopology's id can have %d bytes.", maxSubtopologyIDBytes)
	case len(w.SourceTopics)+len(w.RepartitionSourceTopics) == 0:
		return invalid("Subtopology %q reads no topic.", w.SubtopologyID)
	case slices.ContainsFunc(w.StateChangelogTopics, func(t kmsg.TopicInfo) bool { return t.NumPartitions != 0 }):
		return invalid("Subtopology %q gives a changelog topic a number of partitions, which is the coordinator's to choose.", w.SubtopologyID)
	case slices.ContainsFunc(w.RepartitionSourceTopics, func(t kmsg.TopicInfo) bool { return t.NumPartitions < 0 }):
		return invalid("Subtopology %q gives a repartition topic a negative number of partitions.", w.SubtopologyID)
	}
	return nil
}

func parseSubtopology(w wireSubtopology) (subtopology, *core.Refusal) {
	if refused := checkSubtopology(w); refused != nil {
		return subtopology{}, refused
	}
	s := subtopology{
		id: w.SubtopologyID, sources: core.SortedSet(w.SourceTopics), sinks: core.SortedSet(w.RepartitionSinkTopics),
		repartitions: sortedTopics(w.RepartitionSourceTopics), changelogs: sortedTopics(w.StateChangelogTopics),
	}
	repartitionNames := names(w.RepartitionSourceTopics)
	for _, set := range w.CopartitionGroups {
		sources, sourcesFound := pick(w.SourceTopics, set.SourceTopics)
		repartitions, repartitionsFound := pick(repartitionNames, set.RepartitionSourceTopics)
		if !sourcesFound || !repartitionsFound {
			return s, invalid("A copartition group of subtopology %q has an index that names no topic.", s.id)
		}
		s.copartitions = append(s.copartitions, core.SortedSet(slices.Concat(sources, repartitions)))
	}
	slices.SortFunc(s.copartitions, slices.Compare)
	return s, nil
}

func pick(list []string, indexes []int16) (picked []string, found bool) {
	for _, i := range indexes {
		if i < 0 || int(i) >= len(list) {
			return nil, false
		}
		picked = append(picked, list[i])
	}
	return picked, true
}

// sortedTopics returns a deep copy, with the topics and their configs sorted by name. It leaves out the unknown tagged fields,
// whose size no limit counts.
func sortedTopics(topics []kmsg.TopicInfo) []kmsg.TopicInfo {
	topics = slices.Clone(topics)
	for i := range topics {
		topics[i].Configs = slices.SortedStableFunc(slices.Values(topics[i].Configs),
			func(a, b kmsg.TopicInfoConfig) int { return cmp.Compare(a.Key, b.Key) })
		topics[i].UnknownTags = kmsg.Tags{}
		for c := range topics[i].Configs {
			topics[i].Configs[c].UnknownTags = kmsg.Tags{}
		}
	}
	slices.SortStableFunc(topics, func(a, b kmsg.TopicInfo) int { return cmp.Compare(a.Topic, b.Topic) })
	return topics
}
