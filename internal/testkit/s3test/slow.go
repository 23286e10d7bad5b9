package s3test

import (
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/internal/pause"
)

// Kind is a kind of request.
type Kind string

// The kinds of request. A bulk delete is one request.
const (
	Put    Kind = "PUT"
	Get    Kind = "GET"
	List   Kind = "LIST"
	Delete Kind = "DELETE"
)

// State is how a [Slow] treats new requests.
type State int

// The states of a [Slow]. In an outage nothing reaches the server.
const (
	Up      State = iota
	Down          // Answers 503 at once.
	Stalled       // Answers nothing until the state changes, and then 503.
)

// Slow is a proxy on loopback that makes an S3 server about as slow as AWS S3, by a lognormal model
// fitted to published figures. It holds each response until the model's time has passed, so the
// server's own time counts towards it.
type Slow struct {
	upstream  string
	front     *httptest.Server
	transport *http.Transport

	mu      sync.Mutex
	random  *rand.Rand
	state   State
	quick   bool
	changed chan struct{} // Closed when the state is set.
	counts  map[Kind]int
	byKey   map[keyedRequest]int
}

// A keyedRequest is a kind of request for the objects in one folder.
type keyedRequest struct {
	kind   Kind
	folder string
}

// StartSlow runs a proxy to the plain-HTTP server at HOST:PORT until Close. The seed fixes the sequence
// of delays, which requests draw in the order of their arrival.
func StartSlow(upstream string, seed uint64) *Slow {
	s := &Slow{
		upstream:  upstream,
		transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
		random:    rand.New(rand.NewPCG(seed, 0)),
		changed:   make(chan struct{}),
		counts:    map[Kind]int{},
		byKey:     map[keyedRequest]int{},
	}
	s.front = httptest.NewServer(http.HandlerFunc(s.serve))
	return s
}

// Close stops the proxy and ends the requests in it.
func (s *Slow) Close() {
	s.Set(Down)
	s.front.CloseClientConnections()
	s.front.Close()
	s.transport.CloseIdleConnections()
}

// Addr returns the proxy's HOST:PORT.
func (s *Slow) Addr() string { return s.front.Listener.Addr().String() }

// URL turns the s3:// or minio:// URL of a bucket on the server into one that leads through the proxy.
func (s *Slow) URL(direct string) string {
	if !strings.Contains(direct, s.upstream) {
		panic("s3test: " + direct + " is not on " + s.upstream)
	}
	return strings.Replace(direct, s.upstream, s.Addr(), 1)
}

// Set starts or ends an outage.
func (s *Slow) Set(state State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.state, s.changed = state, make(chan struct{})
}

// DropDelays leaves only the time and the CPU that the server and the proxy take.
func (s *Slow) DropDelays() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quick = true
}

// Counts returns how many requests have arrived, those that met an outage included.
func (s *Slow) Counts() map[Kind]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.counts)
}

// CountsIn is Counts for the PUTs and GETs of objects below a folder, such as "segments/".
func (s *Slow) CountsIn(folder string) map[Kind]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[Kind]int{}
	for request, n := range s.byKey {
		if strings.Contains(request.folder+"/", "/"+folder) {
			counts[request.kind] += n
		}
	}
	return counts
}

func (s *Slow) serve(w http.ResponseWriter, r *http.Request) {
	kind, start := kindOf(r), time.Now()
	s.mu.Lock()
	s.counts[kind]++
	s.byKey[keyedRequest{kind, path.Dir(r.URL.Path)}]++
	state, quick, changed, luck := s.state, s.quick, s.changed, s.random.NormFloat64()
	s.mu.Unlock()

	if state != Up {
		_, _ = io.Copy(io.Discard, r.Body) // The HTTP server notices a client that leaves only once the body is read.
		if state == Stalled {
			select {
			case <-changed:
			case <-r.Context().Done():
			}
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, "<Error><Code>ServiceUnavailable</Code><Message>An outage.</Message></Error>")
		return
	}
	// This proxy keeps the Host header, which the signature covers.
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.upstream})
	proxy.Transport = s.transport
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(response *http.Response) error {
		if !quick {
			pause.For(r.Context(), delay(kind, r.ContentLength, response.ContentLength, luck)-time.Since(start))
		}
		return r.Context().Err()
	}
	proxy.ServeHTTP(w, r)
}

func kindOf(r *http.Request) Kind {
	switch query := r.URL.Query(); {
	case r.Method == http.MethodDelete || query.Has("delete"):
		return Delete
	case r.Method == http.MethodPut || r.Method == http.MethodPost:
		return Put
	case query.Has("list-type") || query.Has("prefix"):
		return List
	default:
		return Get
	}
}

// delay returns how long the model says that a request takes. luck is a standard normal variate. The model was fitted
// to PUTs and GETs, so a delete uses the figures of a PUT, and a listing those of a GET.
func delay(kind Kind, sent, received int64, luck float64) time.Duration {
	mib := func(bytes int64) float64 { return float64(max(bytes, 0)) / (1 << 20) }
	ms := 27*math.Exp(0.62*luck) + 12*mib(received)
	if kind == Put || kind == Delete {
		ms = (60 + 20*mib(sent)) * math.Exp(0.29*luck)
	}
	return time.Duration(ms * float64(time.Millisecond))
}
