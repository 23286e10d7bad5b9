package assignor

// A market improves a plan by trades, such as "a passes a partition of one pool to b, who passes one of another to c".
//
// This is minimum-cost flow by cancelling cycles. The nodes are the members, the pools, and a bank:
//
//	pool to member   the member takes a partition   gains 1 if it gets back one that it holds
//	member to pool   the member gives one up        costs 1 if it is one that it holds
//	member to bank   its load ends one higher       costs more, the higher the load
//	bank to member   its load ends one lower        gains as much
//
// A trade is a cycle of negative cost, which Bellman-Ford finds. A plan without such a cycle is the best possible.
type market struct {
	*plan
	costs []int64 // By node, the cost of the cheapest known path to it.
	steps []step  // By node, the last step of that path.
}

type step struct {
	from   int
	share  *share // Nil for a step to or from the bank.
	change int    // What the step adds to the share's quota.
}

func newMarket(p *plan) market {
	nodes := len(p.loads) + len(p.shares) + 1
	m := market{plan: p, costs: make([]int64, nodes), steps: make([]step, nodes)}
	m.forgetSteps()
	return m
}

func (m market) forgetSteps() {
	for node := range m.steps {
		m.steps[node] = step{from: nobody}
	}
}

func (m market) trade(passes int) {
	for ; passes > 0 && m.relax(); passes-- {
		if m.cancelCycles() {
			m.forgetSteps() // The trades have changed the steps' prices.
		}
	}
}

// relax tries every step once, and reports whether it found a cheaper path to any node.
func (m market) relax() (cheaper bool) {
	try := func(to int, s step, price int64) {
		if cost := m.costs[s.from] + price; cost < m.costs[to] {
			m.costs[to], m.steps[to], cheaper = cost, s, true
		}
	}
	bank := len(m.costs) - 1
	loadPrice := int64(len(m.costs)) // More than all the moves of a cycle can cost, so that evenness comes first.
	for member, load := range m.loads {
		try(bank, step{from: member}, loadPrice*int64(load+1))
		try(member, step{from: bank}, -loadPrice*int64(load))
	}
	for i, shares := range m.shares {
		pool := len(m.loads) + i
		for j := range shares {
			s := &shares[j]
			if s.quota > 0 {
				try(pool, step{s.member, s, -1}, oneIf(s.quota <= s.held))
			}
			try(s.member, step{pool, s, +1}, -oneIf(s.quota < s.held))
		}
	}
	return cheaper
}

// cancelCycles finds the cycles among the recorded steps, and carries out each as a trade. It reports whether it found any.
func (m market) cancelCycles() (traded bool) {
	walks := make([]int, len(m.steps)) // By node, the first walk to reach it, counted from 1.
	for start := range m.steps {
		walk, node := start+1, start
		for node != nobody && walks[node] == 0 {
			walks[node], node = walk, m.steps[node].from
		}
		if node != nobody && walks[node] == walk {
			m.cancelCycle(node)
			traded = true
		}
	}
	return traded
}

func (m market) cancelCycle(start int) {
	for node := start; ; {
		s := m.steps[node]
		if s.share != nil {
			m.grant(s.share, s.change)
		}
		if node = s.from; node == start {
			return
		}
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
