// Package report turns the benchmarks' figures into tables and charts, and puts those into the manual. It serves only the bench
// command, and its API may change.
package report

import (
	"fmt"
	"slices"
	"strings"
)

// A Layout describes a workload's figures: a column for each, and the notes that go below the table.
type Layout struct {
	Columns []Column
	Notes   string
}

// A Column is the title of one figure, and how many decimals it is shown with.
type Column struct {
	Title    string
	Decimals int
}

// Line puts a round's figures on one line, for the log.
func (l Layout) Line(r Round) string {
	cells := make([]string, len(l.Columns))
	for i, c := range l.Columns {
		cells[i] = fmt.Sprintf("%s: %.*f", c.Title, c.Decimals, r.Figures[i])
	}
	return strings.Join(cells, "; ")
}

// A Table is what a workload measured on all its systems.
type Table struct {
	Machine string     // The hardware and the client, for the small print.
	Rows    [][]string // The first is the heading.
	Results []Result

	caption string
	layout  Layout
	charts  []Chart
}

// NewTable returns a table that has only its heading, with a column for each figure.
func NewTable(caption string, l Layout, charts []Chart) Table {
	return Table{Rows: [][]string{l.heading()}, caption: caption, layout: l, charts: charts}
}

// Add adds a system's row. With withParts, it also adds a row for each of the system's components.
func (t *Table) Add(r Result, withParts bool) {
	t.Results = append(t.Results, r)
	t.Rows = append(t.Rows, t.layout.row(r.Name, r.spreads(totals)))
	if withParts {
		t.Rows = append(t.Rows, t.layout.partRows(r)...)
	}
}

// NewTrialTable returns the table of a trial. A trial has few results with many figures, so each result gets a column.
func NewTrialTable(caption string, l Layout, results []Result) Table {
	t := Table{Rows: [][]string{{""}}, Results: results, caption: caption, layout: l}
	for _, c := range l.Columns {
		t.Rows = append(t.Rows, []string{c.Title})
	}
	for _, r := range results {
		for i, cell := range l.row(r.Name, r.spreads(totals)) {
			t.Rows[i] = append(t.Rows[i], cell)
		}
	}
	return t
}

// Markdown returns the table with its caption, its notes and the versions that were measured. The table must have a result.
func (t *Table) Markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s.\n\n", t.caption)
	for i, row := range t.Rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "| --- |%s\n", strings.Repeat(" ---: |", len(row)-1))
		}
	}
	versions := []string{t.Machine}
	for _, r := range t.Results {
		if !slices.Contains(versions, r.Version) {
			versions = append(versions, r.Version)
		}
	}
	fmt.Fprintf(&text, "\n%s\n<br><sub>Rounds: %d. %s.</sub>\n", t.layout.Notes, len(t.Results[0].Rounds), strings.Join(versions, "; "))
	return text.String()
}

func (l Layout) heading() []string {
	titles := []string{""}
	for _, c := range l.Columns {
		titles = append(titles, c.Title)
	}
	return titles
}

// row formats one row. If there are fewer spreads than columns, it leaves the first columns blank.
func (l Layout) row(name string, spreads []spread) []string {
	blank := len(l.Columns) - len(spreads)
	cells := append([]string{name}, make([]string, blank)...)
	for i, s := range spreads {
		cells = append(cells, s.text(l.Columns[blank+i].Decimals))
	}
	return cells
}

func (l Layout) partRows(r Result) (rows [][]string) {
	if parts := r.Rounds[0].Parts; len(parts) > 1 {
		for i, p := range parts {
			rows = append(rows, l.row("· "+p.Name, r.spreads(func(r Round) []float64 { return r.Parts[i].Figures })))
		}
	}
	return rows
}

func ratioRow(a, b Result) []string {
	cells, divisors := []string{fmt.Sprintf("**%s ÷ %s**", a.Name, b.Name)}, b.spreads(totals)
	for i, s := range a.spreads(totals) {
		cells = append(cells, "")
		if divisors[i].median != 0 {
			cells[i+1] = fmt.Sprintf("**%.3g**", s.median/divisors[i].median)
		}
	}
	return cells
}

// FirstOverOthers returns a row for each result after the first, with the first's medians divided by that result's.
func FirstOverOthers(results []Result) (rows [][]string) {
	for _, other := range results[1:] {
		rows = append(rows, ratioRow(results[0], other))
	}
	return rows
}

// OthersOverFirst returns a row for each result after the first, with that result's medians divided by the first's.
func OthersOverFirst(results []Result) (rows [][]string) {
	for _, other := range results[1:] {
		rows = append(rows, ratioRow(other, results[0]))
	}
	return rows
}
