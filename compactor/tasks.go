package compactor

import (
	"context"
	"errors"
	"time"

	"github.com/silt/silt/metadata"
)

// A failure describes a task that has failed one or more times in a row.
type failure struct {
	at   time.Time // When the task last failed.
	wait int       // The intervals until a costly task is tried again.
}

// try runs a task and reports whether it succeeded. If a task fails several times in a row, only the first failure is logged.
func (c *compactor) try(ctx context.Context, task string, do func(context.Context) error) bool {
	switch err := do(ctx); {
	case err == nil:
		c.failing.Delete(task)
		return true
	case ctx.Err() != nil:
	case isOvertaken(err):
		c.log.Debug("dropped work that was overtaken", "task", task, "err", err)
	default:
		c.metrics.failures.WithLabelValues(task).Inc()
		last, told := c.failureOf(task)
		c.failing.Store(task, failure{at: time.Now(), wait: min(max(2*last.wait, 1), maxFailureWait)})
		if !told {
			c.log.Warn("cannot "+task, "err", err)
		}
	}
	return false
}

// tryCostly is try for a task that moves many bytes before it can fail. Each failure doubles the time until the next try.
func (c *compactor) tryCostly(ctx context.Context, task string, do func(context.Context) error) bool {
	if last, failed := c.failureOf(task); failed && time.Since(last.at) < c.cfg.wait(last.wait)-c.cfg.Interval/2 {
		return false
	}
	return c.try(ctx, task, do)
}

func (c *compactor) failureOf(task string) (last failure, failed bool) {
	stored, _ := c.failing.Load(task)
	last, failed = stored.(failure)
	return last, failed
}

func repeat(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		do()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// isOvertaken reports whether work was refused because another process changed what it rested on, or because it came too late.
// Either way it can never commit as it is, and is dropped.
func isOvertaken(err error) bool {
	return errors.Is(err, metadata.ErrConflict) || errors.Is(err, metadata.ErrTooLate)
}
