//go:build chaos && linux

package chaos

import (
	"math/rand/v2"
	"slices"
	"time"
)

// longRound outlasts Silt's timers: the lease, the hold of a produce, and the time until a spooled segment is overdue.
const longRound = 11 * time.Second

// A schedule deals the faults like cards, so that each comes once before any comes again.
type schedule struct {
	luck       *rand.Rand
	all, stack []fault
}

// next returns one to three faults of different layers, from the lowest.
func (s *schedule) next() (round []fault) {
	for range 1 + s.luck.IntN(3) {
		if len(s.stack) == 0 {
			s.stack = slices.Clone(s.all)
			s.luck.Shuffle(len(s.stack), func(i, j int) { s.stack[i], s.stack[j] = s.stack[j], s.stack[i] })
		}
		fits := func(f fault) bool {
			return !slices.ContainsFunc(round, func(g fault) bool { return g.layer == f.layer })
		}
		if i := slices.IndexFunc(s.stack, fits); i >= 0 {
			round, s.stack = append(round, s.stack[i]), slices.Delete(s.stack, i, i+1)
		}
	}
	slices.SortFunc(round, func(a, b fault) int { return int(a.layer - b.layer) })
	return round
}

// inflict begins a round's faults a moment apart, lets them last, and ends them.
func (c *cluster) inflict(round []fault, luck *rand.Rand) {
	var heals []func()
	lasts := time.Duration(500+luck.IntN(3500)) * time.Millisecond
	if luck.IntN(6) == 0 {
		lasts += longRound
	}
	for _, f := range round {
		v := victim{
			gateway: c.gateways[luck.IntN(len(c.gateways))], compactor: c.compactors[luck.IntN(len(c.compactors))],
			luck: rand.New(rand.NewPCG(luck.Uint64(), 0)), alone: len(round) == 1,
		}
		c.note("%s (%s, %s)", f.name, v.gateway.name, v.compactor.name)
		heals, lasts = append(heals, f.begin(c, v)), max(lasts, f.least)
		time.Sleep(time.Duration(luck.IntN(500)) * time.Millisecond)
	}
	time.Sleep(lasts)
	for _, heal := range heals {
		heal()
	}
}
