package meter

import (
	"time"

	"github.com/silt/silt/internal/price"
	"github.com/silt/silt/internal/traffic"
)

// Costs are what a gateway is charged for, and what is needed to share that among its topics.
type Costs struct {
	Rates price.Rates
	// Spooled reports whether a topic's writes are copied to other gateways.
	Spooled func(topic string) bool
}

// Report returns this gateway's answer to a valid query. It uses costs only if the query asks for what is billed.
func (m *Meter) Report(now time.Time, q traffic.Query, costs Costs) *traffic.Report {
	r := &traffic.Report{Gateways: 1}
	client := traffic.Names{Principal: shorten(q.Principal), ClientID: shorten(q.ClientID)}
	pair, anyClient, w := client, client == traffic.Names{}, m.windowAt(now)
	pair.Topic = q.Topic

	if anyClient {
		r.Topics = m.list(&m.topics, traffic.Names{Topic: q.Topic}, w)
	} else {
		r.Topics = m.sumPairs(pair, w, func(n traffic.Names) traffic.Names { return traffic.Names{Topic: n.Topic} })
	}
	if q.Topic == "" {
		r.Clients = m.list(&m.clients, client, w)
	} else {
		r.Clients = m.sumPairs(pair, w, func(n traffic.Names) traffic.Names {
			return traffic.Names{Principal: n.Principal, ClientID: n.ClientID}
		})
	}
	if q.Billed {
		all := r.Topics
		if pair != (traffic.Names{}) {
			all = m.list(&m.topics, traffic.Names{}, w)
		}
		costs.share(r.Topics.Rows, all)
	}
	r.Top(q)
	return r
}

func (m *Meter) windowAt(now time.Time) window {
	period := m.periodAt(now)
	start := m.began.Add(time.Duration(max(period-periods+1, 0)) * periodLength)
	return window{period: period, seconds: max(now.Sub(start).Seconds(), 1)}
}

func (m *Meter) list(t *table, wanted traffic.Names, w window) traffic.List {
	m.mu.Lock()
	defer m.mu.Unlock()
	return t.list(wanted, w)
}

// sumPairs adds up the wanted pairs under the names that rename gives them.
func (m *Meter) sumPairs(wanted traffic.Names, w window, rename func(traffic.Names) traffic.Names) (sums traffic.List) {
	rows := m.list(&m.pairs, wanted, w).Rows
	for _, row := range rows {
		row.Names = rename(row.Names)
	}
	sums.Merge(rows)
	return sums
}

// share gives each row its part of the costs of all topics. An object holds many topics, so no request belongs to one of them.
// PUTs are shared by the bytes produced, GETs by the bytes fetched, and traffic across zones by the bytes produced to spools.
func (c Costs) share(rows []*traffic.Row, all traffic.List) {
	spooledBytes := func(row *traffic.Row) float64 {
		if c.Spooled(row.Topic) {
			return row.Total.Produce.Bytes
		}
		return 0
	}
	whole, spooled := all.Sum().Total, all.Others.Total.Produce.Bytes
	for _, row := range all.Rows {
		spooled += spooledBytes(row)
	}
	for _, row := range rows {
		row.Billed = price.Rates{
			Puts:           c.Rates.Puts * row.Total.Produce.Bytes / max(whole.Produce.Bytes, 1),
			Gets:           c.Rates.Gets * row.Total.Out().Bytes / max(whole.Out().Bytes, 1),
			CrossZoneBytes: c.Rates.CrossZoneBytes * spooledBytes(row) / max(spooled, 1),
		}
	}
}
