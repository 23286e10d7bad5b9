package pgtest

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/localstack/postgres"
)

// serverPassword is that of every Server, so that a URL stays valid when the server behind it is replaced.
const serverPassword = "pgtest"

// A Server is a Postgres that one test has to itself, and may crash, rewind or replace. Its URL stays the same throughout.
//
// It has one database, and no template from which to create another.
//
// The methods that replace the server crash it first. To make something else happen at the moment of the loss, call Crash, do that
// thing, and then replace the server.
type Server struct {
	tb       testing.TB
	dir      string
	folders  int // How many have been made in dir.
	settings map[string]string
	front    *netfault.Proxy
	primary  *node
}

// A node is one run of Postgres on a folder.
type node struct {
	*postgres.Server
	dir string
}

// NewServer starts an empty server, which is removed when the test ends. The settings, which may be nil, are for postgresql.conf.
func NewServer(tb testing.TB, settings map[string]string) *Server {
	tb.Helper()
	s := newServer(tb, settings)
	s.serve(s.startEmpty())
	return s
}

func newServer(tb testing.TB, settings map[string]string) *Server {
	s := &Server{tb: tb, dir: tb.TempDir(), front: netfault.New(tb, ""), settings: map[string]string{
		"max_connections": "200", "shared_buffers": "32MB", "wal_keep_size": "256MB",
	}}
	maps.Copy(s.settings, settings)
	return s
}

// URL returns the superuser's URL for the database.
func (s *Server) URL() string { return urlAt(s.front.Addr()) }

// DirectURL reaches the present run of the server without the proxy that URL leads through.
func (s *Server) DirectURL() string { return s.primary.url() }

// PID returns the process id of the postmaster.
func (s *Server) PID() int { return s.primary.PID() }

// Scan runs a query that returns one value.
func (s *Server) Scan(into any, query string, args ...any) error {
	return scan(s.primary.url(), into, query, args...)
}

// Crash ends the server without a shutdown, and closes all connections to it. It does nothing to a server that has crashed.
func (s *Server) Crash() { s.crash(syscall.SIGQUIT) }

// Kill is like Crash, but gives the postmaster no chance to end its backends. Only Restart frees the shared memory that this leaves.
func (s *Server) Kill() { s.crash(syscall.SIGKILL) }

func (s *Server) crash(signal syscall.Signal) {
	s.primary.kill(signal)
	s.front.Cut()
}

// Restart starts the server again on its own data, so no commit is lost.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Crash()
	_, port, _ := strings.Cut(Addr(s.primary.url()), ":")
	number, _ := strconv.Atoi(port) // Postgres was listening on it.
	s.serve(s.start(postgres.Config{Dir: s.primary.dir, Port: number}))
}

// Destroy replaces the server by a new and empty one, with another system id.
func (s *Server) Destroy() {
	s.tb.Helper()
	s.Crash()
	s.replace(s.startEmpty())
}

// A Backup is a physical copy of a server. It can be used any number of times.
type Backup struct{ dir string }

// Backup copies the running server. The copy has what was committed before the call, and nothing that is committed after it returns.
func (s *Server) Backup() Backup {
	s.tb.Helper()
	var programs string
	s.must(s.Scan(&programs, `SELECT setting FROM pg_config WHERE name = 'BINDIR'`))
	b := Backup{s.newDir()}
	out, err := exec.CommandContext(s.tb.Context(), filepath.Join(programs, "pg_basebackup"), "--checkpoint=fast", "--wal-method=fetch",
		"--no-sync", "--no-manifest", "--pgdata", b.dir, "--dbname", s.primary.url()).CombinedOutput()
	if err != nil {
		s.tb.Fatalf("pg_basebackup: %v\n%s", err, out)
	}
	return b
}

// Discard frees a backup's space before the test ends.
func (s *Server) Discard(b Backup) {
	s.tb.Helper()
	s.must(os.RemoveAll(b.dir))
}

