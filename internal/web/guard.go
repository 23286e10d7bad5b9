package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A Guard reports whether a request has the login that the cluster asks for, if it asks for any.
type Guard func(*http.Request) bool

// Guard sets who may see the console's pages and the profiles. Until it is called, nobody may.
func (s *Server) Guard(guard Guard) { s.guard.Store(&guard) }

// A port is one of the two addresses that a process serves HTTP on, named by its flag.
type port string

const (
	httpPort port = "--http" // Operators open this port to probes and Prometheus. It has no TLS.
	webPort  port = "--web"
)

// reachable wraps a handler in the checks of where a request comes from, and under which name.
func (s *Server) reachable(on port, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case on == httpPort && !isLoopback(r.RemoteAddr):
			http.Error(w, "This port serves pages, profiles and APIs only to callers on loopback. Give Silt --web ADDRESS to serve them to others.",
				http.StatusForbidden)
		case !s.answersTo(r.Host):
			http.Error(w, "These pages answer only to localhost, an IP address, or a name that Silt was given with --web-host.", http.StatusForbidden)
		default:
			next(w, r)
		}
	}
}

// guarded wraps a page in the checks of who may see it. It checks the password last, so that no password is asked for
// or tried in a request that would be refused anyway.
func (s *Server) guarded(on port, page http.HandlerFunc) http.HandlerFunc {
	return s.reachable(on, func(w http.ResponseWriter, r *http.Request) {
		switch guard := s.guard.Load(); {
		case guard == nil:
			http.Error(w, "starting", http.StatusServiceUnavailable)
		case !(*guard)(r):
			w.Header().Set("WWW-Authenticate", `Basic realm="Silt", charset="UTF-8"`)
			http.Error(w, "Log in as a superuser, such as admin with the password from --admin-password.", http.StatusUnauthorized)
		default:
			page(w, r)
		}
	})
}

// isLoopback reports whether an address is 127.0.0.1 or ::1. The rest of 127.0.0.0/8 does not count,
// because a service mesh's sidecar may pass on other machines' calls from there.
func isLoopback(address string) bool {
	parsed, _ := netip.ParseAddrPort(address) // One that is invalid matches neither.
	caller := parsed.Addr().Unmap()
	return caller == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || caller == netip.IPv6Loopback()
}

// answersTo reports whether pages may be served under a request's host name. Unknown names are refused to stop DNS rebinding:
// a web site could point its own name at this process, and then read records through its visitor's browser.
func (s *Server) answersTo(host string) bool {
	name := bareName(host)
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || isIP(name) || slices.Contains(s.hosts, name)
}

// bareName returns a host in lower case, without its port or a final dot.
func bareName(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

func isIP(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

var hostName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// parseHosts returns the names given with --web-host. It also accepts a whole URL, as copied from a browser's address bar.
func parseHosts(given []string) (names []string, _ error) {
	for _, text := range given {
		host := strings.TrimSpace(text)
		if u, err := url.Parse(host); err == nil && u.Host != "" {
			host = u.Host
		}
		switch name := bareName(host); {
		case host == "", isIP(host), isIP(name):
		case hostName.MatchString(name):
			names = append(names, name)
		default:
			return nil, fmt.Errorf("--web-host takes whole names in ASCII, such as silt.example.com, and %q is not one", text)
		}
	}
	return names, nil
}

// WarnIfExposed logs a warning if --web listens beyond loopback without authentication or without TLS.
// secured says whether the cluster has logins or ACLs.
func (s *Server) WarnIfExposed(secured bool) {
	switch {
	case s.WebAddr == "" || isLoopback(s.WebAddr):
	case !secured:
		s.log.Warn("no authentication: anyone who can reach this address can see its pages and profiles", "web", s.WebAddr)
	case !s.encrypts:
		s.log.Warn("no TLS: superusers' passwords and what they see can be read on the network", "web", s.WebAddr)
	}
}
