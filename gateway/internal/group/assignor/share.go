package assignor

import "slices"

// Share assigns the partitions of a share group, where several members may read one partition. Among the topics that have the same
// subscribers, every partition gets the same number of members, which is the lowest that leaves no member idle. The members'
// numbers of partitions differ by one at most, and they keep what they can of their current ones.
func Share(members []Member, partitions map[[16]byte]int32) []Assignment {
	assignments := make([]Assignment, len(members))
	for i := range assignments {
		assignments[i] = Assignment{}
	}
	for _, p := range findPools(members) {
		s := newSeating(p, partitions, assignments)
		s.keep(members)
		s.fill()
	}
	for _, assignment := range assignments {
		for _, indexes := range assignment {
			slices.Sort(indexes)
		}
	}
	return assignments
}

// A seating gives out the seats at one pool's partitions.
type seating struct {
	pool
	assignments []Assignment
	open        map[[16]byte][]int // How many seats are left at each partition.
	taken       []int              // How many seats each member has, by the member's index.
	quota       int                // Every member gets this many seats.
	spare       int                // How many members may still get one more.
}

func newSeating(p pool, partitions map[[16]byte]int32, assignments []Assignment) *seating {
	total := 0
	for _, topic := range p.topics {
		total += int(partitions[topic])
	}
	members := len(p.subscribers)
	sharers := (members + total - 1) / max(total, 1)
	s := &seating{
		pool: p, assignments: assignments, open: map[[16]byte][]int{}, taken: make([]int, len(assignments)),
		quota: total * sharers / members, spare: total * sharers % members,
	}
	for _, topic := range p.topics {
		s.open[topic] = slices.Repeat([]int{sharers}, int(partitions[topic]))
	}
	return s
}

func (s *seating) hasRoom(member int) bool {
	return s.taken[member] < s.quota || s.taken[member] == s.quota && s.spare > 0
}

func (s *seating) give(member int, topic [16]byte, index int32) {
	if s.taken[member] == s.quota {
		s.spare--
	}
	s.taken[member]++
	s.open[topic][index]--
	s.assignments[member][topic] = append(s.assignments[member][topic], index)
}

func (s *seating) keep(members []Member) {
	for _, member := range s.subscribers {
		for topic, indexes := range members[member].Current.ByTopic() {
			for _, index := range indexes {
				if open := s.open[topic]; int(index) < len(open) && open[index] > 0 && s.hasRoom(member) {
					s.give(member, topic, index)
				}
			}
		}
	}
}

// fill deals the open seats in turn, first to the members that are below their quota. A member can be offered a partition twice
// only if partitions are shared. The quota is then 1, and the members that have one seat outnumber any partition's sharers.
func (s *seating) fill() {
	turn := 0
	for _, limit := range []int{s.quota, s.quota + 1} {
		waiting := slices.DeleteFunc(slices.Clone(s.subscribers), func(member int) bool { return s.taken[member] >= limit })
		for _, topic := range s.topics {
			for index := range int32(len(s.open[topic])) {
				for tries := len(waiting); tries > 0 && s.open[topic][index] > 0; tries-- {
					turn %= len(waiting)
					member := waiting[turn]
					if s.quota > 1 || !slices.Contains(s.assignments[member][topic], index) {
						s.give(member, topic, index)
					}
					if s.taken[member] == limit {
						waiting = slices.Delete(waiting, turn, turn+1)
					} else {
						turn++
					}
				}
			}
		}
	}
}
