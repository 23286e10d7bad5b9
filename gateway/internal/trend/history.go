// Package trend remembers how the lag of groups has changed, and tells from that where it is heading. It does no I/O and reads no clock.
package trend

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// Interval is the least time between a group's samples.
	Interval = 5 * time.Second
	// Span is how far back a group's samples go.
	Span = 10 * time.Minute

	maxSamples = int(Span/Interval) + 1
	// maxGroups bounds a History, at under 10 MiB. The groups with the most lag are kept.
	maxGroups = 2000
)

// A Sample is a group's place at one moment. It passes between gateways as JSON, so its fields must not be renamed.
type Sample struct {
	At   int64 // In milliseconds.
	Lag  int64
	Done int64 // The offsets that the group is past, in all of its partitions together.
}

// A History holds the samples of some groups, oldest first. Its zero value is ready for use.
type History struct {
	mu     sync.Mutex
	groups map[string][]Sample
}

// Add appends a sample for each group, and forgets the groups that have none.
func (h *History) Add(at time.Time, latest map[string]Sample) {
	keys := slices.SortedFunc(maps.Keys(latest), func(a, b string) int {
		return cmp.Or(cmp.Compare(latest[b].Lag, latest[a].Lag), cmp.Compare(a, b))
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	groups := map[string][]Sample{}
	for _, key := range keys[:min(len(keys), maxGroups)] {
		groups[key] = extend(h.groups[key], latest[key], at)
	}
	h.groups = groups
}

// Repeat records that nothing has changed since the last samples.
func (h *History) Repeat(at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, samples := range h.groups {
		h.groups[key] = extend(samples, samples[len(samples)-1], at)
	}
}

func extend(samples []Sample, latest Sample, at time.Time) []Sample {
	latest.At = at.UnixMilli()
	samples = slices.DeleteFunc(samples, func(s Sample) bool { return s.At < latest.At-Span.Milliseconds() || s.At >= latest.At })
	return append(slices.Delete(samples, 0, max(0, len(samples)+1-maxSamples)), latest)
}

// Of returns a copy of the samples of those groups that have any.
func (h *History) Of(keys []string) map[string][]Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	found := map[string][]Sample{}
	for _, key := range keys {
		if samples := h.groups[key]; samples != nil {
			found[key] = slices.Clone(samples)
		}
	}
	return found
}
