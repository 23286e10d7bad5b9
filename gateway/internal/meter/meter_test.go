package meter

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/internal/price"
	"github.com/silt/silt/internal/traffic"
	"github.com/silt/silt/metadata/leases"
)

var everything = traffic.Query{Order: traffic.ByBytes, Rows: traffic.MaxRows}

func want[T any](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, wanted)
	}
}

func produce(client, topic string, bytes int64) Request {
	return Request{Principal: "User:ann", ClientID: client, API: traffic.Produce, Parts: []Part{{Topic: topic, Bytes: bytes, Records: 1}}}
}

func TestARequestCountsOnceInEachOfItsTopics(t *testing.T) {
	now := time.Now()
	m := New(now)
	m.Count(now, Request{Principal: "User:ann", API: traffic.Fetch, Parts: []Part{
		{Topic: "a", Bytes: 100, Records: 3}, {Topic: "b", Bytes: 7, Records: 1}, {Topic: "a", Failed: true}, {Failed: true}, {Topic: "a", Failed: true},
	}})
	r := m.Report(now, everything, Costs{})
	want(t, "topics", len(r.Topics.Rows), 2)
	want(t, "a", r.Topics.Rows[0].Total, traffic.Usage{Fetch: traffic.Counts{Bytes: 100, Records: 3, Requests: 1, Errors: 1}})
	want(t, "b", r.Topics.Rows[1].Total, traffic.Usage{Fetch: traffic.Counts{Bytes: 7, Records: 1, Requests: 1}})
	want(t, "the client", r.Clients.Rows[0].Total, traffic.Usage{Fetch: traffic.Counts{Bytes: 107, Records: 4, Requests: 1, Errors: 1}})
}

func TestRatesFollowTheLastSeconds(t *testing.T) {
	began := time.Now()
	m := New(began)
	rateAt := func(second int) float64 {
		return m.Report(began.Add(time.Duration(second)*time.Second), everything, Costs{}).Topics.Rows[0].Rate.Produce.Bytes
	}
	for second := range 60 {
		m.Count(began.Add(time.Duration(second)*time.Second), produce("c", "t", 1000))
		want(t, fmt.Sprint("the rate after second ", second), int(rateAt(second+1)+0.5), 1000)
	}
	want(t, "the rate after 10 idle seconds", int(rateAt(70)), 333)
	want(t, "the rate after 15 idle seconds", rateAt(75), 0)
	m.Count(began.Add(time.Hour), produce("c", "t", 1500))
	want(t, "the rate after a long pause", int(rateAt(3600)+0.5), 100)
}

func TestAFloodOfClientIDsGrowsNothingAndHidesNoHeavyClient(t *testing.T) {
	now := time.Now()
	m := New(now)
	// Clients that were busy a moment ago fill most of the table.
	const old, flood = maxClients * 3 / 4, 20 * maxClients
	for i := range old {
		m.Count(now, produce(fmt.Sprint("old-", i), "t", 10*requestWeight))
	}
	for i := range flood {
		m.Count(now, produce(strconv.Itoa(i), "t", 1))
		if i%500 == 0 {
			m.Count(now, produce("heavy", "t", 10*requestWeight))
		}
		if len(m.clients.entries) > maxClients || len(m.pairs.entries) > maxPairs {
			t.Fatalf("%d clients and %d pairs are kept", len(m.clients.entries), len(m.pairs.entries))
		}
	}
	for _, topic := range []string{"", "t"} {
		q := everything
		q.Topic = topic
		top := m.Report(now, q, Costs{}).Clients.Rows[0]
		want(t, "the heaviest client", top.ClientID, "heavy")
		want(t, "its requests", top.Total.Produce.Requests, flood/500)
	}
	want(t, "all requests", m.Report(now, everything, Costs{}).Clients.Sum().Total.Produce.Requests, old+flood+flood/500)
}

func TestAHeavyNewcomerDisplacesClientsThatWereHeavyOnce(t *testing.T) {
	now := time.Now()
	m := New(now)
	// These fill the heavier half, and each outweighs what the newcomer does between two prunings.
	for i := range maxClients/2 - 1 {
		m.Count(now, produce(fmt.Sprint("old-", i), "t", 20*requestWeight))
	}
	for i := range 80 * 500 {
		m.Count(now, produce(strconv.Itoa(i), "t", 0))
		if i%500 == 0 {
			m.Count(now, produce("newcomer", "t", 0))
		}
	}
	q := everything
	q.ClientID = "newcomer"
	if kept := m.Report(now, q, Costs{}).Clients.Sum().Total.Produce.Requests; kept < 40 {
		t.Fatalf("only %v of the newcomer's 80 requests are its own", kept)
	}
}

