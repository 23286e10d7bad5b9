package coordinator

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/silt/silt/gateway/internal/trend"
	"github.com/silt/silt/internal/pause"
)

const (
	// settleTime is how long after the cluster's last change the lag is still measured.
	settleTime = 20 * time.Second
	// restRatio is how many times as long as a measurement took it is until the next, so that measuring stays cheap at any size.
	restRatio = 50
)

// RecordLag samples the lag of the groups that are coordinated here, until ctx ends. While the cluster is idle it repeats the last
// samples, and asks Postgres nothing.
func (c *Coordinator) RecordLag(ctx context.Context, history *trend.History) error {
	var watch changeWatch
	for rest := trend.Interval; pause.For(ctx, rest); {
		now := time.Now()
		if mark, known := c.cfg.Store.Leases.ChangeMark(); watch.idle(now, mark, known) {
			history.Repeat(now)
		} else if samples, err := c.sampleLag(ctx); err == nil {
			history.Add(now, samples)
		} else {
			watch = changeWatch{} // The last samples are out of date, and must not be repeated.
		}
		rest = max(trend.Interval, min(restRatio*time.Since(now), time.Minute))
	}
	return nil
}

// A changeWatch tells from the cluster's change mark whether any lag can have changed.
type changeWatch struct {
	mark              int64
	changed, measured time.Time
}

// idle reports whether the last measurement still holds. If not, the caller must measure.
func (w *changeWatch) idle(now time.Time, mark int64, known bool) bool {
	if !known || mark != w.mark || w.changed.IsZero() {
		w.mark, w.changed = mark, now
	}
	if w.measured.Sub(w.changed) >= settleTime {
		return true
	}
	w.measured = now
	return false
}

func (c *Coordinator) sampleLag(ctx context.Context) (map[string]trend.Sample, error) {
	ctx, cancel := context.WithTimeout(ctx, trend.Interval)
	defer cancel()
	lags, ends, err := c.measureLag(ctx)
	samples := map[string]trend.Sample{}
	for r, lag := range lags {
		key := labelKey(r.group)
		samples[key] = trend.Sample{Lag: samples[key].Lag + lag, Done: samples[key].Done + ends[r.topic] - lag}
	}
	return samples, err
}

// TrendKey returns the key of a group's samples. It is short however long the id is.
func TrendKey(id string) string { return labelKey(label([]byte(id))) }

func labelKey(label string) string {
	sum := sha256.Sum256([]byte(label))
	return hex.EncodeToString(sum[:12])
}
