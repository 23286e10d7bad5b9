package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	pollInterval = 100 * time.Millisecond
	pollTimeout  = 2 * time.Minute
	// stallTimeout is how long a reader waits for a record before it takes the rest for lost.
	stallTimeout = time.Minute
)

// await polls until check succeeds.
func await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	for {
		failure := check()
		if failure == nil {
			return nil
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return fmt.Errorf("%w: %w", err, failure)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	pause.For(ctx, d)
	return ctx.Err()
}

// pollUntil polls until a query returns true. It gives up if the compactor, which may be nil, has ended or failed at anything.
func pollUntil(ctx context.Context, sql *pgx.Conn, compactor *silttest.Process, query string, args ...any) error {
	for polls := 0; ; polls++ {
		var done bool
		err := sql.QueryRow(ctx, query, args...).Scan(&done)
		if err == nil && compactor != nil && (done || polls%20 == 0) { // A scrape is charged to the compactor.
			err = checkCompactor(ctx, compactor)
		}
		if err != nil || done {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

func checkCompactor(ctx context.Context, compactor *silttest.Process) error {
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
