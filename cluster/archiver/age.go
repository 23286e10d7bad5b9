package archiver

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/silt/silt/internal/pause"
)

// age exports how old the archive is, whichever process writes it. The age is computed at each scrape, so it goes on rising
// while Postgres cannot be read.
type age struct {
	asOf  atomic.Pointer[time.Time] // The archive has whatever was committed before this.
	begun prometheus.Gauge
}

func newAge(r prometheus.Registerer) *age {
	a, with := new(age), promauto.With(r)
	a.asOf.Store(new(time.Now()))
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "silt_archive_age_seconds", Help: "The archive in the bucket has whatever Postgres committed longer ago than this.",
	}, func() float64 { return time.Since(*a.asOf.Load()).Seconds() })
	a.begun = with.NewGauge(prometheus.GaugeOpts{
		Name: "silt_archive_begun", Help: "0 while nothing is archived because processes of the previous release may be running.",
	})
	return a
}

// watchAge keeps the metrics current until ctx ends.
func (a *Archiver) watchAge(ctx context.Context) {
	for wait := time.Duration(0); pause.For(ctx, wait); wait = a.limits.interval / 2 {
		asked := time.Now()
		p, err := a.store.Progress(ctx)
		if err != nil {
			continue
		}
		a.age.asOf.Store(new(asked.Add(-p.Age)))
		if p.Begun {
			a.age.begun.Set(1)
		} else {
			a.age.begun.Set(0)
		}
	}
}
