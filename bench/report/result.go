package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A Round is what one run of a workload measured.
type Round struct {
	Figures []float64 // One for each column.
	Parts   []Part
}

// A Part is one component's contribution to the last few figures of a round.
type Part struct {
	Name    string
	Figures []float64
}

// A Result is how one system fared under one workload.
type Result struct {
	Name, Version string
	Family        string  // Silt or Kafka.
	Rounds        []Round // Without the warm-ups.
}

func totals(r Round) []float64 { return r.Figures }

// A spread sums up one figure over the rounds.
type spread struct{ median, lowest, highest float64 }

func (r Result) spreads(figures func(Round) []float64) []spread {
	spreads := make([]spread, len(figures(r.Rounds[0])))
	for i := range spreads {
		var values []float64
		for _, each := range r.Rounds {
			values = append(values, figures(each)[i])
		}
		slices.Sort(values)
		n := len(values)
		spreads[i] = spread{median: (values[(n-1)/2] + values[n/2]) / 2, lowest: values[0], highest: values[n-1]}
	}
	return spreads
}

// text returns the median, followed by the range unless its two ends print as the same number.
func (s spread) text(decimals int) string {
	number := func(n float64) string { return humanize.FormatFloat("#,###."+strings.Repeat("#", decimals), n) }
	if number(s.lowest) == number(s.highest) {
		return number(s.median)
	}
	return fmt.Sprintf("%s (%s-%s)", number(s.median), number(s.lowest), number(s.highest))
}
