// Package pgtest gives each test its own database, in one real Postgres per test binary.
//
//	func TestMain(m *testing.M) { pgtest.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		url := pgtest.Database(t)
//	}
//
// A test that crashes, rewinds or replaces Postgres gets a whole server from [NewServer].
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/localstack/postgres"
)

const timeout = 2 * time.Minute // Generous, because every package's tests may be starting at once.

var (
	dir       string // Set by Main.
	server    *postgres.Server
	startOnce = sync.OnceValue(start) // Tests that need no database do not wait for one.
	databases atomic.Int64
)

// Main runs the tests, then removes the server. TestMain need only call it and return.
func Main(m *testing.M) {
	var err error
	if dir, err = os.MkdirTemp("", "silt-pgtest-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	m.Run()
	if server != nil {
		if err := server.Stop(); err != nil {
			log.Print(err)
		}
	}
}

func start() (err error) {
	if dir == "" {
		return errors.New("pgtest needs: func TestMain(m *testing.M) { pgtest.Main(m) }")
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	server, err = postgres.Start(ctx, postgres.Config{
		Dir:      dir,
		Settings: map[string]string{"max_connections": "300", "shared_buffers": "64MB"},
	})
	return err
}

// Database returns the URL of a new, empty database, which is dropped when the test ends.
func Database(tb testing.TB) string {
	tb.Helper()
	if err := startOnce(); err != nil {
		tb.Fatal(err)
	}
	name := fmt.Sprintf("test_%d", databases.Add(1))
	if err := execute("CREATE DATABASE " + name); err != nil {
		tb.Fatalf("create database %s: %v", name, err)
	}
	tb.Cleanup(func() {
		if err := execute("DROP DATABASE " + name + " WITH (FORCE)"); err != nil {
			tb.Errorf("drop database %s: %v", name, err)
		}
	})
	u := mustParse(server.URL())
	u.Path = "/" + name
	return u.String()
}

// PID returns the process id of the postmaster. Call Database first.
func PID() int { return server.PID() }

// Addr returns the HOST:PORT in a database's URL: the target for a proxy.
func Addr(databaseURL string) string { return mustParse(databaseURL).Host }

// Via returns the URL that reaches the same database through a proxy at addr.
func Via(databaseURL, addr string) string {
	u := mustParse(databaseURL)
	u.Host = addr
	return u.String()
}

func execute(sql string) error { return executeAt(server.URL(), sql) }

func executeAt(databaseURL string, statements ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, sql := range statements {
		if _, err := conn.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

func mustParse(databaseURL string) *url.URL {
	u, err := url.Parse(databaseURL)
	if err != nil {
		panic(err)
	}
	return u
}