func TestCostsAreSharedByBytes(t *testing.T) {
	now := time.Now()
	m := New(now)
	m.Count(now, produce("c", "spooled", 300))
	m.Count(now, produce("c", "object", 100))
	m.Count(now, Request{API: traffic.ShareFetch, Parts: []Part{{Topic: "object", Bytes: 50}}})
	costs := Costs{Rates: price.Rates{Puts: 4, Gets: 2, CrossZoneBytes: 10}, Spooled: func(topic string) bool { return topic == "spooled" }}
	for topic, share := range map[string]price.Rates{"spooled": {Puts: 3, CrossZoneBytes: 10}, "object": {Puts: 1, Gets: 2}, "": costs.Rates} {
		q := everything
		q.Topic, q.Billed = topic, true
		want(t, "the share of "+topic, m.Report(now, q, costs).Topics.Sum().Billed, share)
	}
}

// scrape returns the bytes that each client id has produced, according to the metrics.
func scrape(t *testing.T, r *prometheus.Registry) map[string]float64 {
	t.Helper()
	families, err := r.Gather()
	want(t, "the error", err, nil)
	bytes := map[string]float64{}
	for _, f := range families {
		for _, m := range f.GetMetric() {
			if labels := m.GetLabel(); f.GetName() == "silt_client_bytes_total" && labels[0].GetValue() == "Produce" {
				bytes[labels[1].GetValue()] = m.GetCounter().GetValue()
			}
		}
	}
	return bytes
}

func TestSeriesAreBoundedAndTheirRisesAddUp(t *testing.T) {
	m, registry, mayName := New(time.Now()), prometheus.NewRegistry(), true
	registry.MustRegister(m.Collector(func(traffic.Names) bool { return mayName }))
	last := map[string]float64{}
	for round := range 4 {
		var sent, risen float64
		mayName = round != 2
		for i := range maxClients + 1000 {
			bytes := int64(i+1) << (4 * round) // Each round's clients outweigh those of the last.
			m.Count(time.Now(), produce(fmt.Sprint(round, "-", i), "t", bytes))
			sent += float64(bytes)
		}
		now := scrape(t, registry)
		want(t, "series", len(now), map[bool]int{true: maxNamedClients + 1, false: 1}[mayName])
		for id, bytes := range now {
			want(t, id+" has fallen", bytes < last[id], false)
			risen += bytes - last[id]
		}
		want(t, "the rises", risen, sent)
		last = now
	}
}

func TestAnyNameMakesALabel(t *testing.T) {
	m, registry := New(time.Now()), prometheus.NewRegistry()
	registry.MustRegister(m.Collector(func(traffic.Names) bool { return true }))
	long := "x" + strings.Repeat("é", 16_000)
	for _, id := range []string{"\xff", "\xfe", long, long + "y"} {
		m.Count(time.Now(), produce(id, "t", 1))
	}
	want(t, "the series", scrape(t, registry), map[string]float64{"": 0, "\ufffd": 2, long[:maxName-1] + "…": 2})
}

func TestGatewaysThatCannotReportAreNamed(t *testing.T) {
	m := New(time.Now())
	m.Count(time.Now(), produce("c", "shown", 10))
	m.Count(time.Now(), produce("c", "hidden", 500))
	gateways := func() []leases.Lease { return []leases.Lease{{NodeID: 1}, {NodeID: 2}, {NodeID: 3}, {NodeID: 4}} }
	cluster := NewCluster(gateways, func(ctx context.Context, g leases.Lease, q traffic.Query) (*traffic.Report, error) {
		switch g.NodeID {
		case 2:
			return nil, peer.ErrRefused
		case 3:
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return m.Report(time.Now(), q, Costs{}), nil
	})
	r, err := cluster.Report(t.Context(), traffic.Query{Order: traffic.ByBytes, Rows: 1}, func(topic string) bool { return topic == "shown" })
	want(t, "the error", err, nil)
	want(t, "the missing", r.Missing, []traffic.Missing{{Gateway: 2, Reason: "runs an older release"}, {Gateway: 3, Reason: "did not answer"}})
	want(t, "the bytes shown and hidden", []float64{r.Topics.Rows[0].Total.Produce.Bytes, r.Topics.Others.Total.Produce.Bytes}, []float64{20, 1000})
}

// BenchmarkCount measures what a produce to one topic pays for being counted.
func BenchmarkCount(b *testing.B) {
	for name, clients := range map[string]int{"steady": 100, "flood": 1 << 20} {
		b.Run(name, func(b *testing.B) {
			m, requests := New(time.Now()), make([]Request, clients)
			for i := range requests {
				requests[i] = produce(fmt.Sprint("client-", i), fmt.Sprint("topic-", i%100), 16<<10)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				m.Count(time.Now(), requests[i%clients])
			}
		})
	}
}

// BenchmarkReport measures a report of full tables with the longest names, and the memory of those tables.
func BenchmarkReport(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	before, m := heap(), New(time.Now())
	for i := range maxTopics {
		id := fmt.Sprintf("%0*d", maxName, i%maxClients)
		r := produce(id, fmt.Sprint("topic-", i), int64(i))
		r.Principal = id
		if i < maxPairs {
			m.Count(time.Now(), r)
		} else {
			m.topics.add(traffic.Names{Topic: r.Parts[0].Topic}, stamp{request: uint64(i)}, r.Parts[0])
		}
	}
	held := heap() - before
	for b.Loop() {
		m.Report(time.Now(), everything, Costs{})
	}
	b.ReportMetric(held, "MiB")
}
