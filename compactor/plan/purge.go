package plan

import (
	"cmp"
	"slices"
)

// MaxKeptPartitions bounds the partitions of deleted topics that are kept, since every process holds them in memory. It is as many as a
// cluster can have, so even deleting every topic at once loses none.
const MaxKeptPartitions = 1_000_000

// A Kept is a deleted topic that can still be undeleted.
type Kept struct {
	ID         [16]byte
	Since      int64 // When it was deleted.
	Partitions int
}

// Purges returns the kept topics that are to go for good: those whose window has passed, and the oldest of the others while they
// have more than MaxKeptPartitions together. Times are in milliseconds.
func Purges(kept []Kept, window, now int64) []Kept {
	newestFirst := slices.SortedFunc(slices.Values(kept), func(a, b Kept) int { return cmp.Compare(b.Since, a.Since) })
	var partitions int
	for i, k := range newestFirst {
		partitions += k.Partitions
		if now-k.Since >= window || partitions > MaxKeptPartitions {
			return newestFirst[i:]
		}
	}
	return nil
}
