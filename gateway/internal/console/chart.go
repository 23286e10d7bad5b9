package console

import (
	"fmt"
	"math"
	"strings"
)

// ChartSeconds is how far back a chart goes.
const ChartSeconds = 120

// Traffic is the bytes per second that were produced (In) and fetched (Out).
type Traffic struct{ In, Out float64 }

// A chart is the sum of some gateways' traffic. It is drawn a unit wide for each second, and 100 high.
type chart struct{ seconds [ChartSeconds]Traffic }

func (c *chart) add(latest []Traffic) {
	latest = latest[max(0, len(latest)-ChartSeconds):]
	for i, t := range latest {
		sum := &c.seconds[ChartSeconds-len(latest)+i]
		sum.In, sum.Out = sum.In+t.In, sum.Out+t.Out
	}
}

// Now is the mean of the last few seconds.
func (c chart) Now() (mean Traffic) {
	const few = 5
	for _, t := range c.seconds[ChartSeconds-few:] {
		mean.In, mean.Out = mean.In+t.In/few, mean.Out+t.Out/few
	}
	return mean
}

// Top is the rate at the chart's upper edge. It is a power of two, so that it seldom changes.
func (c chart) Top() float64 {
	top := 1024.0
	for _, t := range c.seconds {
		top = max(top, t.In, t.Out)
	}
	return math.Exp2(math.Ceil(math.Log2(top)))
}

// In returns the SVG points of the line for produced bytes.
func (c chart) In() string { return c.points(func(t Traffic) float64 { return t.In }) }

// Out returns the SVG points of the line for fetched bytes.
func (c chart) Out() string { return c.points(func(t Traffic) float64 { return t.Out }) }

func (c chart) points(rate func(Traffic) float64) string {
	var points strings.Builder
	top := c.Top()
	for x, t := range c.seconds {
		fmt.Fprintf(&points, "%d,%.1f ", x, 100-100*rate(t)/top)
	}
	return points.String()
}
