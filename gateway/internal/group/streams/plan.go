package streams

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

// A plan is a topology applied to the cluster's topics. It is never modified once it is made.
type plan struct {
	version int64  // The version of the cluster's topics.
	digest  uint64 // A digest of the topology's topics. Unlike version, it is the same on every coordinator.

	existing map[string]int32        // How many partitions each of the topology's topics has, if it exists.
	inputs   map[string][]core.Topic // The existing inputs of each subtopology.
	readers  map[[16]byte]string     // The subtopology that reads each topic.
	sizes    map[string]int32        // How many partitions each internal topic must have.

	problem   *status          // Why there can be no tasks yet, or nil.
	missing   []kmsg.TopicInfo // The internal topics to create, if that is the problem.
	workloads []workload       // Sorted by id. Nil while there is a problem.
}

// A workload is the tasks of one subtopology.
type workload struct {
	subtopology string
	tasks       int32
	stateful    bool
}

func newPlan(t *topology, topics core.Topics) *plan {
	p := &plan{version: topics.Version(), existing: map[string]int32{}, inputs: map[string][]core.Topic{}, readers: map[[16]byte]string{}}
	var absent []string
	for _, s := range t.subtopologies {
		inputs := s.inputs()
		for i, name := range slices.Concat(inputs, names(s.changelogs)) {
			topic, exists := topics.ByName(name)
			if exists {
				p.existing[name], p.digest = topic.Partitions, p.digest+topic.Digest()
			} else if i < len(s.sources) {
				absent = append(absent, name)
			}
			if exists && i < len(inputs) {
				p.inputs[s.id], p.readers[topic.ID] = append(p.inputs[s.id], topic), s.id
			}
		}
	}
	if len(absent) > 0 {
		p.problem = newStatus(MissingSourceTopics, "Source topics %s are missing.", summarize(absent))
	} else {
		p.problem = p.layOut(t)
	}
	return p
}

// layOut sizes the internal topics and the workloads, given that the sources exist.
func (p *plan) layOut(t *topology) (problem *status) {
	p.sizes = t.sizeRepartitions(p.size)
	var workloads []workload
	total := 0
	for _, s := range t.subtopologies {
		for _, joined := range s.copartitions {
			if problem := p.copartition(s, joined); problem != nil {
				return problem
			}
		}
	}
	for _, s := range t.subtopologies {
		tasks := widest(s.inputs(), p.size)
		for _, changelog := range s.changelogs {
			p.sizes[changelog.Topic] = tasks
		}
		workloads, total = append(workloads, workload{s.id, tasks, len(s.changelogs) > 0}), total+int(tasks)
	}
	if total > maxTasks {
		return newStatus(IncorrectlyPartitionedTopics, "The topics' partitions make %d tasks, and a group can have %d.", total, maxTasks)
	}
	if problem := p.checkInternalTopics(t); problem != nil {
		return problem
	}
	p.workloads = workloads
	return nil
}

// size returns how many partitions a topic has, or else how many it is to have.
func (p *plan) size(name string) int32 { return cmp.Or(p.existing[name], p.sizes[name]) }

func widest(topics []string, size func(string) int32) (partitions int32) {
	for _, name := range topics {
		partitions = max(partitions, size(name))
	}
	return partitions
}

// sizeRepartitions makes each repartition topic that has no size of its own as wide as its writer's widest input. That input may
// be another such topic, so it repeats until it learns nothing new.
func (t *topology) sizeRepartitions(sourceSize func(string) int32) map[string]int32 {
	sizes := map[string]int32{}
	for _, s := range t.subtopologies {
		for _, topic := range s.repartitions {
			sizes[topic.Topic] = max(sizes[topic.Topic], topic.NumPartitions)
		}
	}
	unsized := func(name string) bool { return sizes[name] == 0 }
	for learnt := true; learnt; {
		learnt = false
		for _, s := range t.subtopologies {
			if !slices.ContainsFunc(s.sinks, unsized) {
				continue
			}
			width := max(widest(s.sources, sourceSize), widest(names(s.repartitions), func(name string) int32 { return sizes[name] }))
			for _, name := range s.sinks {
				if width > 0 && unsized(name) {
					sizes[name], learnt = width, true
				}
			}
		}
	}
	return sizes
}

// copartition gives topics that are joined one size. Sources and repartition topics with a size of their own must agree already,
// and the other repartition topics follow them. If there are only those others, they follow the widest.
func (p *plan) copartition(s subtopology, joined []string) (problem *status) {
	var rigid, flexible []string
	for _, name := range joined {
		i, isRepartition := slices.BinarySearchFunc(s.repartitions, name, func(t kmsg.TopicInfo, name string) int { return cmp.Compare(t.Topic, name) })
		if isRepartition && s.repartitions[i].NumPartitions == 0 {
			flexible = append(flexible, name)
		} else {
			rigid = append(rigid, name)
		}
	}
	width := cmp.Or(widest(rigid, p.size), widest(flexible, p.size))
	if slices.ContainsFunc(rigid, func(name string) bool { return p.size(name) != width }) {
		for i, name := range rigid {
			rigid[i] = fmt.Sprintf("%s has %d", name, p.size(name))
		}
		return newStatus(IncorrectlyPartitionedTopics, "Topics that are joined need the same number of partitions, but %s.", strings.Join(rigid, ", "))
	}
	for _, name := range flexible {
		p.sizes[name] = width
	}
	return nil
}

func (p *plan) checkInternalTopics(t *topology) (problem *status) {
	var missing []kmsg.TopicInfo
	seen := map[string]bool{}
	for _, s := range t.subtopologies {
		for _, topic := range p.sized(slices.Concat(s.repartitions, s.changelogs)) {
			switch has, exists := p.existing[topic.Topic]; {
			case exists && has != topic.NumPartitions:
				return newStatus(IncorrectlyPartitionedTopics,
					"Internal topic %s has %d partitions and needs %d. Reset the application, or restore its inputs' numbers of partitions.",
					topic.Topic, has, topic.NumPartitions)
			case !exists && !seen[topic.Topic]:
				missing, seen[topic.Topic] = append(missing, topic), true
			}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	p.missing = missing
	return newStatus(MissingInternalTopics, "Internal topics are missing: %s", summarize(names(missing)))
}

// sized returns a copy of some internal topics, with their numbers of partitions.
func (p *plan) sized(topics []kmsg.TopicInfo) []kmsg.TopicInfo {
	topics = slices.Clone(topics)
	for i := range topics {
		topics[i].NumPartitions = p.sizes[topics[i].Topic]
	}
	return topics
}

func (p *plan) has(t task) bool {
	i, found := slices.BinarySearchFunc(p.workloads, t.subtopology, func(w workload, id string) int { return compareIDs(w.subtopology, id) })
	return found && t.partition >= 0 && t.partition < p.workloads[i].tasks
}

// summarize names the first few topics.
func summarize(topics []string) string {
	const shown = 3
	if topics = core.SortedSet(topics); len(topics) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(topics[:shown], ", "), len(topics)-shown)
	}
	return strings.Join(topics, ", ")
}
