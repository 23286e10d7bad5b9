// Package postgres runs a private Postgres server from the programs installed on this machine.
//
// The server listens on loopback TCP only, behind a random password. It keeps its data between
// runs, and ends when the process that started it does, however that happens.
//
// This package serves localstack and Silt's tests, and its API may change.
package postgres

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const (
	host      = "127.0.0.1"
	superuser = "silt"

	// portAttempts is how many times a start is tried. Another process may take a free port after it is chosen and before Postgres
	// binds it.
	portAttempts = 3
)

// Config says where and how to run a server.
type Config struct {
	// Dir holds the data, the password and the log. It is created if it is missing.
	Dir string

	// Port is the TCP port on 127.0.0.1. Zero picks a free one.
	Port int

	// Settings are extra postgresql.conf settings for this run. They cannot change where the
	// server listens, nor turn off fsync or synchronous_commit, nor choose wal_sync_method on macOS.
	Settings map[string]string
}

// A Server is a running Postgres.
type Server struct {
	url        string
	postmaster *postmaster
	done       chan struct{}
	err        error // Set before done is closed.
}

// Start runs a server on cfg.Dir and returns once it accepts connections. ctx bounds only that wait.
//
// It needs Postgres 15 or later, and for existing data the major version that wrote it. It looks in
// the folder named by SILT_POSTGRES_BIN if that is set; otherwise on PATH and where Debian, Red Hat,
// Homebrew and conda install.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	c, err := openCluster(ctx, cfg.Dir)
	if err != nil {
		return nil, fmt.Errorf("start Postgres: %w", err)
	}
	s, err := serve(ctx, c, cfg)
	if err != nil {
		c.close()
		return nil, fmt.Errorf("start Postgres: %w", err)
	}
	go func() {
		s.err = s.postmaster.wait()
		c.close()
		close(s.done)
	}()
	return s, nil
}

// URL returns the superuser's connection URL, password included.
func (s *Server) URL() string { return s.url }

// PID returns the process id of the postmaster.
func (s *Server) PID() int { return s.postmaster.pid() }

// Done returns a channel that is closed when the server has ended. If it ended by itself, Stop returns the reason.
func (s *Server) Done() <-chan struct{} { return s.done }

// Stop disconnects all clients, shuts the server down and waits for it. It may be called again.
func (s *Server) Stop() error {
	s.postmaster.stop()
	<-s.done
	return s.err
}

func serve(ctx context.Context, c *cluster, cfg Config) (*Server, error) {
	bin, err := c.prepare(ctx)
	if err != nil {
		return nil, err
	}
	password, err := c.password()
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		port, err := freePort(cfg.Port)
		if err != nil {
			return nil, err
		}
		p, err := startPostmaster(ctx, c, bin, options(cfg.Settings, port, runtime.GOOS))
		switch {
		case err == nil:
			return &Server{url: connectionURL(password, port), postmaster: p, done: make(chan struct{})}, nil
		case attempt == portAttempts || !strings.Contains(err.Error(), "could not create any TCP/IP sockets"):
			return nil, err
		}
	}
}

// freePort checks that nothing listens on the port want, and returns it. If want is 0, it returns any free port.
func freePort(want int) (int, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(want)))
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// options returns the server's arguments. The fixed settings come after the caller's, because Postgres obeys the last.
func options(settings map[string]string, port int, system string) []string {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, "-c", name+"="+settings[name])
	}
	if system == "darwin" { // On macOS, every other method leaves a commit in the drive's cache.
		args = append(args, "-c", "wal_sync_method=fsync_writethrough")
	}
	return append(args,
		"-c", "listen_addresses="+host,
		"-c", "port="+strconv.Itoa(port),
		"-c", "unix_socket_directories=", // No Unix socket, since its path is limited to about 100 bytes.
		"-c", "fsync=on",
		"-c", "synchronous_commit=on",
	)
}

func connectionURL(password string, port int) string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(superuser, password),
		Host:     net.JoinHostPort(host, strconv.Itoa(port)),
		Path:     "/postgres",
		RawQuery: "sslmode=disable",
	}
	return u.String()
}
