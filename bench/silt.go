package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/silttest"
	"github.com/silt/silt/localstack/postgres"
)

// A backend is what gateways share: a Postgres of their own, and a folder as the bucket.
type backend struct {
	cfg             silttest.Config // Of a gateway. Only its groups' initial delay is not the default.
	db              *postgres.Server
	bucketDir       string
	postgresVersion string
}

func startBackend(ctx context.Context, dir string) (*backend, error) {
	binary, err := silttest.Build(dir)
	if err != nil {
		return nil, err
	}
	b := &backend{bucketDir: filepath.Join(dir, "bucket")}
	if b.db, err = postgres.Start(ctx, postgres.Config{Dir: filepath.Join(dir, "postgres")}); err != nil {
		return nil, err
	}
	if b.postgresVersion, err = postgresVersion(ctx, b.db.URL()); err != nil {
		return nil, errors.Join(err, b.db.Stop())
	}
	b.cfg = silttest.Config{
		Binary: binary, Postgres: b.db.URL(), Bucket: bucket.Folder(b.bucketDir),
		Args: []string{"--group-initial-delay", initialDelay.String()},
	}
	return b, nil
}

// silt is one gateway on a folder, for the trials.
type silt struct {
	*backend
	gateway *silttest.Gateway
}

func newSilt(ctx context.Context, dir string) (*silt, error) {
	b, err := startBackend(ctx, dir)
	if err != nil {
		return nil, err
	}
	gateway, err := silttest.StartGateway(ctx, b.cfg)
	if err != nil {
		return nil, errors.Join(err, b.db.Stop())
	}
	return &silt{b, gateway}, nil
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

func (s *silt) addr() string { return s.gateway.Addr() }
func (s *silt) stop() error  { return errors.Join(s.gateway.Stop(), s.db.Stop()) }

func (b *backend) version() string {
	commit, err := exec.Command("git", "describe", "--always").Output()
	if err != nil {
		commit = []byte(unknown)
	}
	name := strings.TrimSpace(string(commit))
	// The docs do not count, since --write changes them.
	if exec.Command("git", "diff", "--quiet", "HEAD", "--", ":/", ":(top,exclude)docs").Run() != nil {
		name += "-dirty"
	}
	return fmt.Sprintf("Silt %s on Postgres %s", name, b.postgresVersion)
}