// Rewind replaces the server by a backup, as a point-in-time recovery does. The system id stays, and the timeline is new.
func (s *Server) Rewind(to Backup) {
	s.tb.Helper()
	s.Crash()
	// Without hot_standby, the server is not ready until its recovery has ended.
	s.replace(s.start(postgres.Config{
		Dir: s.unpack(to, "recovery.signal"), Settings: map[string]string{"restore_command": "false", "hot_standby": "off"},
	}))
}

// RewindDisk replaces the server by a backup, as going back to a snapshot of its disk does. The system id and the timeline both stay,
// so nothing in Postgres tells this from a Restart.
func (s *Server) RewindDisk(to Backup) {
	s.tb.Helper()
	s.Crash()
	s.replace(s.start(postgres.Config{Dir: s.unpack(to)}))
}

// Clone starts a copy of the running server at another URL. The copy has the original's system id and timeline.
func (s *Server) Clone() *Server {
	s.tb.Helper()
	b := s.Backup()
	defer s.Discard(b)
	clone := newServer(s.tb, s.settings)
	clone.serve(clone.start(postgres.Config{Dir: clone.unpack(b)}))
	return clone
}

// Remove ends the server and frees its space before the test ends.
func (s *Server) Remove() {
	s.tb.Helper()
	s.Crash()
	s.must(os.RemoveAll(s.primary.dir))
}

func (s *Server) serve(n *node) {
	s.primary = n
	s.front.Retarget(Addr(n.url()))
	s.front.Heal()
}

func (s *Server) replace(by *node) {
	s.tb.Helper()
	lost := s.primary.dir
	s.serve(by)
	s.must(os.RemoveAll(lost))
}

func (s *Server) newDir() string {
	s.folders++
	return filepath.Join(s.dir, strconv.Itoa(s.folders))
}

// unpack lays a backup out as package postgres expects, adds the given empty files to its data, and returns the folder.
func (s *Server) unpack(b Backup, signals ...string) (dir string) {
	s.tb.Helper()
	dir = s.newDir()
	data := filepath.Join(dir, "cluster", "data")
	s.must(os.MkdirAll(data, 0o700))
	s.must(os.CopyFS(data, os.DirFS(b.dir)))
	s.must(os.WriteFile(filepath.Join(dir, "cluster", "password"), []byte(serverPassword), 0o600))
	for _, name := range signals {
		s.must(os.WriteFile(filepath.Join(data, name), nil, 0o600))
	}
	return dir
}

// start adds the server's settings to those in cfg.
func (s *Server) start(cfg postgres.Config) *node {
	s.tb.Helper()
	more := cfg.Settings
	cfg.Settings = maps.Clone(s.settings)
	maps.Copy(cfg.Settings, more)
	ctx, cancel := context.WithTimeout(s.tb.Context(), timeout)
	defer cancel()
	running, err := postgres.Start(ctx, cfg)
	s.must(err)
	n := &node{running, cfg.Dir}
	s.tb.Cleanup(func() { n.kill(syscall.SIGQUIT) })
	return n
}

func (s *Server) startEmpty() *node {
	s.tb.Helper()
	n := s.start(postgres.Config{Dir: s.newDir()})
	s.must(executeAt(n.URL(),
		"SET synchronous_commit = local", // The settings may name a synchronous standby, and there is none yet.
		fmt.Sprintf("ALTER ROLE CURRENT_USER PASSWORD '%s'", serverPassword),
		// The templates are two thirds of the files that each backup would copy, and that each start after a crash would sync.
		"UPDATE pg_database SET datistemplate = false", "DROP DATABASE template0", "DROP DATABASE template1"))
	return n
}

func (s *Server) must(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}

func (n *node) url() string { return urlAt(Addr(n.URL())) }

func (n *node) kill(signal syscall.Signal) {
	select {
	case <-n.Done():
	default:
		_ = syscall.Kill(n.PID(), signal) // It fails only if the process has just ended.
		<-n.Done()
	}
}

func urlAt(addr string) string {
	u := url.URL{Scheme: "postgres", User: url.UserPassword("silt", serverPassword), Host: addr, Path: "/postgres", RawQuery: "sslmode=disable"}
	return u.String()
}

func scan(databaseURL string, into any, query string, args ...any) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.QueryRow(ctx, query, args...).Scan(into)
}
