package workloads

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

// jvmWarmups is how many rounds a JVM needs before its CPU time per round stops falling.
const jvmWarmups = 6

// An entrant is a system that is yet to be started, and what it is to do.
type entrant struct {
	family  string // Silt or Kafka.
	variant string
	start   rig.StartFunc
	shares  string // If set, neighbours with the same value run on one system, which the first of them starts and prepares.

	workload workload // If nil, the contest's workload is used.
}

func (e entrant) title() string { return strings.TrimSuffix(e.family+", "+e.variant, ", ") }

// doing returns a copy of the entrant that has another variant name and a workload of its own.
func (e entrant) doing(variant string, w workload) entrant {
	e.variant, e.workload = variant, w
	return e
}

// A contest is a workload and the systems that run it in turn, each started afresh.
type contest struct {
	workload workload
	entrants []entrant
	warmups  int // Rounds that do not count. --warmups overrides it.

	caption string                                   // If empty, the workload describes itself.
	ratios  func(results []report.Result) [][]string // Makes the rows that compare systems. It may be nil.
	parts   bool                                     // The table has a row for each component.
	charts  []report.Chart
}

func (c contest) run(ctx context.Context, f Flags) (report.Table, error) {
	t := report.NewTable(cmp.Or(c.caption, c.workload.String()), c.workload.layout(), c.charts)
	for _, heat := range c.heats(f) {
		current := heat[0]
		log.Printf("starting %s", current.title())
		err := current.withSystem(ctx, f, func(sys rig.System) error {
			for _, current = range heat {
				rounds, err := current.runRounds(ctx, f, sys, c.warmupsOf(current, f))
				if err != nil {
					return err
				}
				t.Add(report.Result{Name: current.title(), Family: current.family, Version: sys.Version(), Rounds: rounds}, c.parts)
				f.Profile = "" // Only the first system is profiled, since the next would overwrite the file.
			}
			return nil
		})
		if err != nil {
			return report.Table{}, fmt.Errorf("%s: %w", current.title(), err)
		}
	}
	if c.ratios != nil && len(t.Results) > 1 {
		t.Rows = append(t.Rows, c.ratios(t.Results)...)
	}
	return t, nil
}

// heats returns the entrants that the flags select, with those together that share a system.
func (c contest) heats(f Flags) (heats [][]entrant) {
	var shared string
	for _, e := range c.entrants {
		if f.Only != "" && !strings.EqualFold(f.Only, e.family) || !strings.Contains(e.title(), f.Rows) {
			continue
		}
		if e.workload == nil {
			e.workload = c.workload
		}
		if e.shares == "" || e.shares != shared {
			heats, shared = append(heats, nil), e.shares
		}
		heats[len(heats)-1] = append(heats[len(heats)-1], e)
	}
	return heats
}

func (c contest) warmupsOf(e entrant, f Flags) int {
	switch {
	case f.Warmups != nil:
		return *f.Warmups
	case e.family == oneBroker.family:
		return max(c.warmups, jvmWarmups)
	}
	return c.warmups
}
