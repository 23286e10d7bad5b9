package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"strings"
)

// jvmWarmups is how many rounds it takes for Java's CPU time to stop falling.
const jvmWarmups = 6

// An entrant is a system that is yet to be started, and what it is to do.
type entrant struct {
	family  string // Silt or Kafka.
	variant string
	start   startFunc

	workload workload // Unless it is the contest's.
	x        float64  // Its place in a sweep.
}

func (e entrant) title() string { return strings.TrimSuffix(e.family+", "+e.variant, ", ") }

func (e entrant) doing(variant string, w workload) entrant {
	e.variant, e.workload = variant, w
	return e
}

// A contest is a workload and the systems that run it in turn, each started afresh.
type contest struct {
	workload workload
	entrants []entrant
	warmups  int // Unless a flag says otherwise.

	caption string                            // Unless the workload's own will do.
	ratios  func(results []result) [][]string // Nil for none.
	parts   bool                              // The table has a row for each component.
	charts  []chart
}

// firstOverOthers compares the first system with each of the others.
func firstOverOthers(results []result) (rows [][]string) {
	for _, other := range results[1:] {
		rows = append(rows, ratioRow(results[0], other))
	}
	return rows
}

func othersOverFirst(results []result) (rows [][]string) {
	for _, other := range results[1:] {
		rows = append(rows, ratioRow(other, results[0]))
	}
	return rows
}

func (c contest) run(ctx context.Context, f flags) (table, error) {
	l := c.workload.layout()
	t := table{caption: cmp.Or(c.caption, c.workload.String()), notes: l.notes, rows: [][]string{l.heading()}, charts: c.charts}
	for i, e := range c.entrants {
		if f.Only != "" && !strings.EqualFold(f.Only, e.family) || !strings.Contains(e.title(), f.Rows) {
			continue
		}
		log.Printf("starting %s, system %d of %d", e.title(), i+1, len(c.entrants))
		if e.workload == nil {
			e.workload = c.workload
		}
		warmups := c.warmups
		if e.family == oneBroker.family {
			warmups = max(warmups, jvmWarmups)
		}
		r, err := e.measure(ctx, f, *cmp.Or(f.Warmups, &warmups))
		if err != nil {
			return table{}, fmt.Errorf("%s: %w", e.title(), err)
		}
		t.results, f.Profile = append(t.results, r), "" // The next would overwrite it.
		if t.rows = append(t.rows, l.row(r.name, r.spreads(totals))); c.parts {
			t.rows = append(t.rows, l.partRows(r)...)
		}
	}
	if c.ratios != nil && len(t.results) > 1 {
		t.rows = append(t.rows, c.ratios(t.results)...)
	}
	return t, nil
}
