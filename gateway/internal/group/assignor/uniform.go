package assignor

import "slices"

// assignUniformly makes the members' loads as even as their subscriptions allow, and moves as few partitions as it can to do so.
// It first decides how many partitions of each pool a member gets, and only then which ones.
func assignUniformly(members []Member, pools []pool, owners owners) {
	keepCurrent(members, owners)
	plan := newPlan(len(members), pools, owners)
	plan.balance()
	for i, p := range pools {
		deal(p, plan.shares[i], owners)
	}
}

// keepCurrent leaves every partition with its member, if that member may still have it.
func keepCurrent(members []Member, owners owners) {
	for i, m := range members {
		for topic, partitions := range m.Current {
			if _, subscribed := slices.BinarySearchFunc(m.Topics, topic, compareTopics); !subscribed {
				continue
			}
			ofTopic := owners[topic]
			for _, partition := range partitions {
				if int(partition) < len(ofTopic) {
					ofTopic[partition] = i
				}
			}
		}
	}
}

// deal gives every subscriber of a pool its quota of partitions, starting with those that it has. It overwrites shares.
func deal(p pool, shares []share, owners owners) {
	var free []*int
	for _, topic := range p.topics {
		ofTopic := owners[topic]
		for partition, member := range ofTopic {
			if i, owned := slices.BinarySearch(p.subscribers, member); owned && shares[i].quota > 0 {
				shares[i].quota--
			} else {
				free = append(free, &ofTopic[partition])
			}
		}
	}
	// Deal the free partitions to the members in turn, so that a busy topic is spread over them.
	for len(free) > 0 {
		shares = slices.DeleteFunc(shares, func(s share) bool { return s.quota == 0 })
		for i := range shares {
			*free[i] = shares[i].member
			shares[i].quota--
		}
		free = free[len(shares):]
	}
}
