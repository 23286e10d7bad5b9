// Package console is the web console. It changes nothing, and loads nothing from elsewhere. Its pages work without their scripts.
package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/gateway/internal/meter"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/gateway/internal/trend"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
)

const (
	// maxAtOnce is how many pages are built at a time. Further pages wait. It is small so that the gateway's memory and its
	// connections to Postgres are left for its Kafka clients.
	maxAtOnce   = 2
	pageTimeout = 10 * time.Second

	// contentPolicy is a second defence against markup in clients' strings, behind the templates' escaping.
	contentPolicy = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; img-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Config is what the pages read.
type Config struct {
	ClusterID          string
	Location           bucket.Location
	Store              *metadata.Store
	Reader             *reader.Reader
	Routes             func() *routing.Routes
	StatusOf           func(context.Context, leases.Lease) (Status, error)
	LagsAt             func(_ context.Context, _ leases.Lease, keys []string) (map[string][]trend.Sample, error)
	Listeners          []Listener
	NoAutoCreateTopics bool
	Superusers         []string
	Traffic            *meter.Cluster
	Logger             *slog.Logger
}

type console struct {
	Config
	templates *template.Template
	turns     *semaphore.Weighted
	browser   *records.Browser
	complain  rate.Sometimes
}

func (c *console) warn(r *http.Request, err error) {
	if r.Context().Err() == nil {
		c.complain.Do(func() { c.Logger.Warn("cannot show a page", "path", r.URL.Path, "err", err) })
	}
}

// New returns the handler of every page.
func New(cfg Config) http.Handler {
	c := &console{
		Config: cfg, turns: semaphore.NewWeighted(maxAtOnce), complain: rate.Sometimes{Interval: pageTimeout},
		templates: template.Must(template.New("").Funcs(formats).ParseFS(files, "templates/*.html")),
	}
	mux := http.NewServeMux()
	mux.Handle("/{$}", c.serve("gateways", c.gateways))
	mux.Handle("/topics", c.serve("topics", c.topics))
	mux.Handle("/topics/{name}", c.serve("topics", c.topic))
	c.routeRecords(mux)
	mux.Handle("/schemas", c.serve("schemas", c.schemas))
	mux.Handle("/tables", c.serve("tables", c.icebergTables))
	mux.Handle("/tables/{name}", c.serve("tables", c.icebergTable))
	mux.Handle("/groups", c.serve("groups", c.groups))
	mux.Handle("/transactions", c.serve("transactions", c.transactions))
	mux.Handle("/traffic", c.serve("traffic", c.traffic))
	mux.Handle("/topics/{name}/traffic", c.serve("traffic", c.traffic))
	mux.Handle("/mirror", c.serve("mirror", c.mirror))
	mux.Handle("/bucket", c.serve("bucket", c.bucket))
	mux.Handle("/users", c.serve("users", c.users))
	mux.Handle("/acls", c.serve("acls", c.acls))
	mux.Handle("/quotas", c.serve("quotas", c.quotas))
	mux.Handle("/connect", c.serve("connect", c.connect))
	routeStatic(mux)
	mux.Handle("/", c.serve("", func(context.Context, request) (page, error) { return page{}, notFound("There is no such page.") }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// A page is a template and what it shows.
type page struct {
	template string
	status   int      // Zero means 200.
	assets   []string // The page's own scripts and style sheets, by their names in the folder static.
	Title    string
	Refresh  bool // The script fetches the page again and again, and changes in place what differs.
	Body     any
}

type request struct {
	*http.Request
	query   url.Values
	arrived time.Time
}

func (r request) field(name string) string { return strings.TrimSpace(r.query.Get(name)) }

// A mistake is an error in the request. Its text is shown to the visitor.
type mistake struct {
	status int
	text   string
}

func (m mistake) Error() string { return m.text }

func notFound(format string, args ...any) error {
	return mistake{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

func badField(format string, args ...any) error {
	return mistake{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func (c *console) serve(section string, build func(context.Context, request) (page, error)) http.HandlerFunc {
	return c.serveIn(c.turns, section, build)
}

func (c *console) serveIn(turns *semaphore.Weighted, section string, build func(context.Context, request) (page, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, plain *http.Request) {
		r := request{plain, plain.URL.Query(), time.Now()}
		ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
		defer cancel()
		p, err := c.inTurn(ctx, turns, r, build)
		if err != nil {
			p = c.explain(r, err)
		}
		html, err := c.render(r, section, p)
		if err != nil {
			panic(err) // A template is wrong.
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(cmp.Or(p.status, http.StatusOK))
		// Without a deadline, a visitor who stops reading would keep the page in memory.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pageTimeout))
		_, _ = w.Write(html)
	}
}

// explain returns what is shown in place of a page that failed.
func (c *console) explain(r request, err error) page {
	m, ok := errors.AsType[mistake](err)
	switch {
	case ok:
	case c.outage() != nil:
		m = mistake{http.StatusServiceUnavailable, "This page needs Postgres. The overview and the traffic can be seen without it."}
	default:
		c.warn(r.Request, err)
		m = mistake{http.StatusServiceUnavailable, "Postgres or the bucket failed, or did not answer in time. The gateway's log says which."}
	}
	return page{template: "mistake", status: m.status, Title: http.StatusText(m.status), Refresh: !ok, Body: m.text}
}

func (c *console) inTurn(
	ctx context.Context, turns *semaphore.Weighted, r request, build func(context.Context, request) (page, error),
) (page, error) {
	if err := turns.Acquire(ctx, 1); err != nil {
		return page{}, err
	}
	defer turns.Release(1)
	ctx, cancel := c.untilOutage(ctx)
	defer cancel()
	return build(ctx, r)
}
