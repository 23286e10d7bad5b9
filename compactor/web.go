package compactor

import (
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/web"
)

// startWeb starts the HTTP server. It reads the TLS files only if Config.Web is set, because a compactor often shares
// its environment variables with a gateway, and may then be given files that it does not need.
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
