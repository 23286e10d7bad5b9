package console

import (
	"context"
	"time"

	"github.com/silt/silt/internal/pause"
)

// outagePatience is how often a page that is being built checks whether Postgres has gone.
const outagePatience = 250 * time.Millisecond

// An outage is a time in which this gateway cannot reach Postgres.
type outage struct {
	Since int64 // In milliseconds.
	For   time.Duration
}

// outage returns nil while Postgres answers.
func (c *console) outage() *outage {
	since, lost := c.Store.Views.LostSince()
	if !lost {
		return nil
	}
	return &outage{since.UnixMilli(), time.Since(since)}
}

// untilOutage returns a context that ends soon once Postgres is unreachable. Without it, pages that need Postgres would wait out their
// timeout, and meanwhile hold up those that do not.
func (c *console) untilOutage(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for pause.For(ctx, outagePatience) {
			if c.outage() != nil {
				cancel()
			}
		}
	}()
	return ctx, cancel
}
