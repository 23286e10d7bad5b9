package rig

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	// PollInterval is how often the benchmarks check for something that they wait for.
	PollInterval = 100 * time.Millisecond
	// PollTimeout is how long Await goes on checking.
	PollTimeout = 2 * time.Minute
)

// Await polls until check succeeds. After PollTimeout it returns the last failure.
func Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, PollTimeout)
	defer cancel()
	for {
		failure := check()
		if failure == nil {
			return nil
		}
		if err := Sleep(ctx, PollInterval); err != nil {
			return fmt.Errorf("%w: %w", err, failure)
		}
	}
}

// Sleep waits for d, or until ctx ends. It returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	pause.For(ctx, d)
	return ctx.Err()
}

// pollUntil polls until a query returns true. It gives up if the compactor, which may be nil, has ended or failed at anything.
func pollUntil(ctx context.Context, sql *pgx.Conn, compactor *silttest.Process, query string, args ...any) error {
	for polls := 0; ; polls++ {
		var done bool
		err := sql.QueryRow(ctx, query, args...).Scan(&done)
		// Check only now and then, since a scrape costs the compactor CPU time that is being measured.
		if err == nil && compactor != nil && (done || polls%20 == 0) {
			err = CheckCompactor(ctx, compactor)
		}
		if err != nil || done {
			return err
		}
		if err := Sleep(ctx, PollInterval); err != nil {
			return err
		}
	}
}

// CheckCompactor returns an error if the compactor does not answer, has failed at a task or has read damaged bytes.
func CheckCompactor(ctx context.Context, compactor *silttest.Process) error {
	var failures, damaged float64
	err := compactor.Scrape(ctx, map[string]*float64{"silt_compactor_failures_total": &failures, "silt_compactor_damaged_total": &damaged})
	if err == nil && failures+damaged > 0 {
		err = fmt.Errorf("%.0f failures and %.0f damaged reads", failures, damaged)
	}
	if err != nil {
		return fmt.Errorf("the compactor: %w\n%s", err, compactor.Log())
	}
	return nil
}
