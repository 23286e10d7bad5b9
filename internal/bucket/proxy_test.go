package bucket_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/testkit/s3test"
)

// proxy forwards requests to a store, unless an injected fault answers them.
type proxy struct {
	url, missingURL string
	server          *s3test.Server
	front           *httptest.Server
	forward         *httputil.ReverseProxy
	fault           atomic.Pointer[fault]
}

type fault struct {
	handler http.HandlerFunc
	limit   int64
	seen    atomic.Int64 // Requests since it was injected.
}

const always = 1 << 30

func startProxy(t *testing.T, server *s3test.Server) *proxy {
	t.Helper()
	p := &proxy{forward: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Addr()})}
	p.inject(0, nil)
	p.front = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := p.fault.Load(); f.seen.Add(1) <= f.limit {
			f.handler(w, r)
			return
		}
		p.forward.ServeHTTP(w, r)
	}))
	t.Cleanup(p.front.Close)
	p.server = server.Via(p.front.Listener.Addr().String())
	return p
}

// inject has handler answer the next n requests.
func (p *proxy) inject(n int64, handler http.HandlerFunc) {
	p.fault.Store(&fault{handler: handler, limit: n})
}

func (p *proxy) wantFaults(t *testing.T, want int64) {
	t.Helper()
	f := p.fault.Load()
	if got := min(f.seen.Load(), f.limit); got != want {
		t.Errorf("the fault met %d requests, want %d", got, want)
	}
}

func (p *proxy) needMinIO(t *testing.T) {
	t.Helper()
	if !p.server.IsMinIO() {
		t.Skip("only MinIO checks keys and checksums")
	}
}

// sendHalf sends the store's headers and half of its body.
func (p *proxy) sendHalf(w http.ResponseWriter, r *http.Request) {
	whole := httptest.NewRecorder()
	p.forward.ServeHTTP(whole, r)
	maps.Copy(w.Header(), whole.Header())
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2))
	_ = http.NewResponseController(w).Flush()
}

func answer(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Two\nlines.</Message></Error>", code)
	}
}
