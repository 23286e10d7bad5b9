package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/silttest"
	"github.com/silt/silt/localstack/postgres"
)

// silt is one gateway on a folder, with a Postgres of its own. Only its groups' initial delay is not the default.
type silt struct {
	cfg             silttest.Config // Of the gateway.
	gateway         *silttest.Gateway
	db              *postgres.Server
	bucketDir       string
	postgresVersion string
}

func startSilt(ctx context.Context, dir string) (system, error) { return newSilt(ctx, dir) }

func newSilt(ctx context.Context, dir string) (*silt, error) {
	binary, err := silttest.Build(dir)
	if err != nil {
		return nil, err
	}
	s := &silt{bucketDir: filepath.Join(dir, "bucket")}
	if s.db, err = postgres.Start(ctx, postgres.Config{Dir: filepath.Join(dir, "postgres")}); err != nil {
		return nil, err
	}
	if s.postgresVersion, err = postgresVersion(ctx, s.db.URL()); err != nil {
		return nil, errors.Join(err, s.db.Stop())
	}
	s.cfg = silttest.Config{
		Binary: binary, Postgres: s.db.URL(), Bucket: bucket.Folder(s.bucketDir),
		Args: []string{"--group-initial-delay", initialDelay.String()},
	}
	if s.gateway, err = silttest.StartGateway(ctx, s.cfg); err != nil {
		return nil, errors.Join(err, s.db.Stop())
	}
	return s, nil
}

func postgresVersion(ctx context.Context, url string) (string, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	number, _, _ := strings.Cut(conn.PgConn().ParameterStatus("server_version"), " ")
	return number, nil
}

func (s *silt) name() string { return "Silt" }
func (s *silt) addr() string { return s.gateway.Addr() }
func (s *silt) stop() error  { return errors.Join(s.gateway.Stop(), s.db.Stop()) }

func (s *silt) version() string {
	commit, err := exec.Command("git", "describe", "--always", "--dirty").Output()
	if err != nil {
		commit = []byte(unknown)
	}
	return fmt.Sprintf("%s on Postgres %s", strings.TrimSpace(string(commit)), s.postgresVersion)
}

func (s *silt) components() []component {
	return []component{{"gateway", s.gateway.PID()}, {"Postgres", s.db.PID()}}
}

// reclaim removes all segments, as no compactor runs here. Their folders stay: the gateway has synced them once.
func (s *silt) reclaim(context.Context, string) error {
	return filepath.WalkDir(filepath.Join(s.bucketDir, "segments"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.Remove(path)
	})
}

func (s *silt) profile(ctx context.Context, length time.Duration, path string) error {
	url := fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", s.gateway.HTTP(), length.Seconds())
	profile, err := get(ctx, url)
	if err != nil {
		return err
	}
	return os.WriteFile(path, profile, 0o644)
}
