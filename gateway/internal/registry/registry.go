// Package registry serves Confluent's REST API for schemas. Package schemas stores them, and package schema parses and compares them.
package registry

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/metadata/schemas"
)

// Prefix is the path under which the API is served.
const Prefix = "/registry"

// requestTimeout bounds a request, from its last header to the end of its answer.
const requestTimeout = 30 * time.Second

// Config has what a Registry needs. Only Superusers may be empty.
type Config struct {
	Store  *schemas.Store
	Policy func() *access.Policy
	// Identify returns the principal that a request proves. It is called only on a cluster that has logins or ACLs.
	Identify   func(*http.Request) (principal string, _ error)
	Superusers []string
	Denials    prometheus.Counter
	Metrics    prometheus.Registerer
	Logger     *slog.Logger
}

// A Registry is the API's http.Handler. Its other exported methods apply no ACLs.
type Registry struct {
	cfg Config
	mux *http.ServeMux
	// bodies bounds the memory of requests' bodies, and working how many schemas are parsed or compared at once.
	bodies, working *semaphore.Weighted

	requests              *prometheus.CounterVec
	seconds               *prometheus.HistogramVec
	logDenial, logFailure rate.Sometimes
}

// A handler returns what to answer with: a listing, a rawText, or any value for JSON.
type handler func(*call) (any, error)

var routes = map[string]handler{
	"GET ":          fixed(struct{}{}),
	"GET /contexts": fixed([]string{"."}),

	"GET /schemas":                   (*call).listSchemas,
	"GET /schemas/types":             fixed([]string{"JSON", "PROTOBUF", "AVRO"}),
	"GET /schemas/ids/{id}":          (*call).getSchema,
	"GET /schemas/ids/{id}/schema":   textOf((*call).getSchema),
	"GET /schemas/ids/{id}/subjects": (*call).listSubjectsOfID,
	"GET /schemas/ids/{id}/versions": (*call).listVersionsOfID,
	"POST /schemas/ids/{id}/check":   (*call).checkID,
	"GET /schemas/guids/{guid}":      (*call).getByGUID,
	"GET /schemas/guids/{guid}/ids":  (*call).listIDsOfGUID,

	"GET /subjects":                                           (*call).listSubjects,
	"POST /subjects/{subject}":                                (*call).lookUp,
	"DELETE /subjects/{subject}":                              (*call).deleteSubject,
	"GET /subjects/{subject}/metadata":                        (*call).getByMetadata,
	"GET /subjects/{subject}/versions":                        (*call).listVersions,
	"POST /subjects/{subject}/versions":                       (*call).register,
	"GET /subjects/{subject}/versions/{version}":              (*call).getVersion,
	"DELETE /subjects/{subject}/versions/{version}":           (*call).deleteVersion,
	"GET /subjects/{subject}/versions/{version}/schema":       textOf((*call).getVersion),
	"GET /subjects/{subject}/versions/{version}/referencedby": (*call).listReferrers,

	"POST /compatibility/subjects/{subject}/versions":           (*call).checkCompatibility,
	"POST /compatibility/subjects/{subject}/versions/{version}": (*call).checkCompatibility,

	"GET /config": (*call).getConfig, "GET /config/{subject}": (*call).getConfig,
	"PUT /config": (*call).putConfig, "PUT /config/{subject}": (*call).putConfig,
	"DELETE /config": (*call).deleteConfig, "DELETE /config/{subject}": (*call).deleteConfig,

	"GET /mode": (*call).getMode, "GET /mode/{subject}": (*call).getMode,
	"PUT /mode": (*call).putMode, "PUT /mode/{subject}": (*call).putMode,
	"DELETE /mode": (*call).deleteMode, "DELETE /mode/{subject}": (*call).deleteMode,
}

func fixed(answer any) handler { return func(*call) (any, error) { return answer, nil } }

// Newer serializers first ask for a topic's associations, and go on only after a 404.
func unknownRoute(*call) (any, error) {
	return nil, refuse(http.StatusNotFound, "the registry has no such route, or none for this method")
}

// New returns a Registry, and registers its metrics.
func New(cfg Config) *Registry {
	with := promauto.With(cfg.Metrics)
	g := &Registry{
		cfg: cfg, mux: http.NewServeMux(),
		bodies: semaphore.NewWeighted(bodyRoom), working: semaphore.NewWeighted(int64(min(max(1, runtime.GOMAXPROCS(0)/2), 4))),
		logDenial: rate.Sometimes{Interval: time.Second}, logFailure: rate.Sometimes{Interval: time.Second},
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_registry_requests_total", Help: "Requests to the schema registry, by their HTTP status.",
		}, []string{"route", "status"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "silt_registry_request_seconds", Help: "Time to answer a request to the schema registry.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 4, 8),
		}, []string{"route"}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "silt_registry_entries", Help: "The registry's ids, versions and settings together."},
		func() float64 { return float64(cfg.Store.Usage().Entries) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "silt_registry_bytes", Help: "The size of the registry's schemas."},
		func() float64 { return float64(cfg.Store.Usage().Bytes) })
	for route, serve := range routes {
		method, path, _ := strings.Cut(route, " ")
		g.mux.Handle(method+" "+Prefix+path, g.handle(method+" "+cmp.Or(path, "/"), serve))
	}
	g.mux.Handle("/", g.handle("unknown", unknownRoute))
	return g
}

func (g *Registry) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.mux.ServeHTTP(w, r) }

func (g *Registry) handle(route string, serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		// The extra second is for telling the client that its time is up. Only a test's recorder refuses a deadline.
		_ = http.NewResponseController(w).SetWriteDeadline(began.Add(requestTimeout + time.Second))
		c := &call{Registry: g, ctx: ctx, w: w, r: r, query: r.URL.Query()}
		status := c.answer(c.run(serve))
		g.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
		g.seconds.WithLabelValues(route).Observe(time.Since(began).Seconds())
	}
}
