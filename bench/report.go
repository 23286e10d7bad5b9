package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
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

// A table is what a workload measured. Its first row is its heading.
type table struct {
	caption, notes string
	rows           [][]string
	results        []result
	charts         []chart
}

func (t table) markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s.\n\n", t.caption)
	for i, row := range t.rows {
		if fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | ")); i == 0 {
			fmt.Fprintf(&text, "| --- |%s\n", strings.Repeat(" ---: |", len(row)-1))
		}
	}
	versions := []string{describeMachine()}
	for _, r := range t.results {
		if !slices.Contains(versions, r.version) {
			versions = append(versions, r.version)
		}
	}
	fmt.Fprintf(&text, "\n%s\n<br><sub>Rounds: %d. %s.</sub>\n", t.notes, len(t.results[0].rounds), strings.Join(versions, "; "))
	return text.String()
}

func (l layout) heading() []string {
	titles := []string{""}
	for _, c := range l.columns {
		titles = append(titles, c.title)
	}
	return titles
}

// row fills the last columns, if there are fewer spreads than columns.
func (l layout) row(name string, spreads []spread) []string {
	blank := len(l.columns) - len(spreads)
	cells := append([]string{name}, make([]string, blank)...)
	for i, s := range spreads {
		cells = append(cells, s.text(l.columns[blank+i].decimals))
	}
	return cells
}

func (l layout) partRows(r result) (rows [][]string) {
	if parts := r.rounds[0].parts; len(parts) > 1 {
		for i, p := range parts {
			rows = append(rows, l.row("· "+p.name, r.spreads(func(r round) []float64 { return r.parts[i].figures })))
		}
	}
	return rows
}

func ratioRow(a, b result) []string {
	cells, divisors := []string{fmt.Sprintf("**%s ÷ %s**", a.name, b.name)}, b.spreads(totals)
	for i, s := range a.spreads(totals) {
		if cells = append(cells, ""); divisors[i].median != 0 {
			cells[i+1] = fmt.Sprintf("**%.3g**", s.median/divisors[i].median)
		}
	}
	return cells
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

// text leaves out a range that is no wider than the median's last digit.
func (s spread) text(decimals int) string {
	number := func(n float64) string { return humanize.FormatFloat("#,###."+strings.Repeat("#", decimals), n) }
	if number(s.lowest) == number(s.highest) {
		return number(s.median)
	}
	return fmt.Sprintf("%s (%s-%s)", number(s.median), number(s.lowest), number(s.highest))
}
