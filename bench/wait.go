package main

import (
	"context"
	"fmt"
	"time"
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
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
