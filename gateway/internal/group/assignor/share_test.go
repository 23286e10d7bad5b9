package assignor_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/silt/silt/gateway/internal/group/assignor"
)

func TestSharedPartitionsAreEvenlySpreadAndStay(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		topics, size := 1+random.IntN(3), 1+random.Int32N(6)
		all := newGroup(random, 20, topics, size, 1)
		for range 5 {
			random.Shuffle(len(all.members), reflect.Swapper(all.members))
			g := group{all.members[:1+random.IntN(20)], all.partitions}
			assignments := assignor.Share(g.members, g.partitions)
			sharers, loads := make([]int, topics*int(size)), make([]int, len(g.members))
			for i, assignment := range assignments {
				for n := range topics {
					for _, index := range slices.Compact(slices.Clone(assignment[topic(n)])) {
						sharers[n*int(size)+int(index)]++
						loads[i]++
					}
				}
			}
			each := (len(loads) + len(sharers) - 1) / len(sharers)
			if slices.Min(sharers) != each || slices.Max(sharers) != each || slices.Min(loads) == 0 || slices.Max(loads) > slices.Min(loads)+1 {
				t.Fatalf("seed %d: the partitions have %v members, and the members have %v partitions", seed, sharers, loads)
			}
			g.adopt(assignments)
			if again := assignor.Share(g.members, g.partitions); !reflect.DeepEqual(again, assignments) {
				t.Fatalf("seed %d: %v became %v though nothing had changed", seed, assignments, again)
			}
		}
	}
}
