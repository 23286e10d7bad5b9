package postgres_test

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/localstack/postgres"
)

func TestDataSurvivesARestart(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), `it's a "folder" with $spaces`)
	if runtime.GOOS == "linux" { // macOS itself limits a path to 1,024 bytes.
		dir = filepath.Join(dir, strings.Repeat("a long way down/", 80))
	}
	first := start(t, postgres.Config{Dir: dir})
	query(t, first.URL(), "CREATE TABLE kept AS SELECT 'before' AS word")
	must(t, first.Stop())

	second := start(t, postgres.Config{Dir: dir})
	wantAnswer(t, second.URL(), "TABLE kept", "before")
}

func TestRunningServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o700))
	server := start(t, postgres.Config{Dir: dir, Settings: map[string]string{
		"work_mem": "7MB", "fsync": "off", "synchronous_commit": "off", "unix_socket_directories": "/tmp",
	}})

	t.Run("takes settings but stays durable and local", func(t *testing.T) {
		wantAnswer(t, server.URL(), "SHOW work_mem", "7MB")
		wantAnswer(t, server.URL(), "SHOW fsync", "on")
		wantAnswer(t, server.URL(), "SHOW synchronous_commit", "on")
		wantAnswer(t, server.URL(), "SHOW listen_addresses", "127.0.0.1")
		wantAnswer(t, server.URL(), "SHOW unix_socket_directories", "")
	})
	t.Run("refuses a wrong password", func(t *testing.T) {
		u, err := url.Parse(server.URL())
		must(t, err)
		u.User = url.UserPassword(u.User.Username(), "wrong")
		_, err = pgx.Connect(t.Context(), u.String())
		wantError(t, err, "password authentication failed")
	})
	t.Run("keeps its password and its folder private", func(t *testing.T) {
		wantMode(t, filepath.Join(dir, "cluster", "password"), 0o600)
		wantMode(t, dir, 0o700)
	})
	t.Run("refuses a second start and carries on", func(t *testing.T) {
		_, err := postgres.Start(t.Context(), postgres.Config{Dir: dir})
		wantError(t, err, dir+" is in use")
		wantAnswer(t, server.URL(), "SELECT 'alive'", "alive")
	})
}

func TestFailedStartNamesTheCauseAndFreesTheFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()

	_, err = postgres.Start(t.Context(), postgres.Config{Dir: dir, Port: listener.Addr().(*net.TCPAddr).Port})
	wantError(t, err, "address already in use")
	_, err = postgres.Start(t.Context(), postgres.Config{Dir: dir, Settings: map[string]string{"no_such": "1"}})
	wantError(t, err, `unrecognized configuration parameter "no_such"`)
	start(t, postgres.Config{Dir: dir})
}

func TestInterruptedInitdbIsRedone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failed := make(chan error, 1)
	go func() {
		_, err := postgres.Start(ctx, postgres.Config{Dir: dir})
		failed <- err
	}()
	eventually(t, "initdb is at work", func() bool {
		_, err := os.Stat(filepath.Join(dir, "cluster", "data.new", "global", "pg_control"))
		return err == nil
	})
	cancel()
	if err := <-failed; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancellation", err)
	}
	wantAnswer(t, start(t, postgres.Config{Dir: dir}).URL(), "SELECT 'whole'", "whole")
}

func TestCrashIsReportedAndRecoveredFrom(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server, err := postgres.Start(t.Context(), postgres.Config{Dir: dir})
	must(t, err)
	query(t, server.URL(), "CREATE TABLE kept AS SELECT 'before' AS word")

	must(t, syscall.Kill(server.PID(), syscall.SIGKILL))
	<-server.Done()
	wantError(t, server.Stop(), "killed")
	wantAnswer(t, start(t, postgres.Config{Dir: dir}).URL(), "TABLE kept", "before")
}

func start(t *testing.T, cfg postgres.Config) *postgres.Server {
	t.Helper()
	server, err := postgres.Start(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	return server
}

// query returns the single value that sql yields, if any.
func query(t *testing.T, url, sql string) (answer string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	if err := conn.QueryRow(t.Context(), sql).Scan(&answer); !errors.Is(err, pgx.ErrNoRows) {
		must(t, err)
	}
	return answer
}

func wantAnswer(t *testing.T, url, sql, want string) {
	t.Helper()
	if got := query(t, url, sql); got != want {
		t.Errorf("%s: got %q, want %q", sql, got, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}

func wantMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if got := info.Mode().Perm(); got != want {
		t.Errorf("%s has mode %v, want %v", path, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
