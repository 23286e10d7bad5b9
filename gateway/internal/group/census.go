package group

import (
	"slices"

	"github.com/silt/silt/gateway/internal/group/assignor"
)

// A census holds sums over all members, so that a request need not visit them.
type census struct {
	profileBytes    int
	assignmentBytes int
	classicMembers  int
	protocols       map[string]int // How many classic members offer each protocol.
	assignors       map[string]int // How many members ask for each assignor.
	interests       interests
}

func newCensus() census {
	return census{protocols: map[string]int{}, assignors: map[string]int{}, interests: newInterests()}
}

// count adds (+1) or subtracts (-1) a profile.
func (c *census) count(p *profile, delta int) {
	c.profileBytes += delta * p.size()
	if p.isClassic() {
		c.classicMembers += delta
	}
	for _, offer := range p.protocols {
		tally(c.protocols, offer.name, delta)
	}
	if p.assignor != "" {
		tally(c.assignors, p.assignor, delta)
	}
	c.interests.count(p.subscription, delta)
}

// commonProtocol returns the first of offers that every classic member supports.
func (c *census) commonProtocol(offers []protocol) (string, bool) {
	for _, offer := range offers {
		if c.protocols[offer.name] == c.classicMembers {
			return offer.name, true
		}
	}
	return "", false
}

// preferredAssignor returns the assignor that most members ask for. A tie goes to the earlier of assignor.Names, so the first of
// those is the default.
func (c *census) preferredAssignor() string {
	return slices.MaxFunc(assignor.Names, func(a, b string) int { return c.assignors[a] - c.assignors[b] })
}

// tally adds delta to a key's count, and deletes the key when that reaches zero. It reports whether it added or deleted the key.
func tally[K comparable](counts map[K]int, key K, delta int) bool {
	before := counts[key]
	if before+delta == 0 {
		delete(counts, key)
		return true
	}
	counts[key] = before + delta
	return before == 0
}
