package topic

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const atEnd = math.MaxInt64

// A Place is the start, the end, an offset or a time, in each partition. The zero Place is the start.
type Place struct {
	offset int64
	time   *time.Time
}

// timeLayouts put the year first, since no other order of a date means the same everywhere.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// UnmarshalText takes a duration as that long ago, and a time without a zone as local.
func (p *Place) UnmarshalText(text []byte) error {
	word := strings.ToLower(strings.TrimSpace(string(text)))
	offset, notOffset := strconv.ParseInt(word, 10, 64)
	ago, notDuration := time.ParseDuration(word)
	switch {
	case word == "start":
		*p = Place{}
	case word == "end":
		*p = Place{offset: atEnd}
	case notOffset == nil && offset >= 0:
		*p = Place{offset: offset}
	case notDuration == nil && ago >= 0:
		*p = Place{time: new(time.Now().Add(-ago))}
	default:
		for _, layout := range timeLayouts {
			if t, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(word), " ", "T", 1), time.Local); err == nil {
				*p = Place{time: &t}
				return nil
			}
		}
		return fmt.Errorf("%q is not start, end, an offset, a time such as 2026-01-31T09:30:00Z, or a time ago such as 15m or 48h", text)
	}
	return nil
}

// IsEnd reports whether p is the end.
func (p Place) IsEnd() bool { return p.offset == atEnd }

// Find returns the offset of p in each partition, or the nearest that the partition has.
func (l Log) Find(ctx context.Context, admin *kadm.Client, p Place) (Offsets, error) {
	if p.time != nil {
		found, err := list(ctx, func(ctx context.Context, names ...string) (kadm.ListedOffsets, error) {
			return admin.ListOffsetsAfterMilli(ctx, max(0, p.time.UnixMilli()), names...) // Negative times are the protocol's codes.
		}, l.Name)
		return l.clamp(func(partition int32) int64 { return found[partition] }), err
	}
	// Such a number is a slip, or a Unix time, and taking it for the end would skip everything.
	if highest := slices.Max(append(slices.Collect(maps.Values(l.End)), 0)); !p.IsEnd() && p.offset > highest {
		return nil, fmt.Errorf("offset %d is beyond the end of topic %q, which is %d; a time is written as 2026-01-31T09:30:00Z", p.offset, l.Name, highest)
	}
	return l.clamp(func(int32) int64 { return p.offset }), nil
}
