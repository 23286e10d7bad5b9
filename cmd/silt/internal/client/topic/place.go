package topic

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/silt/silt/internal/show"
)

// Find returns the offset of p in each partition, or the nearest that the partition has.
func (l Log) Find(ctx context.Context, admin *kadm.Client, p show.Place) (Offsets, error) {
	if p.Time != nil {
		found, err := list(ctx, func(ctx context.Context, names ...string) (kadm.ListedOffsets, error) {
			return admin.ListOffsetsAfterMilli(ctx, p.Millis(), names...)
		}, l.Name)
		return l.clamp(func(partition int32) int64 { return found[partition] }), err
	}
	// An offset beyond the end of every partition is a typo or a Unix time. Treating it as the end would skip every record.
	if highest := slices.Max(append(slices.Collect(maps.Values(l.End)), 0)); !p.IsEnd() && p.Offset > highest {
		return nil, fmt.Errorf("offset %d is beyond the end of topic %q, which is %d; a time is written as 2026-01-31T09:30:00Z", p.Offset, l.Name, highest)
	}
	return l.clamp(func(int32) int64 { return p.Offset }), nil
}

// leastUnixTime is the lowest number that may be meant as a time, in seconds since 1970.
const leastUnixTime = 1_000_000_000

// FindEnd is [Log.Find] for the end of a range. That may lie beyond the end of the log, since nothing is skipped by it.
func (l Log) FindEnd(ctx context.Context, admin *kadm.Client, p show.Place) (Offsets, error) {
	if p.Time == nil && p.Offset < leastUnixTime {
		return l.clamp(func(int32) int64 { return p.Offset }), nil
	}
	return l.Find(ctx, admin, p)
}
