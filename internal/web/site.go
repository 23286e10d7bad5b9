package web

import (
	"net"
	"net/netip"
	"net/url"
)

// SiteTag is the tagged field of a DescribeCluster request that asks a gateway for its Site, and of the response that gives it.
const SiteTag = 0x5118

// ClusterHeader is the header in which /healthz names a gateway's cluster. A command checks it before it trusts an address that
// it has worked out for itself.
const ClusterHeader = "Silt-Cluster"

// A Site says on which ports a gateway serves HTTP.
type Site struct {
	HTTPPort string `json:"http_port"`
	WebPort  string `json:"web_port,omitempty"`
	WebTLS   bool   `json:"web_tls,omitempty"`
}

// Site returns the ports that the server has bound.
func (s *Server) Site() Site {
	return Site{HTTPPort: (&url.URL{Host: s.Addr}).Port(), WebPort: (&url.URL{Host: s.WebAddr}).Port(), WebTLS: s.encrypts}
}

// Identify has /healthz name the cluster from now on.
func (s *Server) Identify(cluster string) { s.cluster.Store(&cluster) }

// URL returns where the gateway serves a caller who reaches it by this host, or nil if it does not serve such a caller.
func (s Site) URL(host string) *url.URL {
	switch {
	case s.WebPort != "" && s.WebTLS:
		return &url.URL{Scheme: "https", Host: net.JoinHostPort(host, s.WebPort)}
	case s.WebPort != "":
		return &url.URL{Scheme: "http", Host: net.JoinHostPort(host, s.WebPort)}
	case IsLocal(host):
		return &url.URL{Scheme: "http", Host: net.JoinHostPort(host, s.HTTPPort)}
	}
	return nil
}

// IsLocal reports whether a host name or an IP address can only stand for the caller's own machine.
func IsLocal(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}
