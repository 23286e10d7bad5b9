package assignor

import (
	"cmp"
	"slices"
)

// assignRanges cuts each topic into one run of partitions for each subscriber, the longer runs first. Topics that have the same
// subscribers and the same size are cut alike, so that a member can join their records by key.
func assignRanges(members []Member, pools []pool, owners owners) {
	for _, p := range pools {
		order := slices.SortedFunc(slices.Values(p.subscribers), func(a, b int) int {
			return compareMembers(&members[a], &members[b])
		})
		for _, topic := range p.topics {
			rest := owners[topic]
			for i := 0; len(rest) > 0; i++ {
				waiting := len(order) - i
				length := (len(rest) + waiting - 1) / waiting
				for partition := range length {
					rest[partition] = order[i]
				}
				rest = rest[length:]
			}
		}
	}
}

// compareMembers puts static members first, by instance id, so that one that restarts under a new id keeps its range.
func compareMembers(a, b *Member) int {
	switch {
	case a.InstanceID != "" && b.InstanceID == "":
		return -1
	case a.InstanceID == "" && b.InstanceID != "":
		return 1
	}
	return cmp.Or(cmp.Compare(a.InstanceID, b.InstanceID), cmp.Compare(a.ID, b.ID))
}
