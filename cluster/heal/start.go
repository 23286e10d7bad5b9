package heal

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/incarnation"
)

// abandonedTime is how long a process that starts watches a recovery at which nobody works, before it gives up.
const abandonedTime = stragglerTime + silenceTime

// AwaitOpen returns once a process that has just started may use the database. It holds a roll call if one is needed, and waits for
// as long as other processes are recovering the database. If only an operator can help, the error says how.
func AwaitOpen(ctx context.Context, cfg Config) error {
	c := newClerk(cfg)
	defer c.explain(ctx, slog.LevelInfo, "")
	lastWork := time.Now()
	for {
		st, err := c.unchecked.Incarnation.Read(ctx)
		switch {
		case err != nil:
		case st.Serving():
			return c.checkLevel(ctx, st)
		case st.State == incarnation.Behind:
			return errStale
		case needsRollCall(st):
			err = c.unchecked.Incarnation.Close(ctx, st, false)
		case st.State == incarnation.Calling:
			c.explain(ctx, slog.LevelInfo, explanations[st.State])
			lastWork, err = time.Now(), c.advance(ctx, st)
		case st.Held:
			c.explain(ctx, slog.LevelInfo, explanations[st.State])
			lastWork = time.Now()
		case st.State == incarnation.Restoring, time.Since(lastWork) > abandonedTime:
			return errUnfinished
		default:
			c.explain(ctx, slog.LevelInfo, explanations[st.State])
		}
		if err != nil && !errors.Is(err, metadata.ErrConflict) {
			return err
		}
		if !pause.For(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

// checkLevel compares an open database with the archive. A backup from before the database had an incarnation is open and fits, since
// it gets its row when it is migrated. If the bucket is down, the archiver makes the same comparison once it is back.
func (c *clerk) checkLevel(ctx context.Context, st incarnation.Status) error {
	if c.compared == st.Roll && c.archive == level {
		return nil
	}
	if found, err := c.cfg.Compare(ctx, c.unchecked); err == nil && found == archiver.Behind {
		return errStale
	}
	return nil
}
