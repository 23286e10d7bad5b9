package trend

import (
	"strconv"
	"testing"
	"time"
)

// A phase is a time in which records come and are read at steady rates.
type phase struct{ seconds, burst, produced, read int64 }

// play returns the samples of a group that commits once in so many seconds, and its last lag.
func play(commitEvery int64, phases ...phase) (samples []Sample, lag int64) {
	var now, end, position, committed int64
	for _, p := range phases {
		end += p.burst
		for range p.seconds {
			now, end = now+1, end+p.produced
			position = min(position+p.read, end)
			if now%commitEvery == 0 {
				committed = position
			}
			if now%5 == 2 {
				samples = append(samples, Sample{At: 1000 * now, Lag: end - committed, Done: committed})
			}
		}
	}
	return samples, end - committed
}

func TestForecasts(t *testing.T) {
	for name, c := range map[string]struct {
		commitEvery int64
		phases      []phase
		course      Course
		wait        time.Duration
	}{
		"no samples":               {5, []phase{{1, 10, 0, 0}}, Unknown, 0},
		"no lag":                   {5, []phase{{60, 10, 0, 10}}, CaughtUp, 0},
		"a backlog":                {5, []phase{{100, 100_000, 100, 200}}, CatchingUp, 900 * time.Second},
		"a backlog, rare commits":  {30, []phase{{180, 100_000, 100, 200}}, CatchingUp, 820 * time.Second},
		"a burst after quiet":      {5, []phase{{300, 0, 100, 1100}, {30, 130_000, 100, 1100}}, CatchingUp, 100 * time.Second},
		"a restart after a stall":  {5, []phase{{300, 0, 100, 0}, {20, 0, 100, 200}}, CatchingUp, 280 * time.Second},
		"lag only between commits": {30, []phase{{205, 0, 100, 500}}, KeepingUp, 0},
		"as fast as the producers": {5, []phase{{200, 50_000, 100, 100}}, Steady, 0},
		"slower than they":         {5, []phase{{200, 0, 100, 50}}, FallingBehind, 0},
		"stopped":                  {5, []phase{{100, 0, 100, 100}, {60, 0, 100, 0}}, Stalled, 0},
		"one record after an idle": {5, []phase{{300, 10, 0, 10}, {4, 1, 0, 0}}, Unknown, 0},
	} {
		f := Foresee(play(c.commitEvery, c.phases...))
		if f.Course != c.course || (f.Wait-c.wait).Abs() > c.wait/20 {
			t.Errorf("%s: got %+v, want %s in %s", name, f, c.course, c.wait)
		}
	}
}

func TestAHistoryKeepsTheNewestSamplesOfTheGroupsWithMostLag(t *testing.T) {
	var h History
	latest, now := map[string]Sample{}, time.Unix(1e9, 0)
	for n := range maxGroups + 1 {
		latest[strconv.Itoa(n)] = Sample{Lag: int64(n)}
	}
	h.Add(now, latest)
	for range 2 * maxSamples {
		now = now.Add(time.Second)
		h.Repeat(now)
	}
	kept := h.Of([]string{"0", "1"})
	if len(kept) != 1 || len(kept["1"]) != maxSamples || kept["1"][maxSamples-1] != (Sample{At: now.UnixMilli(), Lag: 1}) {
		t.Fatalf("kept %v", kept)
	}
	h.Add(now.Add(Span+time.Second), map[string]Sample{"1": {}})
	if kept := h.Of([]string{"1", "2"}); len(kept) != 1 || len(kept["1"]) != 1 {
		t.Fatalf("after a long gap, kept %v", kept)
	}
}
