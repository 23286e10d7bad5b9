// Package iceberg serves the reading part of Iceberg's REST catalog API. It tells readers where a table's files are, and gives them no
// keys to the bucket.
package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata/catalog"
)

// Prefix is the path under which the API is served.
const Prefix = "/iceberg"

const (
	// requestTimeout bounds a request, from its last header to the end of its answer.
	requestTimeout = 30 * time.Second
	// maxQueries is how many requests may use Postgres at once, so that a flood leaves the connections to Kafka's clients.
	maxQueries = 2
	// metadataRoom bounds the bytes of the metadata files that are being served.
	metadataRoom = 32 << 20
)

// Config has what the API needs. Only Superusers may be empty.
type Config struct {
	Store      *catalog.Store
	Bucket     bucket.Bucket
	Location   bucket.Location
	Policy     func() *access.Policy
	Logins     *auth.Requests
	Superusers []string
	Denials    prometheus.Counter
	Metrics    prometheus.Registerer
	Logger     *slog.Logger
}

type api struct {
	Config
	queries, room *semaphore.Weighted
	requests      *prometheus.CounterVec
	logFailure    rate.Sometimes
}

// A call is one request.
type call struct {
	*api
	ctx context.Context
	w   http.ResponseWriter
	r   *http.Request
	// mayRead reports whether the caller may read a topic. It is set once the caller has logged in.
	mayRead func(topic string) bool
}

// A handler answers a call, or returns why it has not.
type handler func(*call) error

// routes are written as clients are told them, apart from the beginning of each path. A GET also answers HEAD.
var routes = map[string]handler{
	"GET /namespaces":                             (*call).listNamespaces,
	"GET /namespaces/{namespace}":                 (*call).getNamespace,
	"HEAD /namespaces/{namespace}":                (*call).hasNamespace,
	"GET /namespaces/{namespace}/tables":          (*call).listTables,
	"GET /namespaces/{namespace}/tables/{table}":  (*call).loadTable,
	"HEAD /namespaces/{namespace}/tables/{table}": (*call).hasTable,
	"GET /namespaces/{namespace}/views":           (*call).listViews,
}

// New returns the API's handler, and registers its metric.
func New(cfg Config) http.Handler {
	a := &api{
		Config: cfg, queries: semaphore.NewWeighted(maxQueries), room: semaphore.NewWeighted(metadataRoom),
		logFailure: rate.Sometimes{Interval: time.Second},
		requests: promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "silt_catalog_requests_total", Help: "Requests to the Iceberg catalog, by their HTTP status.",
		}, []string{"status"}),
	}
	mux := http.NewServeMux()
	for route, serve := range routes {
		mux.Handle(strings.Replace(route, " ", " "+Prefix+"/v1", 1), a.handle(loggedIn(serve)))
	}
	mux.Handle("GET "+Prefix+"/v1/config", a.handle(loggedIn((*call).getConfig)))
	mux.Handle("POST "+Prefix+"/v1/oauth/tokens", a.handle((*call).getToken))
	mux.Handle("/", a.handle((*call).unknownRoute))
	return mux
}

func (c *call) unknownRoute() error {
	if c.r.Method == http.MethodGet || c.r.Method == http.MethodHead {
		return refuse(http.StatusNotFound, "NotFoundException", "this is an Iceberg REST catalog, and it has no such route")
	}
	return refuse(http.StatusForbidden, "ForbiddenException", "this catalog is read-only; a table follows its topic, and `silt tables drop` drops one")
}

// A refusal is an error as the API writes it.
type refusal struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	Code    int    `json:"code"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, kind, format string, args ...any) *refusal {
	return &refusal{Message: fmt.Sprintf(format, args...), Type: kind, Code: status}
}

func (a *api) handle(serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		// The extra second is for telling the client that its time is up.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(requestTimeout + time.Second))
		c := &call{api: a, ctx: ctx, w: w, r: r}
		err := serve(c)
		if err == nil {
			return
		}
		refused, ok := errors.AsType[*refusal](err)
		if !ok {
			a.logFailure.Do(func() { a.Logger.Warn("the Iceberg catalog cannot answer", "path", r.URL.Path, "err", err) })
			refused = refuse(http.StatusServiceUnavailable, "ServiceUnavailableException", "Postgres or the bucket failed; the gateway's log says which")
		}
		_ = c.answer(refused.Code, object{"error": refused})
	}
}

type object = map[string]any

// answer writes a response, with no body if that is nil. It fails only if it has written nothing.
func (c *call) answer(status int, body object) (err error) {
	var text []byte
	if body != nil {
		if text, err = json.Marshal(body); err != nil {
			return err
		}
	}
	c.requests.WithLabelValues(strconv.Itoa(status)).Inc()
	c.w.Header().Set("Content-Type", "application/json")
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	c.w.Header().Set("Cache-Control", "no-store")
	c.w.WriteHeader(status)
	_, _ = c.w.Write(text) // A client that has gone needs no answer.
	return nil
}
