// Package assignor holds the server-side assignors of consumer and share groups, which decide who should read which partition.
package assignor

import (
	"bytes"
	"iter"
	"maps"
	"slices"
)

// Assignment lists partitions, in order, by topic id. No list is empty.
type Assignment map[[16]byte][]int32

// ByTopic yields the assignment in the order of its topic ids.
func (a Assignment) ByTopic() iter.Seq2[[16]byte, []int32] {
	return func(yield func([16]byte, []int32) bool) {
		for _, id := range slices.SortedFunc(maps.Keys(a), compareTopics) {
			if !yield(id, a[id]) {
				return
			}
		}
	}
}

// Member is what an assignor knows of a group's member.
type Member struct {
	ID, InstanceID string
	Topics         [][16]byte // The topics that it subscribes to and that exist, sorted.
	Current        Assignment // Its last target, which may name topics that are deleted or no longer subscribed.
}

// Names lists the assignors, the default first.
var Names = []string{"uniform", "range"}

// Assign gives each partition of each subscribed topic to one subscriber. It returns an assignment for each member,
// in the members' order, and leaves its input alone. A name that is not in Names means the default.
func Assign(name string, members []Member, partitions map[[16]byte]int32) []Assignment {
	owners := owners{}
	pools := findPools(members)
	for _, p := range pools {
		for _, topic := range p.topics {
			owners[topic] = slices.Repeat([]int{nobody}, int(partitions[topic]))
		}
	}
	if name == "range" {
		assignRanges(members, pools, owners)
	} else {
		assignUniformly(members, pools, owners)
	}
	return owners.byMember(len(members))
}

// owners holds, for each partition of each topic, the index of a member.
type owners map[[16]byte][]int

const nobody = -1

func (o owners) byMember(members int) []Assignment {
	assignments := make([]Assignment, members)
	for i := range assignments {
		assignments[i] = Assignment{}
	}
	for topic, ofTopic := range o {
		for partition, member := range ofTopic {
			assignments[member][topic] = append(assignments[member][topic], int32(partition))
		}
	}
	return assignments
}

func compareTopics(a, b [16]byte) int { return bytes.Compare(a[:], b[:]) }
