package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"
)

const (
	connectTimeout = 5 * time.Second
	// A connection that has been idle for this long is closed, since another process may be short of one.
	maxIdleTime = 30 * time.Second
	// lifetimeJitter keeps connections that were opened together from all being replaced together.
	lifetimeJitter = 10 * time.Minute

	readOnlyTransaction = "25006" // The SQLSTATE of a write to a read-only node.
)

// These say which of a URL's hosts a connection may go to.
var (
	primaryOnly pgconn.ValidateConnectFunc = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	anyNode     pgconn.ValidateConnectFunc
)

// Config says how to reach Postgres. It needs either URL or URLFile.
type Config struct {
	URL     string
	URLFile string       // A file that holds the URL. It is read for each new connection.
	Logger  *slog.Logger // Nil means slog's default.
}

// Connect opens a pool of connections to the primary.
func Connect(ctx context.Context, cfg Config) (*Pool, error) {
	p, err := connect(ctx, cfg, primaryOnly)
	if err != nil {
		return nil, err
	}
	p.Commits, p.Control = p.share(forCommits), p.share(forControl)
	p.GroupWrites, p.Work = p.share(forGroups), p.share(forWork)
	return p, nil
}

// ConnectForOperator opens a small pool for an operator's command. It has only the Control and Work shares.
// It prefers the primary, because a standby may be behind and some commands write, but it accepts a standby.
func ConnectForOperator(ctx context.Context, cfg Config) (*Pool, error) {
	p, err := connect(ctx, cfg, primaryOnly)
	if errors.Is(err, pgconn.ErrReadOnlyConnection) {
		p, err = connect(ctx, cfg, anyNode)
	}
	if err != nil {
		return nil, err
	}
	p.Control = p.share(forControl) // These few are enough for an audit to recheck several segments at once.
	p.Work = p.Control
	p.gate.operator = true
	return p, nil
}

// connect opens a pool and its first connection. acceptNode decides which of the URL's hosts will do, unless the URL or the
// environment sets target_session_attrs.
func connect(ctx context.Context, cfg Config, acceptNode pgconn.ValidateConnectFunc) (*Pool, error) {
	p := &Pool{gate: &gate{}, connections: &connections{
		Log: cmp.Or(cfg.Logger, slog.Default()), complain: rate.Sometimes{Interval: time.Minute}, headStart: headStart,
	}}
	source, settings, err := newURLSource(cfg, p.Log)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	settings.MaxConns, settings.MaxConnIdleTime, settings.MaxConnLifetimeJitter = maxConnections, maxIdleTime, lifetimeJitter
	// pgxpool would ping while the Pool's lock is held, so the Pool does its own pinging in isAlive.
	settings.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	settings.BeforeConnect = func(ctx context.Context, c *pgx.ConnConfig) error {
		if ctx.Value(idleOnly{}) != nil {
			return errNoneIdle
		}
		url, latest := source.latest()
		*c = *latest
		c.ConnectTimeout = connectTimeout
		c.RuntimeParams["application_name"] = "silt"
		if c.ValidateConnect == nil && !sets(url, "target_session_attrs", "PGTARGETSESSIONATTRS") {
			c.ValidateConnect = acceptNode
		}
		p.leaveReadOnlyNodes(c)
		neverCancel(c)
		return nil
	}
	if p.conns, err = pgxpool.NewWithConfig(ctx, settings); err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	if err := p.conns.Ping(ctx); err != nil {
		p.Close()
		return nil, fmt.Errorf("postgres: %w", connectError{err})
	}
	return p, nil
}

// leaveReadOnlyNodes makes the pool close all of its connections when one of them is refused a write. A primary that is demoted may
// keep its connections open, and only a new connection searches for the node that has taken over.
func (p *Pool) leaveReadOnlyNodes(cfg *pgx.ConnConfig) {
	staysOpen := cfg.OnPgError
	cfg.OnPgError = func(c *pgconn.PgConn, err *pgconn.PgError) bool {
		if err.Code == readOnlyTransaction {
			p.conns.Reset()
			p.backOff(err)
		}
		return staysOpen(c, err)
	}
}

// neverCancel keeps pgx from sending a cancel request, which it does after any timeout or read error. pgx dials a second time to
// send one, and that dial is made to close the first connection instead. Cancelling a COMMIT that waits for the standby would show
// readers a write that a failover can still take back. Statements are bounded by statement_timeout instead.
func neverCancel(cfg *pgx.ConnConfig) {
	var established atomic.Pointer[net.Conn]
	dial := cfg.DialFunc
	cfg.AfterConnect = func(_ context.Context, c *pgconn.PgConn) error {
		established.Store(new(c.Conn()))
		return nil
	}
	cfg.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if c := established.Load(); c != nil {
			return nil, errors.Join(errors.ErrUnsupported, (*c).Close())
		}
		return dial(ctx, network, address)
	}
}

// A connectError joins pgx's message, which has a line for each host, into one line. It adds how to fix the problem where that is
// not obvious.
type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

func (e connectError) Error() string {
	text := strings.Join(strings.Fields(e.error.Error()), " ")
	switch {
	case strings.Contains(text, "server refused TLS connection"): // pgx has no error type for this.
		text += "; turn on TLS in Postgres, or add sslmode=disable to the URL if the network is private"
	case errors.Is(e.error, pgconn.ErrReadOnlyConnection):
		text += "; Silt writes, so the URL must list the primary"
	}
	return text
}
