package assignor

import (
	"slices"
	"sort"
)

// maxVisits bounds how many shares each stage of balancing looks at, so that it takes some tens of milliseconds at most. Only a
// large group with many different subscriptions reaches the bound. Its plan is then still valid, but may be less even than the
// best plan, or move more partitions.
const maxVisits = 4 << 20

// A share is one member's part in one pool.
type share struct {
	member int
	held   int // How many of the pool's partitions the member has now.
	quota  int // How many it will have.
}

// A plan says how many partitions each member gets from each pool.
type plan struct {
	shares [][]share // By pool, in the order of the pool's subscribers.
	sizes  []int     // By pool, how many partitions it has.
	loads  []int     // By member, the sum of its quotas.
}

// newPlan returns a plan in which each member's quotas are what it holds now.
func newPlan(members int, pools []pool, owners owners) *plan {
	p := &plan{loads: make([]int, members)}
	for _, pool := range pools {
		shares, size := make([]share, len(pool.subscribers)), 0
		for i, member := range pool.subscribers {
			shares[i].member = member
		}
		for _, topic := range pool.topics {
			size += len(owners[topic])
			for _, member := range owners[topic] {
				if i, owned := slices.BinarySearch(pool.subscribers, member); owned {
					shares[i].held++
					p.grant(&shares[i], 1)
				}
			}
		}
		p.shares, p.sizes = append(p.shares, shares), append(p.sizes, size)
	}
	return p
}

func (p *plan) grant(s *share, partitions int) {
	s.quota += partitions
	p.loads[s.member] += partitions
}

// balance sets the quotas so that every partition is handed out. It first levels each pool in turn, which is quick, and is enough
// if there is only one pool. Levelling misses an improvement that needs moves in several pools at once, so a market then looks for
// those.
func (p *plan) balance() {
	visitsPerPass := 1
	for _, shares := range p.shares {
		visitsPerPass += len(shares)
	}
	passes := max(1, maxVisits/visitsPerPass)

	const levellingCost = 16 // A pass of levelling visits each share about this often.
	for range max(1, passes/levellingCost) {
		before := slices.Clone(p.loads)
		for pool := range p.shares {
			p.level(p.shares[pool], p.sizes[pool])
		}
		if len(p.shares) == 1 {
			return
		}
		if slices.Equal(before, p.loads) {
			break
		}
	}
	newMarket(p).trade(passes)
}

// level shares out one pool afresh, as water fills a basin: the members with the least from other pools get the most.
func (p *plan) level(shares []share, size int) {
	lowest := p.loads[shares[0].member]
	for i := range shares {
		p.grant(&shares[i], -shares[i].quota)
		lowest = min(lowest, p.loads[shares[i].member])
	}
	level := lowest + sort.Search(size, func(depth int) bool {
		needed := 0
		for _, s := range shares {
			needed += max(0, lowest+depth+1-p.loads[s.member])
		}
		return needed > size
	})
	for i, s := range shares {
		quota := max(0, level-p.loads[s.member])
		p.grant(&shares[i], quota)
		size -= quota
	}
	// Too few partitions are left to give every member at this level one more. They go first to the members that would otherwise
	// have to give one up.
	for _, ownersOnly := range []bool{true, false} {
		for i, s := range shares {
			if size > 0 && p.loads[s.member] == level && (s.held > s.quota || !ownersOnly) {
				p.grant(&shares[i], 1)
				size--
			}
		}
	}
}
