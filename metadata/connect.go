package metadata

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	commitConnections  = 2 // One for each lane.
	groupConnections   = 1
	workConnections    = 9
	controlConnections = 4
	connectTimeout     = 5 * time.Second
)

func connect(ctx context.Context, url string, connections int32) (*pgxpool.Pool, error) {
	cfg, err := pgxpool.ParseConfig(strings.TrimSpace(url))
	// pgx cannot hide a password that it failed to find, or took in part for the host or the database.
	if err != nil || strings.Contains(cfg.ConnConfig.Host+cfg.ConnConfig.Database, "@") {
		return nil, errors.New("postgres: the URL is not valid; it should look like " +
			"postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=require, with special characters percent-encoded")
	}
	cfg.MaxConns = connections
	cfg.ConnConfig.ConnectTimeout = connectTimeout
	cfg.ConnConfig.RuntimeParams["application_name"] = "silt"
	cfg.PingTimeout = time.Second
	cfg.BeforeConnect = neverCancel
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("postgres: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	return pool, nil
}

// neverCancel makes a connection hang up where pgx would dial again to send a cancel request, which it does
// after any timeout or read error. Cancelling a COMMIT that waits for the standby would show readers
// what a failover can still take back. Statements are bounded by statement_timeout instead.
func neverCancel(_ context.Context, cfg *pgx.ConnConfig) error {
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
	return nil
}
