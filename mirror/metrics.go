package mirror

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/journal"
)

const scrapeTimeout = 5 * time.Second

type metrics struct {
	fetchedBytes, troubles prometheus.Counter
	partitions, refused    prometheus.Gauge
}

func newMetrics(r prometheus.Registerer) metrics {
	with := promauto.With(r)
	return metrics{
		fetchedBytes: with.NewCounter(prometheus.CounterOpts{Name: "silt_mirror_fetched_bytes_total", Help: "Bytes of batches fetched from the source."}),
		troubles:     with.NewCounter(prometheus.CounterOpts{Name: "silt_mirror_failures_total", Help: "Failed tries of any of the mirror's tasks. The log names them."}),
		partitions:   with.NewGauge(prometheus.GaugeOpts{Name: "silt_mirror_partitions", Help: "Partitions that this mirror copies."}),
		refused: with.NewGauge(prometheus.GaugeOpts{
			Name: "silt_mirror_refused_topics", Help: "Selected topics that cannot be mirrored, as when their names are taken. One mirror of those that share the work counts them.",
		}),
	}
}

var (
	lagDesc      = prometheus.NewDesc("silt_mirror_lag_offsets", "Offsets that the source has and Silt does not yet.", []string{"topic"}, nil)
	timeLeftDesc = prometheus.NewDesc("silt_mirror_time_left_seconds", "When the lag will be gone. It is absent while the lag is not shrinking.", []string{"topic"}, nil)
	stoppedDesc  = prometheus.NewDesc("silt_mirror_stopped_topics", "Selected topics that no longer follow the source. silt mirror status says why.", nil, nil)
)

// A lagCollector reads the lag of the selected topics from Postgres, so every mirror shows the same. Anyone can read metrics, so in a
// secured cluster it names no topic unless it may: it then gives the sum of the lags, and the longest time.
type lagCollector struct{ *mirror }

func (lagCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- lagDesc
	descs <- timeLeftDesc
	descs <- stoppedDesc
}

func (c lagCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	statuses, err := c.store.Mirrors.StatusOf(ctx, slices.Collect(maps.Values(c.followed()))...)
	if err != nil {
		return
	}
	named := c.cfg.PublicLag || !c.store.Policy.Current().Secured()
	lags, times, unknown := map[string]float64{}, map[string]float64{}, map[string]bool{}
	for _, t := range statuses {
		var label string
		if named {
			label = t.Name
		}
		left, known := t.TimeLeft()
		times[label], unknown[label] = max(times[label], left.Seconds()), unknown[label] || !known
		if !t.SeenAt().IsZero() {
			lags[label] += float64(t.Lag())
		}
	}
	for label, lag := range lags {
		out <- prometheus.MustNewConstMetric(lagDesc, prometheus.GaugeValue, lag, label)
		if !unknown[label] {
			out <- prometheus.MustNewConstMetric(timeLeftDesc, prometheus.GaugeValue, times[label], label)
		}
	}
	stopped := slices.DeleteFunc(c.store.Topics.InMirrorState(journal.Stopped), func(t *journal.Topic) bool { return !c.cfg.topics.Has(t.Name) })
	out <- prometheus.MustNewConstMetric(stoppedDesc, prometheus.GaugeValue, float64(len(stopped)))
}

// reportFirstCopy tells Config.FirstCopy the lag, until every partition has been level with the source once.
func (m *mirror) reportFirstCopy(ctx context.Context) {
	for level := false; !level && pause.For(ctx, observeInterval); {
		statuses, err := m.store.Mirrors.StatusOf(ctx, slices.Collect(maps.Values(m.followed()))...)
		if err != nil || len(statuses) == 0 {
			continue
		}
		var lag int64
		level = true
		for _, t := range statuses {
			lag += t.Lag()
			for _, p := range t.Progress {
				level = level && !p.CaughtUpAt.IsZero()
			}
		}
		if !level && lag > 0 && m.cfg.FirstCopy != nil {
			m.cfg.FirstCopy(lag)
		}
	}
	if m.cfg.FirstCopy != nil {
		m.cfg.FirstCopy(0)
	}
	if ctx.Err() == nil {
		m.log.Info("the first copy is complete; following the source")
	}
}
