package records

import (
	"cmp"
	"context"
	"slices"
	"time"
)

const newestRecords = 10

var newestBudget = budget{time: 2 * time.Second, bytes: 64 << 20}

// Newest returns the ten newest records of a few partitions, and the last record of each partition that has none among those.
// So a partition is shown even if its timestamps are old. Markers are left out.
func (b *Browser) Newest(ctx context.Context, partitions []Partition, decoding *Decoding) ([]Record, error) {
	w := b.newWalk(Query{Filter: Filter{noMarkers: true}, View: Excerpt(Guessed).Decoding(decoding), Limit: newestRecords}, newestBudget)
	var lanes []*lane
	for _, p := range partitions {
		lanes = append(lanes, newLane(p, p.Log.Head, p.Log.Start, true))
	}
	err := w.merge(ctx, lanes)
	for _, l := range lanes {
		if l.shown == 0 && err == nil {
			w.limit = len(w.found) + 1
			err = w.merge(ctx, []*lane{l})
		}
	}
	slices.SortStableFunc(w.found[min(newestRecords, len(w.found)):], func(a, b Record) int { return cmp.Compare(b.Timestamp, a.Timestamp) })
	return w.found, err
}
