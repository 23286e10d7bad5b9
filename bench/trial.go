package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/load"
)

const (
	trialTimeout  = time.Hour
	leastKeyBytes = 8 // A key holds a number.
)

type trialFlags struct {
	Runs            int           `default:"1" help:"How often each is run, on a new cluster and with no warm-up."`
	CompactInterval time.Duration `default:"100ms" help:"The compactor's interval, of which all its waits are multiples."`
	BacklogBytes    byteSize      `default:"4GiB" help:"merge, beside: how much is written before the compactor starts."`
	SlowPartitions  int32         `default:"10000" help:"trickle: partitions."`
	Merges          int           `default:"60" help:"trickle: rounds of merges."`
	Slowest         int           `default:"1" placeholder:"N" help:"trickle: partitions get a record before every round, every 2nd, and so on up to every Nth (${default})."`
	Keys            int64         `default:"10000000" help:"keys: distinct keys."`
	KeyBytes        int           `default:"16" help:"keys: the size of a key."`
	Pace            int           `default:"5000" help:"beside: records a second."`
	PacedFor        time.Duration `default:"20s" help:"beside: how long latency is measured without a backlog being merged."`
}

func (f trialFlags) validate(recordBytes int) error {
	switch {
	case f.Runs < 1 || f.SlowPartitions < 1 || f.Merges < 1 || f.Slowest < 1 || f.Keys < 1 || f.Pace < 1:
		return errors.New("--runs, --slow-partitions, --merges, --slowest, --keys and --pace must be at least 1")
	case f.KeyBytes < leastKeyBytes:
		return fmt.Errorf("--key-bytes must be at least %d", leastKeyBytes)
	case f.CompactInterval <= 0 || f.PacedFor <= 0:
		return errors.New("--compact-interval and --paced-for must be positive")
	case int64(f.BacklogBytes) < int64(recordBytes):
		return errors.New("--backlog-bytes must hold at least one record")
	}
	return nil
}

// A trial measures Silt alone, on a cluster that starts empty and without a compactor.
type trial interface {
	fmt.Stringer
	layout() layout
	// run checks its outcome, and returns a figure for each column.
	run(ctx context.Context, r *rig) ([]float64, error)
}

func newTrials(f flags) map[string]trial {
	t, size := f.Trials, int64(f.RecordBytes)
	backlog := stream{partitions: f.Partitions, records: load.NewRecords(int64(t.BacklogBytes)/size, size)}
	return map[string]trial{
		"merge":    merge{backlog: backlog},
		"trickle":  trickle{partitions: t.SlowPartitions, merges: t.Merges, slowest: t.Slowest},
		"keys":     keys{count: t.Keys, keyBytes: t.KeyBytes},
		"beside":   beside{backlog: backlog, pace: t.Pace, length: t.PacedFor},
		"overload": overload{},
		"readers":  readers{},
	}
}

func runTrial(ctx context.Context, f flags, t trial) (table, error) {
	var all result
	for n := 1; n <= f.Trials.Runs; n++ {
		log.Printf("run %d of %d: %s", n, f.Trials.Runs, t)
		if err := runOnce(ctx, f, t, &all); err != nil {
			return table{}, fmt.Errorf("run %d: %w", n, err)
		}
	}
	l := t.layout()
	made := table{caption: t.String(), notes: l.notes, rows: [][]string{{"", "Silt"}}, results: []result{all}}
	for i, s := range all.spreads(totals) {
		made.rows = append(made.rows, []string{l.columns[i].title, s.text(l.columns[i].decimals)})
	}
	return made, nil
}

// runOnce adds a round to all, and leaves nothing behind.
func runOnce(ctx context.Context, f flags, t trial, all *result) (err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	dir, err := os.MkdirTemp(f.Dir, "silt-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	r := &rig{interval: f.Trials.CompactInterval}
	if r.silt, err = newSilt(ctx, dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.stopCompactor(), r.stop()) }()
	if r.sql, err = pgx.Connect(ctx, r.db.URL()); err != nil {
		return err
	}
	defer r.sql.Close(ctx)

	figures, err := t.run(ctx, r)
	all.version, all.rounds = r.version(), append(all.rounds, round{figures: figures})
	return err
}
