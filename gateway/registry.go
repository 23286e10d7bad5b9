package gateway

import "github.com/silt/silt/gateway/internal/registry"

func (s *server) newRegistry() *registry.Registry {
	return registry.New(registry.Config{
		Store: s.store.Schemas, Policy: s.store.Policy.Current, Superusers: s.cfg.Security.Superusers,
		Identify: s.security.logins.Requests(s.security.certificates).Identify,
		Denials:  s.metrics.denials, Metrics: s.web.Metrics, Logger: s.log,
	})
}
