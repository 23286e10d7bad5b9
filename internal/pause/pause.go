// Package pause sleeps in a way that a context can end.
package pause

import (
	"context"
	"time"
)

// For sleeps until d has passed or ctx ends, and reports whether all of d has passed.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
