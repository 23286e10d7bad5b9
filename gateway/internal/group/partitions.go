package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/silt/silt/gateway/internal/group/assignor"
)

type partition struct {
	topic [16]byte
	index int32
}

func comparePartitions(a, b partition) int {
	return cmp.Or(compareIDs(a.topic, b.topic), cmp.Compare(a.index, b.index))
}

// grants maps each partition that a member holds to the member epoch in which it got that partition.
type grants map[partition]int32

func (gs grants) has(p partition) bool {
	_, ok := gs[p]
	return ok
}

func (gs grants) sorted() []partition { return slices.SortedFunc(maps.Keys(gs), comparePartitions) }

func (gs grants) assignment() assignor.Assignment {
	assignment := assignor.Assignment{}
	for _, p := range gs.sorted() {
		assignment[p.topic] = append(assignment[p.topic], p.index)
	}
	return assignment
}

// split returns the grants that keep accepts, and the others.
func (gs grants) split(keep func(partition) bool) (kept, others grants) {
	kept, others = grants{}, grants{}
	for p, since := range gs {
		if keep(p) {
			kept[p] = since
		} else {
			others[p] = since
		}
	}
	return kept, others
}

// reportedPartitions are the partitions that a member says it owns. Nil means that the member did not say.
type reportedPartitions []partition

// mayInclude reports whether the member may still be consuming any of gs.
func (r reportedPartitions) mayInclude(gs grants) bool {
	return len(gs) > 0 && (r == nil || slices.ContainsFunc(r, gs.has))
}

// within reports whether the member is known to own nothing but gs.
func (r reportedPartitions) within(gs grants) bool {
	return r != nil && !slices.ContainsFunc(r, func(p partition) bool { return !gs.has(p) })
}
