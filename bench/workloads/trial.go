package workloads

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

const (
	trialTimeout  = time.Hour
	leastKeyBytes = 8 // A key holds a number.
)

// A trial measures Silt alone, on a cluster that starts empty and without a compactor.
type trial interface {
	fmt.Stringer
	layout() report.Layout
	// run does the trial, checks its outcome, and returns a figure for each column.
	run(ctx context.Context, cl *rig.Cluster) ([]float64, error)
}

func newTrials(f Flags) map[string]trial {
	t, size := f.Trials, int64(f.RecordBytes)
	backlog := stream{partitions: f.Partitions, records: load.NewRecords(int64(t.BacklogBytes)/size, size)}
	return map[string]trial{
		"merge":    merge{backlog: backlog},
		"trickle":  trickle{partitions: t.SlowPartitions, merges: t.Merges, slowest: t.Slowest},
		"keys":     keys{count: t.Keys, keyBytes: t.KeyBytes},
		"beside":   beside{backlog: backlog, pace: t.Pace, length: t.PacedFor},
		"overload": overload{},
		"quiet":    quiet{floodPartitions: f.Partitions},
		"readers":  readers{},
		"iceberg":  iceberg{partitions: f.Partitions, count: int64(t.TableBytes) / orderBytes},
		"restore":  restore{partitions: t.RestoredPartitions},
	}
}

// A venue is a cluster on which a trial is run, and the title of its column.
type venue struct {
	title string
	rig.ClusterConfig
}

// venuesOf returns a cluster on a folder. For merge it adds one on an object store, where the compactor leaves far less in place.
func venuesOf(f Flags, t trial) []venue {
	interval := f.Trials.CompactInterval
	if _, merges := t.(merge); !merges {
		return []venue{{"Silt", rig.ClusterConfig{Interval: interval}}}
	}
	return slices.DeleteFunc([]venue{
		{"Silt, folder", rig.ClusterConfig{Interval: interval}},
		{"Silt, slow bucket", rig.ClusterConfig{Interval: interval, SlowBucket: true}},
	}, func(v venue) bool { return !strings.Contains(v.title, f.Rows) })
}

func runTrial(ctx context.Context, f Flags, t trial) (report.Table, error) {
	var results []report.Result
	for _, v := range venuesOf(f, t) {
		all := report.Result{Name: v.title}
		for n := 1; n <= f.Trials.Runs; n++ {
			log.Printf("%s, run %d of %d: %s", v.title, n, f.Trials.Runs, t)
			if err := runOnce(ctx, f, t, v, &all); err != nil {
				return report.Table{}, fmt.Errorf("%s, run %d: %w", v.title, n, err)
			}
		}
		results = append(results, all)
	}
	return report.NewTrialTable(t.String(), t.layout(), results), nil
}

// runOnce runs a trial on a new cluster, adds its figures to all, and removes the cluster.
func runOnce(ctx context.Context, f Flags, t trial, v venue, all *report.Result) (err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	dir, err := os.MkdirTemp(f.Dir, "silt-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return rig.WithCluster(ctx, dir, v.ClusterConfig, func(cl *rig.Cluster) error {
		figures, err := t.run(ctx, cl)
		all.Version, all.Rounds = cl.Version(), append(all.Rounds, report.Round{Figures: figures})
		return err
	})
}
