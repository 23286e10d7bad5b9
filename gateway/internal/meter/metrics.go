package meter

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/traffic"
)

const (
	// These bound how many topics and clients the metrics name.
	maxNamedTopics, maxNamedClients = 200, 100
	// incumbency multiplies the weight of what is named already, so that series do not come and go among near equals.
	incumbency = 2
)

// Collector returns the metrics of the meter, which may have only one. At each scrape it asks which names they may have.
func (m *Meter) Collector(mayName func(traffic.Names) bool) prometheus.Collector {
	topics := newFamily("topic", "--public-lag", "topic")
	topics.table, topics.limit, topics.apis = &m.topics, maxNamedTopics, traffic.APIs[:traffic.Other]
	topics.labels = func(n traffic.Names) []string { return []string{n.Topic} }
	clients := newFamily("client", "--public-clients", "principal", "client_id")
	clients.table, clients.limit, clients.apis = &m.clients, maxNamedClients, traffic.APIs[:]
	clients.labels = func(n traffic.Names) []string { return []string{n.Principal, n.ClientID} }
	return &collector{meter: m, mayName: mayName, families: []*family{topics, clients}}
}

type collector struct {
	meter   *Meter
	mayName func(traffic.Names) bool

	mu       sync.Mutex
	families []*family
}

// A family is the series of topics, or those of clients. What happened between two scrapes is added either to a named series or
// to the unnamed one. So no counter falls or jumps when a name gains or loses its series, and their rises add up to the whole.
type family struct {
	bytes, records, requests, errors *prometheus.Desc

	table  *table
	limit  int
	apis   []traffic.API
	labels func(traffic.Names) []string

	named   map[traffic.Names]traffic.Usage
	unnamed traffic.Usage
}

func newFamily(subject, flag string, labels ...string) *family {
	describe := func(what, help string) *prometheus.Desc {
		help += " Only the busiest " + subject + "s are named, and with logins or ACLs none, unless " + flag + " is set."
		return prometheus.NewDesc("silt_"+subject+"_"+what+"_total", help, slices.Concat(labels, []string{"api"}), nil)
	}
	return &family{
		bytes:    describe("bytes", "Bytes of batches that were acknowledged or served."),
		records:  describe("records", "Records that were acknowledged or served."),
		requests: describe("requests", "Requests that were served."),
		errors:   describe("errors", "Requests that had an error."),
	}
}

func (c *collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, f := range c.families {
		for _, d := range []*prometheus.Desc{f.bytes, f.records, f.requests, f.errors} {
			descriptions <- d
		}
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.families {
		rises, forgotten := c.meter.takeRises(time.Now(), f.table)
		f.unnamed.Add(&forgotten)
		f.assign(rises, c.mayName)
		for _, api := range f.apis {
			f.send(metrics, traffic.Names{}, api, *f.unnamed.Of(api))
			for names, usage := range f.named {
				if counts := *usage.Of(api); counts.Requests > 0 {
					f.send(metrics, names, api, counts)
				}
			}
		}
	}
}

// A rise is what an entry has counted since the last scrape.
type rise struct {
	names  traffic.Names
	usage  traffic.Usage
	weight float64
}

func (m *Meter) takeRises(now time.Time, t *table) (rises []*rise, forgotten traffic.Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	period := m.periodAt(now)
	for names, e := range t.entries {
		e.advance(period)
		rises = append(rises, &rise{names: names, usage: e.unscraped, weight: e.weight})
		e.unscraped = traffic.Usage{}
	}
	forgotten, t.forgotten.unscraped = t.forgotten.unscraped, traffic.Usage{}
	return rises, forgotten
}

// assign names the heaviest of the rises that may be named, and adds each rise to its series.
func (f *family) assign(rises []*rise, mayName func(traffic.Names) bool) {
	for _, r := range rises {
		if _, named := f.named[r.names]; named {
			r.weight *= incumbency
		}
	}
	slices.SortFunc(rises, func(a, b *rise) int {
		if c := cmp.Compare(b.weight, a.weight); c != 0 {
			return c
		}
		return a.names.Compare(b.names)
	})
	named := make(map[traffic.Names]traffic.Usage, f.limit)
	for _, r := range rises {
		if len(named) < f.limit && mayName(r.names) {
			sum := f.named[r.names]
			sum.Add(&r.usage)
			named[r.names] = sum
		} else {
			f.unnamed.Add(&r.usage)
		}
	}
	f.named = named
}

func (f *family) send(metrics chan<- prometheus.Metric, names traffic.Names, api traffic.API, c traffic.Counts) {
	labels := append(f.labels(names), api.String())
	send := func(d *prometheus.Desc, value float64) {
		metrics <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, value, labels...)
	}
	send(f.requests, c.Requests)
	send(f.errors, c.Errors)
	if api != traffic.Other {
		send(f.bytes, c.Bytes)
		send(f.records, c.Records)
	}
}
