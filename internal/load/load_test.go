package load

import (
	"context"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStallDoesNotPutOffLaterRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 4500*time.Millisecond)
		defer cancel()
		var late []time.Duration
		for n, due := range Pace(ctx, math.MaxInt64, 1) {
			late = append(late, time.Since(due))
			if n == 0 {
				time.Sleep(3 * time.Second)
			}
		}
		if want := []time.Duration{0, 2 * time.Second, time.Second, 0, 0}; !slices.Equal(late, want) {
			t.Errorf("the records were late by %v, want %v", late, want)
		}
	})
}

func TestALapHasItsOwnRecordsAndTheTotalHasAll(t *testing.T) {
	tally := newTally(1 << 20)
	for range 98 {
		tally.add(0, time.Millisecond)
	}
	first := tally.lap(time.Second)
	tally.add(2*time.Second-2*time.Millisecond, 2*time.Second)
	tally.add(2*time.Second-2*time.Millisecond, 2*time.Second)
	got := []Figures{first, tally.lap(2 * time.Second), tally.lap(3 * time.Second), tally.total()}
	want := []Figures{{98, 98, 98, 1, 1, 1, 1}, {2, 2, 2, 2, 2, 2, 2}, {}, {100, 50, 50, 1, 2, 2, 2}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
