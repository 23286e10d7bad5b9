package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

const notes = `
Figures are the median (and range) of %d rounds. CPU and memory are the servers' alone, until %v after a round.
Silt fsyncs every write before it acknowledges it. Kafka, as by default, does not.
`

// report prints how the systems fared under one workload.
func report(out io.Writer, w workload, results []result) error {
	fmt.Fprint(out, describeMachine())
	for _, r := range results {
		fmt.Fprintf(out, "; %s %s", r.name, r.version)
	}
	fmt.Fprintf(out, "\n%s\n\n", w)

	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\tMiB/s\tCPU s/GiB\tpeak memory, MiB")
	for _, r := range results {
		writeSystem(table, r)
	}
	if len(results) == 2 {
		writeRatios(table, results[0], results[1])
	}
	fmt.Fprintf(table, notes, len(results[0].rounds), settleTime)
	return table.Flush()
}

func writeSystem(table io.Writer, r result) {
	fmt.Fprintf(table, "%s\t%.0f\t%.2f\t%.0f\n",
		r.name, r.spread(round.mibPerSecond), r.spread(round.cpuPerGiB), r.spread(round.peakMiB))
	if len(r.components) == 1 {
		return
	}
	for i, c := range r.components {
		cpu := r.spread(func(r round) float64 { return r.perGiB(r.costs[i].cpuSeconds) })
		memory := r.spread(func(r round) float64 { return r.costs[i].peakMiB })
		fmt.Fprintf(table, "  %s\t\t%.2f\t%.0f\n", c.name, cpu, memory)
	}
}

func writeRatios(table io.Writer, a, b result) {
	ratio := func(figure func(round) float64) float64 { return a.spread(figure).median / b.spread(figure).median }
	fmt.Fprintf(table, "%s / %s\t%.2f\t%.2f\t%.2f\n",
		a.name, b.name, ratio(round.mibPerSecond), ratio(round.cpuPerGiB), ratio(round.peakMiB))
}

// A spread sums up one figure over the rounds.
type spread struct{ median, lowest, highest float64 }

func (r result) spread(figure func(round) float64) spread {
	var values []float64
	for _, each := range r.rounds {
		values = append(values, figure(each))
	}
	slices.Sort(values)
	n := len(values)
	return spread{median: (values[(n-1)/2] + values[n/2]) / 2, lowest: values[0], highest: values[n-1]}
}

// Format prints all three numbers as the verb would print one.
func (s spread) Format(out fmt.State, verb rune) {
	number := fmt.FormatString(out, verb)
	fmt.Fprintf(out, number+" ("+number+"-"+number+")", s.median, s.lowest, s.highest)
}
