package gateway

import (
	"context"
	"net/http"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/silt/silt/gateway/internal/console"
	"github.com/silt/silt/gateway/internal/iceberg"
	"github.com/silt/silt/gateway/internal/registry"
	"github.com/silt/silt/gateway/internal/trend"
	"github.com/silt/silt/internal/price"
	"github.com/silt/silt/internal/web"
	"github.com/silt/silt/metadata/leases"
)

func (s *server) startWeb() (*web.Server, error) {
	cfg := web.Config{HTTP: s.cfg.HTTP, Web: s.cfg.Web, Hosts: s.cfg.WebHosts, APIs: []string{registry.Prefix, iceberg.Prefix}, Logger: s.log}
	if s.security.certificates != nil {
		cfg.TLS = s.security.certificates.ConfigWithOptionalClients()
	}
	return web.Start(cfg)
}

func (s *server) console() http.Handler {
	var listeners []console.Listener
	for _, l := range s.listeners {
		listeners = append(listeners, console.Listener{
			Address: l.Advertised, TLS: l.Protocol.TLS, SASL: l.Protocol.SASL, Certificate: s.identifies(l) && !l.Protocol.SASL,
		})
	}
	return console.New(console.Config{
		ClusterID: s.clusterID, Store: s.store, Reader: s.reader, Routes: s.members.Routes, Logger: s.log,
		Listeners: listeners, NoAutoCreateTopics: s.cfg.NoAutoCreateTopics, Superusers: s.cfg.Security.Superusers, LagsAt: s.lagsAt,
		Traffic: s.traffic, Location: s.location,
		StatusOf: func(ctx context.Context, g leases.Lease) (status console.Status, err error) {
			if s.members.IsOwn(g) {
				return s.status(), nil
			}
			err = s.peerAt(g).Status(ctx, &status)
			return status, err
		},
	})
}

// metricTotals reads the metrics once. The function that it returns sums a metric's series in which a label has one of the values,
// or all its series if the label is empty.
func (s *server) metricTotals() func(name, label string, values ...string) float64 {
	families, _ := s.web.Metrics.Gather() // After an error, Gather still returns all that it could.
	return func(name, label string, values ...string) (sum float64) {
		chosen := func(l *dto.LabelPair) bool { return l.GetName() == label && slices.Contains(values, l.GetValue()) }
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if family.GetName() == name && (label == "" || slices.ContainsFunc(m.GetLabel(), chosen)) {
					sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
				}
			}
		}
		return sum
	}
}

func (s *server) recordLag(ctx context.Context) error { return s.groups.RecordLag(ctx, &s.lags) }

func (s *server) lagsAt(ctx context.Context, g leases.Lease, keys []string) (samples map[string][]trend.Sample, err error) {
	if s.members.IsOwn(g) {
		return s.lags.Of(keys), nil
	}
	err = s.peerAt(g).Lags(ctx, keys, &samples)
	return samples, err
}

func (s *server) status() console.Status {
	total, uptime := s.metricTotals(), time.Since(s.began)
	return console.Status{
		Uptime: uptime, Load: s.history.load(), Connections: s.transport.Connections(), Traffic: s.history.lastTraffic(),
		SpoolBytes: int64(total("silt_spool_bytes", "")),
		Billed: price.Rates{
			Puts:           total("silt_bucket_requests_total", "op", "put", "list") / uptime.Seconds(),
			Gets:           total("silt_bucket_requests_total", "op", "get") / uptime.Seconds(),
			CrossZoneBytes: total("silt_peer_bytes_total", "zone", "other") / uptime.Seconds(),
		},
	}
}
