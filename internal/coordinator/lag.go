package coordinator

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

const (
	// maxLagSeries keeps those that lag most.
	maxLagSeries = 1000
	lagMemory    = 5 * time.Second
	lagPatience  = 2 * time.Second
)

var lagMetric = prometheus.NewDesc("silt_group_lag",
	"Offsets that a group has yet to commit, in the partitions of a topic for which it has committed any.", []string{"group", "topic"}, nil)

// Lag returns the collector of the lag of the groups that are coordinated here. It costs nothing until it is scraped.
func (c *Coordinator) Lag() prometheus.Collector { return &lagCollector{coordinator: c} }

type lagCollector struct {
	coordinator *Coordinator

	mu       sync.Mutex
	measured time.Time
	lags     map[reading]int64
}

// A reading is a group's of a topic.
type reading struct{ group, topic string }

func (l *lagCollector) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- lagMetric }

// Collect reports no lag while Postgres is away, so that the other metrics are still served.
func (l *lagCollector) Collect(metrics chan<- prometheus.Metric) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.measured) > lagMemory {
		ctx, cancel := context.WithTimeout(context.Background(), lagPatience)
		defer cancel()
		var err error
		if l.lags, err = l.coordinator.measureLag(ctx); err != nil {
			l.coordinator.warn(context.Background(), "cannot measure the lag of groups", err)
		}
		l.measured = time.Now()
	}
	worst := slices.SortedFunc(maps.Keys(l.lags), func(a, b reading) int {
		return cmp.Or(cmp.Compare(l.lags[b], l.lags[a]), cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
	})
	for _, r := range worst[:min(len(worst), maxLagSeries)] {
		metrics <- prometheus.MustNewConstMetric(lagMetric, prometheus.GaugeValue, float64(l.lags[r]), r.group, r.topic)
	}
}

// measureLag goes by folded heads, which are a few seconds old, since fresh ones would have every gateway follow every shard.
func (c *Coordinator) measureLag(ctx context.Context) (map[reading]int64, error) {
	var slots []ledger.Shard
	for _, claim := range c.held() {
		slots = append(slots, claim.Slot)
	}
	type position struct {
		partition ledger.PartitionID
		offset    ledger.Offset
	}
	positions, partitions := map[reading][]position{}, map[ledger.Partition]bool{}
	err := c.cfg.Store.EachOffset(ctx, slots, func(group []byte, p metadata.TopicPartition, offset ledger.Offset) {
		topic := c.cfg.Store.TopicByID(p.Topic)
		if topic != nil && int(p.Partition) < len(topic.Partitions) && offset >= 0 {
			r, partition := reading{label(group), topic.Name}, topic.Partitions[p.Partition]
			positions[r], partitions[partition] = append(positions[r], position{partition.ID, offset}), true
		}
	})
	if err != nil {
		return nil, err
	}
	logs, err := c.cfg.Store.FoldedLogs(ctx, maps.Keys(partitions))
	if err != nil {
		return nil, err
	}
	lags := make(map[reading]int64, len(positions))
	for r, all := range positions {
		for _, p := range all {
			lags[r] += int64(max(logs[p.partition].Head-p.offset, 0))
		}
	}
	return lags, nil
}

// label quotes an id that is not UTF-8, which a label must be.
func label(id []byte) string {
	if utf8.Valid(id) {
		return string(id)
	}
	return strconv.Quote(string(id))
}
