package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// A layout says what a workload's figures are.
type layout struct {
	columns []column
	notes   string
}

type column struct {
	title    string
	decimals int
}

// line puts a round's figures on one line.
func (l layout) line(r round) string {
	cells := make([]string, len(l.columns))
	for i, c := range l.columns {
		cells[i] = fmt.Sprintf("%s: %.*f", c.title, c.decimals, r.figures[i])
	}
	return strings.Join(cells, "; ")
}

// report prints how the systems fared under one workload.
func report(out io.Writer, w workload, results []result) error {
	fmt.Fprint(out, describeMachine())
	for _, r := range results {
		fmt.Fprintf(out, "; %s %s", r.name, r.version)
	}
	fmt.Fprintf(out, "\n%s\n\n", w)

	l := w.layout()
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, c := range l.columns {
		fmt.Fprint(table, "\t", c.title)
	}
	for _, r := range results {
		l.writeSystem(table, r)
	}
	for _, other := range results[1:] {
		writeRatios(table, results[0], other)
	}
	fmt.Fprintf(table, "\n\nFigures are the median (and range) of %d rounds. %s\n", len(results[0].rounds), l.notes)
	fmt.Fprint(table, "Silt fsyncs every write before it acknowledges it. Kafka, as by default, does not, unless its row says so.\n\n")
	return table.Flush()
}

func (l layout) writeSystem(table io.Writer, r result) {
	l.writeRow(table, r.name, r.spreads(totals))
	if parts := r.rounds[0].parts; len(parts) > 1 {
		for i, p := range parts {
			l.writeRow(table, "  "+p.name, r.spreads(func(r round) []float64 { return r.parts[i].figures }))
		}
	}
}

// writeRow fills the last columns, if there are fewer spreads than columns.
func (l layout) writeRow(table io.Writer, name string, spreads []spread) {
	blank := len(l.columns) - len(spreads)
	fmt.Fprint(table, "\n", name, strings.Repeat("\t", blank))
	for i, s := range spreads {
		fmt.Fprintf(table, "\t%.*f", l.columns[blank+i].decimals, s)
	}
}

func writeRatios(table io.Writer, a, b result) {
	fmt.Fprintf(table, "\n%s / %s", a.name, b.name)
	divisors := b.spreads(totals)
	for i, s := range a.spreads(totals) {
		if fmt.Fprint(table, "\t"); divisors[i].median != 0 {
			fmt.Fprintf(table, "%.3f", s.median/divisors[i].median)
		}
	}
}

func totals(r round) []float64 { return r.figures }

// A spread sums up one figure over the rounds.
type spread struct{ median, lowest, highest float64 }

func (r result) spreads(figures func(round) []float64) []spread {
	spreads := make([]spread, len(figures(r.rounds[0])))
	for i := range spreads {
		var values []float64
		for _, each := range r.rounds {
			values = append(values, figures(each)[i])
		}
		slices.Sort(values)
		n := len(values)
		spreads[i] = spread{median: (values[(n-1)/2] + values[n/2]) / 2, lowest: values[0], highest: values[n-1]}
	}
	return spreads
}

// Format prints all three numbers as the verb would print one.
func (s spread) Format(out fmt.State, verb rune) {
	number := fmt.FormatString(out, verb)
	fmt.Fprintf(out, number+" ("+number+"-"+number+")", s.median, s.lowest, s.highest)
}
