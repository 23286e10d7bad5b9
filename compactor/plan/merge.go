// Package plan decides which rows the compactor merges or leaves in place, and which records retention drops.
// It does no I/O and reads no clock.
//
// It is not public API, and may change in any release.
package plan

import (
	"cmp"
	"slices"

	"github.com/silt/silt/internal/ledger"
)

const (
	// MaxSmallRows is how many consecutive small rows a partition may have. The higher it is,
	// the longer a slow partition goes before any of its bytes must be merged again.
	MaxSmallRows = 18
	// A row of lastTier or above is merged again only to stay within MaxSmallRows, and not just to make a full row.
	lastTier = 3
)

// A Merge is adjacent rows that become one.
type Merge []ledger.Row

// Bytes is the size of the result.
func (m Merge) Bytes() (n int64) {
	for _, row := range m {
		n += row.Bytes()
	}
	return n
}

// Tier is the highest among the rows.
func (m Merge) Tier() (tier int16) {
	for _, row := range m {
		tier = max(tier, row.Tier)
	}
	return tier
}

// Merges plans merges that cover every unmerged row in rows. The other rows are their merged neighbours. A small neighbour joins a merge
// if that makes a row of fullBytes, or if the partition would otherwise have too many small rows. A full row is never merged again,
// and nor is one that was left in place, since its whole segment would then have to be rewritten.
func Merges(rows []ledger.Row, fullBytes int64) (merges []Merge) {
	rows = slices.DeleteFunc(rows, func(r ledger.Row) bool { return r.InPlace() || r.Tier > 0 && r.Bytes() >= fullBytes })
	slices.SortFunc(rows, func(a, b ledger.Row) int {
		return cmp.Or(cmp.Compare(a.Partition.ID, b.Partition.ID), cmp.Compare(a.End(), b.End()))
	})
	rows = slices.CompactFunc(rows, func(a, b ledger.Row) bool { return a.Partition == b.Partition && a.End() == b.End() })
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && rows[n].Partition == rows[0].Partition && rows[n].Start() == rows[n-1].End() {
			n++
		}
		merges, rows = append(merges, mergeRun(rows[:n], fullBytes)...), rows[n:]
	}
	return merges
}

// mergeRun plans the merges for a run of adjacent rows. It always merges the newest rows of the run, so that tiers keep falling
// from old rows to new ones. If there is no room for another small row, it also takes in all the rows of the lowest tier,
// which is the choice that rewrites the fewest bytes.
func mergeRun(run Merge, fullBytes int64) (merges []Merge) {
	from := slices.IndexFunc(run, func(r ledger.Row) bool { return r.Tier == 0 })
	if from < 0 {
		return nil
	}
	below := func(tier int16) int {
		i := from
		for i > 0 && run[i-1].Tier < tier {
			i--
		}
		return i
	}
	if young := below(lastTier); run[young:].Bytes() >= fullBytes {
		from = young
	}
	for from >= MaxSmallRows {
		from = below(run[from-1].Tier + 1)
	}

	var bytes int64
	for i := from; i < len(run); i++ {
		bytes += run[i].Bytes()
		if bytes < fullBytes && i < len(run)-1 {
			continue
		}
		merges, from, bytes = append(merges, run[from:i+1]), i+1, 0
	}
	return merges
}
