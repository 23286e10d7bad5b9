package web

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const (
	local  = "127.0.0.1:50000"
	remote = "192.0.2.7:50000" // It is only written into requests, and never dialled.
)

var (
	private = []string{"/", "/topics/t/records", "/debug/pprof/", "/debug/pprof/heap", "/debug/pprof/trace?seconds=0.001"}
	public  = []string{"/healthz", "/readyz", "/metrics"}
)

func startServer(t *testing.T, guard Guard, hosts ...string) *Server {
	t.Helper()
	s, err := Start(Config{HTTP: "127.0.0.1:0", Hosts: hosts, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	s.Guard(guard)
	s.Show(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "records") }))
	s.Ready.Store(true)
	return s
}

func anyone(*http.Request) bool { return true }

// A visit is a caller's requests to one port, under one name.
type visit struct {
	on           port
	caller, host string
}

func (v visit) want(t *testing.T, s *Server, status int, paths []string) {
	t.Helper()
	for _, path := range paths {
		r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		r.RemoteAddr, r.Host = v.caller, v.host
		r.Header.Set("X-Forwarded-For", "127.0.0.1")
		s.routes(v.on).ServeHTTP(w, r)
		if w.Code != status {
			t.Errorf("%v, %s: got %d, want %d: %.100q", v, path, w.Code, status, w.Body)
		}
	}
}

func TestTheHTTPPortShowsPagesAndProfilesOnlyToLoopback(t *testing.T) {
	s := startServer(t, anyone)
	for caller, status := range map[string]int{
		local: 200, "[::1]:1": 200, "[::ffff:127.0.0.1]:1": 200, remote: 403, "127.0.0.6:1": 403,
		"[2001:db8::7]:1": 403, "[::ffff:192.0.2.7]:1": 403, "": 403,
	} {
		visit{httpPort, caller, "localhost"}.want(t, s, status, private)
		visit{httpPort, caller, "localhost"}.want(t, s, http.StatusOK, public)
		visit{webPort, caller, "localhost"}.want(t, s, http.StatusOK, append(private, public...))
	}
}

func TestNoPasswordIsAskedForOrTriedWhereNoPageWouldBeServed(t *testing.T) {
	var tried int
	s := startServer(t, func(*http.Request) bool {
		tried++
		return false
	})
	visit{httpPort, remote, "localhost"}.want(t, s, http.StatusForbidden, private)
	visit{webPort, remote, "site.example"}.want(t, s, http.StatusForbidden, private)
	if tried > 0 {
		t.Errorf("%d passwords were tried", tried)
	}
	visit{webPort, remote, "localhost"}.want(t, s, http.StatusUnauthorized, private)
	visit{httpPort, local, "localhost"}.want(t, s, http.StatusUnauthorized, private)
}

func TestEveryPortAnswersOnlyToNamesThatNoWebSiteControls(t *testing.T) {
	s := startServer(t, anyone, " Silt.Example.com ", "", "https://copied.example:8443/topics", "gateway-1:8080", "dotted.example.", "::1")
	for host, status := range map[string]int{
		"LocalHost:8080": 200, "a.localhost": 200, "[::1]:80": 200, "192.0.2.1:8080": 200,
		"silt.example.com": 200, "SILT.example.com.:443": 200, "copied.example": 200, "gateway-1:9": 200, "dotted.example": 200,
		"site.example": 403, "localhost.example:8080": 403, "127.0.0.1.example": 403, "a.silt.example.com": 403, "": 403,
	} {
		for _, v := range []visit{{httpPort, local, host}, {webPort, local, host}, {webPort, remote, host}} {
			v.want(t, s, status, private[:3])
			v.want(t, s, http.StatusOK, public)
		}
	}
}

func TestAHostThatCouldNeverMatchIsRefused(t *testing.T) {
	for _, host := range []string{"*", "*.example.com", "a.example b.example", "a.example;b.example", "bücher.example"} {
		if _, err := parseHosts([]string{host}); err == nil || !strings.Contains(err.Error(), "--web-host") {
			t.Errorf("%q: got %v", host, err)
		}
	}
}

func TestAWebPortThatIsOpenToTheNetworkGetsAWarning(t *testing.T) {
	for _, test := range []struct {
		address           string
		secured, encrypts bool
		want              string
	}{
		{"", false, false, ""},
		{"127.0.0.1:1", false, false, ""},
		{"[::]:1", false, true, "no authentication"},
		{"[::]:1", true, false, "no TLS"},
		{"[::]:1", true, true, ""},
	} {
		var log strings.Builder
		(&Server{WebAddr: test.address, encrypts: test.encrypts, log: slog.New(slog.NewTextHandler(&log, nil))}).WarnIfExposed(test.secured)
		if got := log.String(); !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
