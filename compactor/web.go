package compactor

import (
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/web"
)

// startWeb leaves a certificate unread without Config.Web, since a compactor often shares its variables with a gateway.
func startWeb(cfg Config) (*web.Server, error) {
	config := web.Config{HTTP: cfg.HTTP, Web: cfg.Web, Hosts: cfg.WebHosts, Logger: cfg.Logger}
	if cfg.Web != "" && cfg.TLSCert+cfg.TLSKey != "" {
		certificates, err := auth.LoadCertificates(cfg.TLSCert, cfg.TLSKey, "", cfg.Logger)
		if err != nil {
			return nil, err
		}
		config.TLS = certificates.Config(false)
	}
	return web.Start(config)
}
