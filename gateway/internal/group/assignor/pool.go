package assignor

import (
	"encoding/binary"
	"maps"
	"slices"
)

// A pool is all the topics that have the same subscribers, so any of its partitions can stand in for another.
type pool struct {
	topics      [][16]byte // Sorted.
	subscribers []int      // Indexes of members, sorted.
}

func findPools(members []Member) []pool {
	if len(members) == 0 || len(members[0].Topics) == 0 || !subscribeAlike(members) {
		return poolsBySubscribers(members)
	}
	everyone := make([]int, len(members))
	for i := range everyone {
		everyone[i] = i
	}
	return []pool{{topics: members[0].Topics, subscribers: everyone}}
}

// subscribeAlike reports whether all members subscribe to the same topics. That is the usual case, and knowing it saves a map
// look-up for every topic of every member.
func subscribeAlike(members []Member) bool {
	return !slices.ContainsFunc(members, func(m Member) bool { return !slices.Equal(m.Topics, members[0].Topics) })
}

func poolsBySubscribers(members []Member) []pool {
	subscribers := map[[16]byte][]int{}
	for i, m := range members {
		for _, topic := range m.Topics {
			subscribers[topic] = append(subscribers[topic], i)
		}
	}
	var pools []pool
	indexes := map[string]int{}
	for _, topic := range slices.SortedFunc(maps.Keys(subscribers), compareTopics) {
		var key []byte
		for _, member := range subscribers[topic] {
			key = binary.AppendUvarint(key, uint64(member))
		}
		i, found := indexes[string(key)]
		if !found {
			i, indexes[string(key)] = len(pools), len(pools)
			pools = append(pools, pool{subscribers: subscribers[topic]})
		}
		pools[i].topics = append(pools[i].topics, topic)
	}
	return pools
}
