package peer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/silt/silt/internal/progress"
	"github.com/silt/silt/internal/segment"
)

// A Server answers the calls of other gateways.
type Server struct {
	TLS    *tls.Config
	Logger *slog.Logger

	SpoolID segment.SpoolID // 0 if the gateway has no spool.
	Spool   Spool
	List    func(context.Context) (map[segment.ID]int64, error) // Lists the spool's copies.
	Fresh   func(context.Context, Fresh) (net.Buffers, error)
	Hint    func(appended uint64) (watched uint64)
	Status  func() any
	Traffic func(query []byte) (report any, _ error)
	// Lags returns the samples of the lag of some groups, to be sent as JSON.
	Lags    func(keys []string) any
	Serving func(context.Context) bool // Whether the gateway's database takes its transactions now.
	Share   func(ctx context.Context, call string, body []byte) ([]byte, error)
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context, l net.Listener) error {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/spools/{spool}/{segment}", s.handle(func(c *call) (net.Buffers, error) {
		return nil, s.Spool.Append(c.Context(), segment.Range{Segment: c.segment, Position: c.position, Length: c.ContentLength}, c.Body)
	}))
	mux.Handle("GET /v1/spools/{spool}/{segment}", s.handle(func(c *call) (net.Buffers, error) {
		data, err := s.Spool.Read(c.Context(), c.wanted())
		return net.Buffers{data}, err
	}))
	mux.Handle("POST /v1/spools/{spool}/{segment}/mend", s.handle(func(c *call) (net.Buffers, error) {
		return nil, s.Spool.Repair(c.Context(), c.segment)
	}))
	mux.Handle("POST /v1/spools/{spool}/probe", s.handle(func(c *call) (net.Buffers, error) {
		return nil, s.Spool.Probe(c.Context())
	}))
	mux.Handle("GET /v1/spools/{spool}", s.handle(s.list))
	mux.Handle("GET /v1/fresh/{segment}", s.handle(func(c *call) (net.Buffers, error) {
		return s.Fresh(c.Context(), Fresh{Range: c.wanted(), Through: c.through, Spooled: c.spooled})
	}))
	mux.Handle("POST /v1/hint", s.handle(func(c *call) (net.Buffers, error) {
		return net.Buffers{strconv.AppendUint(nil, s.Hint(c.shards), 16)}, nil
	}))
	mux.Handle("POST /v1/shares/{call}", s.handle(s.share))
	mux.Handle("GET /v1/status", s.handle(func(*call) (net.Buffers, error) {
		status, err := json.Marshal(s.Status())
		return net.Buffers{status}, err
	}))
	mux.Handle("POST /v1/traffic", s.handle(s.traffic))
	mux.Handle("GET /v1/lags", s.handle(func(c *call) (net.Buffers, error) {
		samples, err := json.Marshal(s.Lags(c.URL.Query()["group"]))
		return net.Buffers{samples}, err
	}))
	mux.Handle("GET /v1/serving", s.handle(func(c *call) (net.Buffers, error) {
		return net.Buffers{strconv.AppendBool(nil, s.Serving(c.Context()))}, nil
	}))
	server := &http.Server{
		Handler: mux, ReadTimeout: silenceTimeout, WriteTimeout: silenceTimeout, IdleTimeout: 2 * idleTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(s.Logger.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(tls.NewListener(l, s.TLS)); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve peers: %w", err)
	}
	return nil
}

func (s *Server) list(c *call) (net.Buffers, error) {
	sizes, err := s.List(c.Context())
	if err != nil {
		return nil, err
	}
	named := make(map[string]int64, len(sizes))
	for id, size := range sizes {
		named[id.String()] = size
	}
	answer, err := json.Marshal(named)
	return net.Buffers{answer}, err
}

func (s *Server) share(c *call) (net.Buffers, error) {
	body, err := io.ReadAll(c.Body)
	if err != nil {
		return nil, err
	}
	answer, err := s.Share(c.Context(), c.PathValue("call"), body)
	return net.Buffers{answer}, err
}

func (s *Server) traffic(c *call) (net.Buffers, error) {
	query, err := io.ReadAll(c.Body)
	if err != nil {
		return nil, err
	}
	report, err := s.Traffic(query)
	if err != nil {
		return nil, err
	}
	answer, err := json.Marshal(report)
	return net.Buffers{answer}, err
}

// A call is a request and its parameters. A parameter that the request leaves out is zero.
type call struct {
	*http.Request
	segment                   segment.ID
	position, length, through int64
	spooled                   bool
	shards                    uint64
}

func (c *call) wanted() segment.Range {
	return segment.Range{Segment: c.segment, Position: c.position, Length: c.length}
}

func (s *Server) parse(r *http.Request) (c *call, err error) {
	// Another gateway can take over an address, and its spool must not answer calls that are meant for the previous spool.
	if spool := r.PathValue("spool"); spool != "" && (s.SpoolID == 0 || spool != s.SpoolID.String()) {
		return nil, fmt.Errorf("spool %q is not here", spool)
	}
	query := r.URL.Query()
	number := func(name string, base int, limit uint64) uint64 {
		n, bad := strconv.ParseUint("0"+query.Get(name), base, 64)
		if bad != nil || n > limit {
			err = fmt.Errorf("%s is out of range", name)
		}
		return n
	}
	size := func(name string) int64 { return int64(number(name, 10, maxBytes)) }
	c = &call{
		Request: r, position: size("position"), length: size("length"), through: size("through"),
		spooled: query.Get("spooled") == "true", shards: number("shards", 16, 1<<64-1),
	}
	if name := r.PathValue("segment"); name != "" {
		var ok bool
		if c.segment, ok = segment.ParseID(name); !ok {
			return nil, fmt.Errorf("%q is not a segment", name)
		}
	}
	if r.ContentLength < 0 || r.ContentLength > maxBytes {
		return nil, errors.New("the body's length is missing or out of range")
	}
	return c, err
}

func (s *Server) handle(serve func(*call) (net.Buffers, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c, err := s.parse(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer := &reply{w: w, reported: time.Now()}
		ctx := progress.Observe(r.Context(), answer.reportProgress)
		c.Request = r.WithContext(ctx)
		c.Body = progress.Body(ctx, r.Body)
		answer.send(serve(c))
	}
}
