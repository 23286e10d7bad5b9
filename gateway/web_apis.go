package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/silt/silt/gateway/internal/iceberg"
	"github.com/silt/silt/gateway/internal/registry"
	"github.com/silt/silt/internal/topicconfig"
)

// serveWebAPIs starts to serve the schema registry and the Iceberg catalog.
func (s *server) serveWebAPIs() {
	logins := s.security.logins.Requests(s.security.certificates)
	s.registry = registry.New(registry.Config{
		Store: s.store.Schemas, Policy: s.store.Policy.Current, Superusers: s.cfg.Security.Superusers, Identify: logins.Identify,
		Denials: s.metrics.denials, Metrics: s.web.Metrics, Logger: s.log,
	})
	s.web.Serve(registry.Prefix, s.registry)
	s.web.Serve(iceberg.Prefix, iceberg.New(iceberg.Config{
		Store: s.store.Catalog, Bucket: s.bucket, Location: s.location,
		Policy: s.store.Policy.Current, Superusers: s.cfg.Security.Superusers, Logins: logins,
		Denials: s.metrics.denials, Metrics: s.web.Metrics, Logger: s.log,
	}))
	// Gateways report this, so that an alert can tell when such topics have no silt-tables.
	promauto.With(s.web.OnScrape).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "silt_catalog_topics", Help: "Topics whose iceberg.mode is raw or schema.",
	}, func() (topics float64) {
		for _, t := range s.store.Topics.All() {
			if t.Settings.TableMode != topicconfig.NoTable {
				topics++
			}
		}
		return topics
	})
}
