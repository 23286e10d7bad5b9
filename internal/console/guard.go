package console

import (
	"net"
	"net/http"
	"net/url"
	"strings"
)

// A Guard says whether the cluster asks for a login, and whether a request has a superuser's.
type Guard func(*http.Request) (needsLogin, loggedIn bool)

// Guard says who may see the pages that show data or profiles. Until it is called, nobody may.
func (s *Server) Guard(guard Guard) { s.guard.Store(&guard) }

func (s *Server) guarded(page http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		guard := s.guard.Load()
		if guard == nil {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		switch needsLogin, loggedIn := (*guard)(r); {
		case needsLogin && !loggedIn:
			w.Header().Set("WWW-Authenticate", `Basic realm="Silt", charset="UTF-8"`)
			http.Error(w, "Log in as a superuser, such as admin with the password from --admin-password.", http.StatusUnauthorized)
		case !needsLogin && s.onLoopback && !namesThisMachine(r.Host):
			http.Error(w, "Without a login, these pages answer only to localhost or an IP address.", http.StatusForbidden)
		default:
			page(w, r)
		}
	}
}

// namesThisMachine is false for a name that a web site could point at loopback, to read records through its visitor's browser.
func namesThisMachine(host string) bool {
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || net.ParseIP(name) != nil
}
