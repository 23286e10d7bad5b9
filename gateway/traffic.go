package gateway

import (
	"context"
	"encoding/json"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/silt/silt/gateway/internal/meter"
	"github.com/silt/silt/internal/traffic"
	"github.com/silt/silt/metadata/leases"
)

// trafficOf gets the report of one gateway, which may be this one.
func (s *server) trafficOf(ctx context.Context, g leases.Lease, q traffic.Query) (*traffic.Report, error) {
	if s.members.IsOwn(g) {
		return s.ownTraffic(q), nil
	}
	report := new(traffic.Report)
	return report, s.peerAt(g).Traffic(ctx, q, report)
}

// serveTraffic answers another gateway's query.
func (s *server) serveTraffic(query []byte) (any, error) {
	var q traffic.Query
	if err := json.Unmarshal(query, &q); err != nil {
		return nil, err
	}
	if err := q.Validate(); err != nil {
		return nil, err
	}
	return s.ownTraffic(q), nil
}

func (s *server) ownTraffic(q traffic.Query) *traffic.Report {
	costs := meter.Costs{Spooled: func(name string) bool {
		topic := s.store.Topics.ByName(name)
		return topic != nil && topic.Settings.Copies > 0
	}}
	if q.Billed {
		costs.Rates = s.status().Billed
	}
	return s.meter.Report(time.Now(), q, costs)
}

// trafficMetrics names a secured cluster's topics and clients only if it is told to, because anyone can read metrics.
func (s *server) trafficMetrics() prometheus.Collector {
	return s.meter.Collector(func(n traffic.Names) bool {
		open := !s.store.Policy.Current().Secured()
		if n.Topic == "" {
			return open || s.cfg.Security.PublicClients
		}
		return (open || s.cfg.Security.PublicLag) && s.store.Topics.ByName(n.Topic) != nil
	})
}
