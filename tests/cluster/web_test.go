package cluster

import (
	"io"
	"net/http"
	"net/url"
	"regexp"
	"testing"

	"github.com/silt/silt/internal/testkit/authtest"
)

var webAddress = regexp.MustCompile(`ready" .* web=(\S+)`)

func TestTheWebPortOfEachProcessHasTLSAndAnswersToItsNames(t *testing.T) {
	c, ca := newCluster(t), authtest.NewAuthority(t)
	own := ca.Issue(named("silt"))
	c.env = []string{"SILT_WEB=127.0.0.1:0", "SILT_WEB_HOST=silt.test, other.test", "SILT_TLS_CERT=" + own.File, "SILT_TLS_KEY=" + own.KeyFile}
	browser := http.Client{Timeout: waitTimeout, Transport: &http.Transport{TLSClientConfig: ca.Client(nil), DisableKeepAlives: true}}

	for path, process := range map[string]interface{ Log() string }{"/topics": c.startWithLogins(), "/debug/pprof/": c.startCompactor()} {
		var address []string
		eventually(t, "the address of --web", func() bool {
			address = webAddress.FindStringSubmatch(process.Log())
			return address != nil
		})
		status := func(scheme, host, password string) int {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, scheme+"://"+address[1]+path, nil)
			must(t, err)
			req.Host = host
			req.SetBasicAuth("admin", password)
			resp, err := browser.Do(req)
			must(t, err)
			defer resp.Body.Close()
			_, _ = io.Copy(io.Discard, resp.Body)
			return resp.StatusCode
		}
		want(t, path+" under a listed name", status("https", "other.test", adminPassword), http.StatusOK)
		want(t, path+" under another name", status("https", "site.test", adminPassword), http.StatusForbidden)
		want(t, path+" with a wrong password", status("https", "silt.test", "wrong"), http.StatusUnauthorized)
		want(t, path+" without TLS", status("http", "silt.test", adminPassword), http.StatusBadRequest)
	}
}

func TestAnAdminPasswordGuardsTheWebPortWithoutAListenerThatHasLogins(t *testing.T) {
	g := newCluster(t).start("--web=127.0.0.1:0", "--admin-password", adminPassword)
	g.wantStatus("/topics", http.StatusUnauthorized)
	status, _ := getAs(t, url.UserPassword("admin", adminPassword), g.HTTP(), "/topics")
	want(t, "the status for admin", status, http.StatusOK)
	g.connect().createTopic("orders", 1)
}

func TestWebFlagsThatCannotWorkStopStartUp(t *testing.T) {
	c := newCluster(t)
	taken := c.start().HTTP()
	c.wantRefusal(flags("--web", taken), "--web", taken, "in use")
	c.wantRefusal(flags("--web-host", "*"), "--web-host", "whole names")
	c.wantRefusal(flags("--web=127.0.0.1:0", "--tls-cert", authtest.NewAuthority(t).File), "--tls-cert and --tls-key")
}
