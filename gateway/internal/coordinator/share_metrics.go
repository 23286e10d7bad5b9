package coordinator

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/silt/silt/gateway/internal/group/queue"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/journal"
)

type shareMetrics struct {
	delivered, accepted, released, rejected, expired, exhausted prometheus.Counter
	renewed, letters, letterFailures                            prometheus.Counter
}

func (c *Coordinator) newShareMetrics(with promauto.Factory) shareMetrics {
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "silt_dead_letters_waiting", Help: "Records of share groups whose dead letters are yet to be written.",
	}, c.waitingLetters)
	event := with.NewCounterVec(prometheus.CounterOpts{
		Name: "silt_share_records_total", Help: "Records of share groups, by what has happened to them.",
	}, []string{"event"}).WithLabelValues
	return shareMetrics{
		delivered: event("delivered"), accepted: event("accepted"), released: event("released"),
		rejected: event("rejected"), expired: event("expired"), exhausted: event("exhausted"), renewed: event("renewed"),
		letters: with.NewCounter(prometheus.CounterOpts{Name: "silt_dead_letters_total", Help: "Dead letters that were written."}),
		letterFailures: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_dead_letter_failures_total", Help: "Writes of dead letters that failed, and will be tried again.",
		}),
	}
}

func (m shareMetrics) count(t queue.Tally) {
	if t == (queue.Tally{}) {
		return
	}
	m.delivered.Add(float64(t.Delivered))
	m.accepted.Add(float64(t.Accepted))
	m.released.Add(float64(t.Released))
	m.rejected.Add(float64(t.Rejected))
	m.renewed.Add(float64(t.Renewed))
	m.expired.Add(float64(t.Expired))
	m.exhausted.Add(float64(t.Exhausted))
}

// eachHeldShareGroup calls fn on each share group that is coordinated here and has share partitions.
func (c *Coordinator) eachHeldShareGroup(fn func(*owned)) {
	for _, claim := range c.held() {
		c.withClaim(claim, func(sl *slot) { c.eachShareGroup(sl, time.Now(), fn) })
	}
}

func (c *Coordinator) waitingLetters() (n float64) {
	c.eachHeldShareGroup(func(o *owned) {
		for _, p := range o.busy {
			n += float64(sharestate.State{Runs: p.Letters()}.Letters())
		}
	})
	return n
}

// A shareProgress is a share group's state in one of a topic's partitions.
type shareProgress struct {
	sharestate.State
	index int32
}

// shareProgress returns the states of this gateway's share groups, and adds their topics to the given ones.
func (c *Coordinator) shareProgress(topics map[string]*journal.Topic) map[groupTopic][]shareProgress {
	progress := map[groupTopic][]shareProgress{}
	c.eachHeldShareGroup(func(o *owned) {
		for key, p := range o.partitions {
			if topic := c.cfg.Store.Topics.ByID(key.Topic); topic != nil && !p.unreadable {
				r := groupTopic{label([]byte(o.entry.id)), topic.Name}
				progress[r], topics[topic.Name] = append(progress[r], shareProgress{p.State(false), key.Partition}), topic
			}
		}
	})
	return progress
}
