package topic

import (
	"context"
	"maps"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Last returns, for each partition, the offset at which the last n records before end begin. They can span more than n offsets,
// because of transaction markers, aborted records and compaction. So Last reads backwards, in growing steps.
func (r Read) Last(ctx context.Context, end Offsets, n int64) (Offsets, error) {
	from := maps.Clone(end)
	tails := tails{missing: map[int32]int64{}}
	for p := range end {
		tails.missing[p] = n
	}
	for step := n; len(tails.missing) > 0; step = 4 * min(step, math.MaxInt64/4) {
		pass := Read{Options: r.Options, Log: r.Log, Committed: r.Committed, From: Offsets{}, Until: Offsets{}}
		for p := range tails.missing {
			pass.From[p], pass.Until[p] = max(r.Log.Start[p], from[p]-step), from[p]
		}
		tails.found = map[int32][]int64{}
		if err := pass.Run(ctx, tails); err != nil {
			return nil, err
		}
		for p := range pass.From {
			from[p] = pass.From[p]
			tails.missing[p] -= int64(len(tails.found[p]))
			if tails.missing[p] == 0 {
				from[p] = tails.found[p][0]
			}
			if tails.missing[p] == 0 || from[p] == r.Log.Start[p] {
				delete(tails.missing, p)
			}
		}
	}
	return from, nil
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
