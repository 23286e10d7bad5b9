package topic

import (
	"context"
	"maps"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
)

// firstSearchStep is how many offsets a search first reads backwards. Each step connects anew, and most records do not match.
const firstSearchStep = 1024

// Last returns, for each partition, the offset at which the last n records before end begin. They can span more than n offsets,
// because of transaction markers, aborted records, compaction and a search. So Last reads backwards, in growing steps.
func (r Read) Last(ctx context.Context, end Offsets, n int64) (Offsets, error) {
	first, reached := maps.Clone(end), maps.Clone(end)
	tails := tails{missing: map[int32]int64{}}
	for p := range end {
		tails.missing[p] = n
	}
	step := n
	if r.Search != nil {
		step = max(n, firstSearchStep)
		r.Search.Begin("Searching backwards", span(r.Log.Start, end))
	}
	for ; len(tails.missing) > 0; step = 4 * min(step, math.MaxInt64/4) {
		pass := Read{Options: r.Options, Log: r.Log, Committed: r.Committed, Search: r.Search, From: Offsets{}, Until: Offsets{}}
		for p := range tails.missing {
			pass.From[p], pass.Until[p] = max(r.Log.Start[p], reached[p]-step), reached[p]
		}
		tails.found = map[int32][]int64{}
		if err := pass.run(ctx, tails); err != nil {
			return nil, err
		}
		for p := range pass.From {
			reached[p] = pass.From[p]
			if found := tails.found[p]; len(found) > 0 {
				first[p] = found[0]
				tails.missing[p] -= int64(len(found))
			}
			if tails.missing[p] == 0 || reached[p] == r.Log.Start[p] {
				delete(tails.missing, p)
			}
		}
	}
	return first, nil
}

// tails is a sink that keeps the offsets of each partition's newest records, up to the number that the partition is still missing.
type tails struct {
	missing map[int32]int64
	found   map[int32][]int64
}

func (t tails) Add(r *kgo.Record) error {
	found := t.found[r.Partition]
	found = append(found, r.Offset)
	t.found[r.Partition] = found[max(0, int64(len(found))-t.missing[r.Partition]):]
	return nil
}

func (tails) Flush() error { return nil }
