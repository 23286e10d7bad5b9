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

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
)

const (
	// maxLagSeries bounds the series that are reported. Those with the most lag are kept.
	maxLagSeries = 1000
	lagMemory    = 5 * time.Second
	lagTimeout   = 2 * time.Second
)

var lagMetric = prometheus.NewDesc("silt_group_lag",
	"Offsets that a group has yet to commit or finish in a topic. With logins or ACLs, only the largest, unnamed, unless --public-lag is set.",
	[]string{"group", "topic"}, nil)

// Lag returns the collector of the lag of the groups that are coordinated here. It costs nothing until it is scraped.
// Anyone can read metrics, so on a cluster with logins or ACLs it names no group or topic unless public is set.
func (c *Coordinator) Lag(public bool) prometheus.Collector {
	return &lagCollector{coordinator: c, public: public}
}

type lagCollector struct {
	coordinator *Coordinator
	public      bool

	mu       sync.Mutex
	measured time.Time
	lags     map[groupTopic]int64
}

// A groupTopic names one series: a group, and a topic that it reads.
type groupTopic struct{ group, topic string }

func (l *lagCollector) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- lagMetric }

// Collect reports no lag while Postgres is away, so that the other metrics are still served.
func (l *lagCollector) Collect(metrics chan<- prometheus.Metric) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.measured) > lagMemory {
		ctx, cancel := context.WithTimeout(context.Background(), lagTimeout)
		defer cancel()
		var err error
		if l.lags, _, err = l.coordinator.measureLag(ctx); err != nil {
			l.coordinator.warn(context.Background(), "cannot measure the lag of groups", err)
		}
		l.measured = time.Now()
	}
	worst := slices.SortedFunc(maps.Keys(l.lags), func(a, b groupTopic) int {
		return cmp.Or(cmp.Compare(l.lags[b], l.lags[a]), cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
	})
	if len(worst) > 0 && !l.public && l.coordinator.cfg.Store.Policy.Current().Secured() {
		metrics <- prometheus.MustNewConstMetric(lagMetric, prometheus.GaugeValue, float64(l.lags[worst[0]]), "", "")
		return
	}
	for _, r := range worst[:min(len(worst), maxLagSeries)] {
		metrics <- prometheus.MustNewConstMetric(lagMetric, prometheus.GaugeValue, float64(l.lags[r]), r.group, r.topic)
	}
}

// A committedOffset is a group's offset in one partition.
type committedOffset struct {
	partition ledger.PartitionID
	offset    ledger.Offset
}

// measureLag returns the lags, and the sum of the heads of each topic that is in them.
func (c *Coordinator) measureLag(ctx context.Context) (lags map[groupTopic]int64, ends map[string]int64, _ error) {
	offsets, topics, err := c.committedOffsets(ctx)
	if err != nil {
		return nil, nil, err
	}
	progress := c.shareProgress(topics)
	var partitions []ledger.Partition
	for _, topic := range topics {
		partitions = append(partitions, topic.Partitions...)
	}
	logs, err := c.cfg.Store.Index.Ends(ctx, partitions)
	if err != nil {
		return nil, nil, err
	}
	// Start from the lag of a group with no offsets, which is the whole topic. Each committed offset then corrects the part that
	// its partition contributes.
	whole := make(map[string]ledger.Offset, len(topics))
	ends = make(map[string]int64, len(topics))
	for name, topic := range topics {
		for _, p := range topic.Partitions {
			whole[name] += ledger.Distance(logs[p.ID].Start, logs[p.ID].Head)
			ends[name] += int64(logs[p.ID].Head)
		}
	}
	lags = make(map[groupTopic]int64, len(offsets))
	for r, committed := range offsets {
		lag := whole[r.topic]
		for _, p := range committed {
			log := logs[p.partition]
			lag += ledger.Distance(p.offset, log.Head) - ledger.Distance(log.Start, log.Head)
		}
		lags[r] = int64(lag)
	}
	for r, states := range progress {
		for _, s := range states {
			if partitions := topics[r.topic].Partitions; int(s.index) < len(partitions) {
				lags[r] += int64(s.Lag(logs[partitions[s.index].ID]))
			}
		}
	}
	return lags, ends, nil
}

// committedOffsets returns each topic that a group of this gateway subscribes to or has offsets in, with those offsets.
func (c *Coordinator) committedOffsets(ctx context.Context) (map[groupTopic][]committedOffset, map[string]*journal.Topic, error) {
	offsets, topics := map[groupTopic][]committedOffset{}, map[string]*journal.Topic{}
	var slots []ledger.Shard
	for _, claim := range c.held() {
		slots = append(slots, claim.Slot)
		c.withClaim(claim, func(sl *slot) {
			for _, e := range sl.groups {
				if e.unreadable != nil || e.Share() != nil { // A share group commits no offsets.
					continue
				}
				for _, topic := range SubscribedTopics(c.cfg.Store, e.Group) {
					offsets[groupTopic{label([]byte(e.id)), topic.Name}], topics[topic.Name] = nil, topic
				}
			}
		})
	}
	err := c.cfg.Store.Groups.EachOffset(ctx, slots, func(id []byte, p groups.TopicPartition, offset ledger.Offset) {
		topic := c.cfg.Store.Topics.ByID(p.Topic)
		if topic == nil || int(p.Partition) >= len(topic.Partitions) {
			return
		}
		r := groupTopic{label(id), topic.Name}
		committed := offsets[r]
		if offset >= 0 {
			committed = append(committed, committedOffset{topic.Partitions[p.Partition].ID, offset})
		}
		offsets[r], topics[topic.Name] = committed, topic
	})
	return offsets, topics, err
}

// SubscribedTopics returns the topics that exist and that any of a group's members subscribes to.
func SubscribedTopics(store *metadata.Store, g *group.Group) (subscribed []*journal.Topic) {
	for _, name := range g.Subscriptions(topics{store}) {
		if topic := store.Topics.ByName(name); topic != nil {
			subscribed = append(subscribed, topic)
		}
	}
	return subscribed
}

// label returns a group id as a metric's label. A label must be UTF-8, so any other id is quoted.
func label(id []byte) string {
	if utf8.Valid(id) {
		return string(id)
	}
	return strconv.Quote(string(id))
}
