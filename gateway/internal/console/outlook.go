package console

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/trend"
	"github.com/silt/silt/metadata/groups"
)

// An outlook is a group's lag over the last minutes, and where it is heading.
type outlook struct {
	trend.Forecast
	Samples []trend.Sample
}

// addOutlooks asks the groups' coordinators for their samples. A group whose coordinator does not answer has none.
func (c *console) addOutlooks(ctx context.Context, rows []*groupRow) {
	ctx, cancel := peerContext(ctx)
	defer cancel()
	routes := c.Routes()
	byNode := map[int32]map[string]*groupRow{}
	for _, row := range rows {
		node := routes.Coordinator(groups.SlotOf(row.ID))
		if byNode[node] == nil {
			byNode[node] = map[string]*groupRow{}
		}
		byNode[node][coordinator.TrendKey(row.ID)] = row
	}
	var calls sync.WaitGroup
	for _, g := range routes.Gateways {
		if own := byNode[g.NodeID]; own != nil {
			calls.Go(func() {
				samples, _ := c.LagsAt(ctx, g, slices.Collect(maps.Keys(own)))
				for key, row := range own {
					row.Outlook.Samples = samples[key]
				}
			})
		}
	}
	calls.Wait()
	for _, row := range rows {
		row.Outlook.Forecast = trend.Foresee(row.Outlook.Samples, int64(row.Lag))
	}
}

// Tone is the class that colours the course.
func (o outlook) Tone() string {
	switch o.Course {
	case trend.CaughtUp, trend.KeepingUp:
		return "good"
	case trend.CatchingUp:
		return "out"
	case trend.Steady:
		return "in"
	case trend.FallingBehind, trend.Stalled:
		return "bad"
	}
	return ""
}

// Explanation gives the figures behind the course.
func (o outlook) Explanation() string {
	reads := "It reads " + perSecond(o.Reads) + " offsets a second"
	switch o.Course {
	case trend.CaughtUp:
		return "It has nothing left to read."
	case trend.KeepingUp:
		return reads + ", and is only a commit behind."
	case trend.CatchingUp:
		return fmt.Sprintf("%s, and gains %s a second. At that pace it catches up in about %s.", reads, perSecond(-o.Growth), roughly(o.Wait))
	case trend.Steady:
		return reads + ", about as many as are written. At that pace it does not catch up."
	case trend.FallingBehind:
		return fmt.Sprintf("%s, and its lag grows by %s a second. At that pace it does not catch up.", reads, perSecond(o.Growth))
	case trend.Stalled:
		return "It has made no progress for at least " + roughly(o.Stalled) + "."
	}
	return "An estimate needs a few of the group's commits."
}

// Top is the lag at the chart's upper edge.
func (o outlook) Top() int64 {
	top := int64(1)
	for _, s := range o.Samples {
		top = max(top, s.Lag)
	}
	return top
}

// Span is the time that the chart covers.
func (o outlook) Span() time.Duration {
	return time.Duration(o.Samples[len(o.Samples)-1].At-o.Samples[0].At) * time.Millisecond
}

// Points returns the SVG points of the lag, in a square of 100 units. There must be two samples or more.
func (o outlook) Points() string {
	var points strings.Builder
	top, span := float64(o.Top()), float64(o.Span().Milliseconds())
	for _, s := range o.Samples {
		fmt.Fprintf(&points, "%.1f,%.1f ", 100*float64(s.At-o.Samples[0].At)/span, 100-100*float64(s.Lag)/top)
	}
	return points.String()
}
