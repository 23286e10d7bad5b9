package assignor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/silt/silt/gateway/internal/group/assignor"
)

type group struct {
	members    []assignor.Member
	partitions map[[16]byte]int32
}

func topic(n int) [16]byte { return [16]byte{byte(n >> 8), byte(n)} }

// newGroup returns a group whose topics all have one size. Each member subscribes to each topic with the given probability.
func newGroup(random *rand.Rand, members, topics int, size int32, probability float64) group {
	g := group{members: make([]assignor.Member, members), partitions: map[[16]byte]int32{}}
	for i := range g.members {
		g.members[i].ID = fmt.Sprint(i)
		for n := range topics {
			g.partitions[topic(n)] = size
			if random.Float64() < probability {
				g.members[i].Topics = append(g.members[i].Topics, topic(n))
			}
		}
	}
	return g
}

// smallGroup returns a group that is small enough to try every assignment. Its members also hold partitions that they cannot keep.
func smallGroup(seed uint64) group {
	random := rand.New(rand.NewPCG(seed, 0))
	g := newGroup(random, 1+random.IntN(4), 3, 0, []float64{0.5, 0.7, 1}[seed%3])
	for i := range g.members {
		g.members[i].Current = assignor.Assignment{}
	}
	for n := range 3 {
		g.partitions[topic(n)] = 1 + random.Int32N(3)
	}
	for n := range 4 {
		for partition := range int32(4) {
			if i := random.IntN(len(g.members) + 1); i < len(g.members) {
				g.members[i].Current[topic(n)] = append(g.members[i].Current[topic(n)], partition)
			}
		}
	}
	return g
}

func (g group) adopt(assignments []assignor.Assignment) {
	for i := range g.members {
		g.members[i].Current = assignments[i]
	}
}

type partition struct {
	topic [16]byte
	index int32
}

func (g group) subscribed() (all []partition) {
	for topic, size := range g.partitions {
		if slices.ContainsFunc(g.members, func(m assignor.Member) bool { return slices.Contains(m.Topics, topic) }) {
			for index := range size {
				all = append(all, partition{topic, index})
			}
		}
	}
	return all
}

// owners fails the test unless every subscribed partition, and no other, went to exactly one subscriber.
func (g group) owners(t *testing.T, assignments []assignor.Assignment) map[partition]int {
	t.Helper()
	owners := map[partition]int{}
	for i, assignment := range assignments {
		for topic, indexes := range assignment {
			if len(indexes) == 0 || !slices.IsSorted(indexes) || !slices.Contains(g.members[i].Topics, topic) {
				t.Fatalf("member %d got %v of topic %x", i, indexes, topic)
			}
			for _, index := range indexes {
				if _, taken := owners[partition{topic, index}]; taken || index >= g.partitions[topic] {
					t.Fatalf("partition %d of topic %x has two owners or does not exist", index, topic)
				}
				owners[partition{topic, index}] = i
			}
		}
	}
	if want := len(g.subscribed()); len(owners) != want {
		t.Fatalf("%d of %d partitions have an owner", len(owners), want)
	}
	return owners
}

// cost is the price of giving p to a member that has load partitions already. Raising the sum of the squared loads costs a great
// deal, and moving the partition costs 1.
func (g group) cost(p partition, member, load int) int {
	cost := 1000 * (2*load + 1)
	if !slices.Contains(g.members[member].Current[p.topic], p.index) {
		cost++
	}
	return cost
}

func (g group) leastCost(rest []partition, loads []int) int {
	if len(rest) == 0 {
		return 0
	}
	least := math.MaxInt
	for i, m := range g.members {
		if slices.Contains(m.Topics, rest[0].topic) {
			cost := g.cost(rest[0], i, loads[i])
			loads[i]++
			least = min(least, cost+g.leastCost(rest[1:], loads))
			loads[i]--
		}
	}
	return least
}

func TestUniformIsAsEvenAndAsStickyAsAnyAssignment(t *testing.T) {
	for seed := range uint64(1500) {
		g := smallGroup(seed)
		cost, loads := 0, make([]int, len(g.members))
		for p, member := range g.owners(t, assignor.Assign("uniform", g.members, g.partitions)) {
			cost += g.cost(p, member, loads[member])
			loads[member]++
		}
		if least := g.leastCost(g.subscribed(), make([]int, len(g.members))); cost != least {
			t.Fatalf("seed %d: the assignment costs %d, and the best %d", seed, cost, least)
		}
	}
}

func TestAssignorsAreCompletePureAndStable(t *testing.T) {
	for _, name := range assignor.Names {
		for seed := range uint64(300) {
			t.Run(fmt.Sprint(name, "/seed=", seed), func(t *testing.T) {
				g := smallGroup(seed)
				first := assignor.Assign(name, g.members, g.partitions)
				g.owners(t, first)
				if !reflect.DeepEqual(g, smallGroup(seed)) {
					t.Fatal("the input was changed")
				}
				for _, input := range []string{"the same input", "its own output"} {
					if again := assignor.Assign(name, g.members, g.partitions); !reflect.DeepEqual(again, first) {
						t.Fatalf("from %s: got %v, then %v", input, first, again)
					}
					g.adopt(first)
				}
			})
		}
	}
}

func TestNewcomerToAMixedGroupCausesNoOtherMove(t *testing.T) {
	for seed := range uint64(10) {
		g := newGroup(rand.New(rand.NewPCG(seed, 0)), 100, 40, 50, 0.5)
		g.adopt(append(assignor.Assign("uniform", g.members[:99], g.partitions), nil))
		for p, member := range g.owners(t, assignor.Assign("uniform", g.members, g.partitions)) {
			if member != 99 && !slices.Contains(g.members[member].Current[p.topic], p.index) {
				t.Fatalf("seed %d: %v moved to member %d", seed, p, member)
			}
		}
	}
}

func TestRangeCutsTopicsAlikeAndPutsStaticMembersFirst(t *testing.T) {
	a, b := topic(0), topic(1)
	both := [][16]byte{a, b}
	got := assignor.Assign("range", []assignor.Member{
		{ID: "2", Topics: both},
		{ID: "3", InstanceID: "y", Topics: both},
		{ID: "1", Topics: both},
		{ID: "4", InstanceID: "x", Topics: both},
	}, map[[16]byte]int32{a: 6, b: 6})
	want := []assignor.Assignment{{a: {5}, b: {5}}, {a: {2, 3}, b: {2, 3}}, {a: {4}, b: {4}}, {a: {0, 1}, b: {0, 1}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkOneMemberLeaves(b *testing.B) {
	for _, c := range []struct {
		topics      int
		size        int32
		probability float64
	}{{1, 1000, 1}, {100, 1000, 1}, {4, 250, 0.5}, {100, 1000, 0.5}} {
		for _, name := range assignor.Names {
			b.Run(fmt.Sprintf("%s/%dx%d/subscribed=%v", name, c.topics, c.size, c.probability), func(b *testing.B) {
				g := newGroup(rand.New(rand.NewPCG(1, 0)), 1001, c.topics, c.size, c.probability)
				g.adopt(assignor.Assign(name, g.members, g.partitions))
				for b.Loop() {
					assignor.Assign(name, g.members[1:], g.partitions)
				}
			})
		}
	}
}
