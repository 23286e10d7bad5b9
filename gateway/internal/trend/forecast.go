package trend

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// window is how far back a forecast looks.
	window = 2 * time.Minute
	// patience is how long a group may go without a commit. Kafka Streams commits every 30 seconds.
	patience = 45 * time.Second
	// noise is how much of a group's work a sample can be off by, since both commits and folds come every few seconds.
	noise = 10 * time.Second
	// A lag that changes by less than this share of what the group reads is steady.
	steadyShare = 0.05
	// maxWait keeps an estimate within what a Duration holds.
	maxWait = 365 * 24 * time.Hour
)

// A Course is where a group's lag is heading.
type Course string

// The courses.
const (
	Unknown       Course = "measuring"
	CaughtUp      Course = "caught up"
	KeepingUp     Course = "keeping up"
	CatchingUp    Course = "catching up"
	Steady        Course = "not gaining"
	FallingBehind Course = "falling behind"
	Stalled       Course = "stalled"
)

// A Forecast is what a group's samples say of its future.
type Forecast struct {
	Course  Course
	Reads   float64       // Offsets a second that the group gets through.
	Growth  float64       // Offsets a second by which its lag grows. It is negative if the lag shrinks.
	Wait    time.Duration // Until it has caught up, if it is catching up.
	Stalled time.Duration // How long it has been seen to stand still, if it is stalled.
}

// Foresee returns the forecast for a group that has these samples, and this lag now.
func Foresee(samples []Sample, lag int64) Forecast {
	switch {
	case lag == 0:
		return Forecast{Course: CaughtUp}
	case len(samples) == 0:
		return Forecast{Course: Unknown}
	case standstill(samples) >= patience:
		return Forecast{Course: Stalled, Stalled: standstill(samples)}
	}
	steps := recentSteps(samples)
	if len(steps) < 2 {
		return Forecast{Course: Unknown}
	}
	f := Forecast{Reads: slope(steps, func(s Sample) int64 { return s.Done })}
	last := steps[len(steps)-1]
	// After a burst, the time before it says nothing of how fast the burst is worked off.
	peak := slices.MaxFunc(steps, func(a, b Sample) int { return cmp.Compare(a.Lag, b.Lag) })
	if float64(peak.Lag-last.Lag) > f.Reads*noise.Seconds() {
		steps = steps[slices.Index(steps, peak):]
		f.Reads = slope(steps, func(s Sample) int64 { return s.Done })
	}
	f.Growth = slope(steps, func(s Sample) int64 { return s.Lag })
	switch {
	case float64(last.Lag) <= f.Reads*noise.Seconds() && float64(lag) <= f.Reads*patience.Seconds():
		f.Course = KeepingUp
	case math.Abs(f.Growth) <= steadyShare*f.Reads:
		f.Course = Steady
	case f.Growth > 0:
		f.Course = FallingBehind
	default:
		f.Course, f.Wait = CatchingUp, time.Duration(min(float64(lag)/-f.Growth, maxWait.Seconds())*float64(time.Second))
	}
	return f
}

// standstill returns how long the group has had work to do, and done none of it.
func standstill(samples []Sample) time.Duration {
	last := len(samples) - 1
	first := last
	for first > 0 && samples[first-1].Lag > 0 && samples[first-1].Done == samples[last].Done {
		first--
	}
	return time.Duration(samples[last].At-samples[first].At) * time.Millisecond
}

// recentSteps returns the samples of the window that follow a commit. Between commits every group's lag grows, so the others would
// mislead. If the group's offsets were moved back, only what came after that counts.
func recentSteps(samples []Sample) (steps []Sample) {
	from := samples[len(samples)-1].At - window.Milliseconds()
	for i := 1; i < len(samples); i++ {
		switch s := samples[i]; {
		case s.Done < samples[i-1].Done:
			steps = nil
		case s.Done > samples[i-1].Done && s.At >= from:
			steps = append(steps, s)
		}
	}
	return steps
}

// slope returns the change a second of the straight line that fits two or more samples best.
func slope(samples []Sample, value func(Sample) int64) float64 {
	var x, y, xx, xy float64
	for _, s := range samples {
		seconds, change := float64(s.At-samples[0].At)/1000, float64(value(s)-value(samples[0]))
		x, y, xx, xy = x+seconds, y+change, xx+seconds*seconds, xy+seconds*change
	}
	n := float64(len(samples))
	return (n*xy - x*y) / (n*xx - x*x)
}
