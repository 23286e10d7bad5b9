// Package console is the web console. It changes nothing, runs no script, and loads nothing from elsewhere.
package console

import (
	"bytes"
	"context"
	"embed"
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

	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
)

const (
	// maxAtOnce is how many pages are built at a time. Further pages wait. It is small so that the gateway's memory and its
	// connections to Postgres are left for its Kafka clients.
	maxAtOnce   = 2
	pageTimeout = 10 * time.Second

	// contentPolicy is a second defence against markup in clients' strings, behind the templates' escaping.
	contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

//go:embed templates style.css icon.svg
var files embed.FS

// Config is what the pages read.
type Config struct {
	ClusterID, Bucket string
	Store             *metadata.Store
	Reader            *reader.Reader
	Routes            func() *routing.Routes
	StatusOf          func(context.Context, leases.Lease) (Status, error)
	Logger            *slog.Logger
}

type console struct {
	Config
	templates *template.Template
	turns     *semaphore.Weighted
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
	mux.Handle("/topics/{name}/records", c.serve("topics", c.records))
	mux.Handle("/groups", c.serve("groups", c.groups))
	mux.Handle("/transactions", c.serve("transactions", c.transactions))
	mux.Handle("/bucket", c.serve("bucket", c.bucket))
	mux.Handle("/style.css", http.FileServerFS(files))
	mux.Handle("/icon.svg", http.FileServerFS(files))
	mux.Handle("/", c.serve("", func(context.Context, request) (page, error) { return page{}, notFound("There is no such page.") }))
	return mux
}

// A page is a template and what it shows.
type page struct {
	template string
	Title    string
	Refresh  bool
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
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
		defer cancel()
		p, err := c.inTurn(ctx, request{r, r.URL.Query(), time.Now()}, build)
		status := http.StatusOK
		if err != nil {
			m, ok := errors.AsType[mistake](err)
			if !ok {
				c.warn(r, err)
				m = mistake{http.StatusServiceUnavailable, "Postgres or the bucket failed, or did not answer in time. The gateway's log says which."}
			}
			status, p = m.status, page{template: "mistake", Title: http.StatusText(m.status), Body: m.text}
		}
		html, err := c.render(section, p)
		if err != nil {
			panic(err) // A template is wrong.
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(status)
		// Without a deadline, a visitor who stops reading would keep the page in memory.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pageTimeout))
		_, _ = w.Write(html)
	}
}

func (c *console) inTurn(ctx context.Context, r request, build func(context.Context, request) (page, error)) (page, error) {
	if err := c.turns.Acquire(ctx, 1); err != nil {
		return page{}, err
	}
	defer c.turns.Release(1)
	return build(ctx, r)
}

func (c *console) render(section string, p page) ([]byte, error) {
	var html bytes.Buffer
	frame := struct {
		page
		Section, Cluster string
	}{p, section, c.ClusterID}
	err := errors.Join(
		c.templates.ExecuteTemplate(&html, "top", frame),
		c.templates.ExecuteTemplate(&html, p.template, p.Body),
		c.templates.ExecuteTemplate(&html, "bottom", frame))
	return html.Bytes(), err
}
