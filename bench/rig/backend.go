package rig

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

// A backend is what the gateways of one cluster share: a Postgres that is started for them, and a folder as the bucket.
type backend struct {
	Config          silttest.Config // A gateway's. It has the defaults, except for the groups' initial delay.
	db              *postgres.Server
	postgresDir     string
	BucketDir       string
	postgresVersion string
}

func startBackend(ctx context.Context, dir string) (*backend, error) {
	binary, err := silttest.Build(dir)
	if err != nil {
		return nil, err
	}
	b := &backend{BucketDir: filepath.Join(dir, "bucket"), postgresDir: filepath.Join(dir, "postgres")}
	if b.db, err = postgres.Start(ctx, postgres.Config{Dir: b.postgresDir}); err != nil {
		return nil, err
	}
	if b.postgresVersion, err = postgresVersion(ctx, b.db.URL()); err != nil {
		return nil, errors.Join(err, b.db.Stop())
	}
	b.Config = silttest.Config{
		Binary: binary, Postgres: b.db.URL(), Bucket: bucket.Folder(b.BucketDir),
		Args: []string{"--group-initial-delay", InitialDelay.String()},
	}
	return b, nil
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

// Version names Silt's commit and Postgres's version.
func (b *backend) Version() string {
	commit, err := exec.Command("git", "describe", "--always").Output()
	if err != nil {
		commit = []byte(unknown)
	}
	name := strings.TrimSpace(string(commit))
	// Changes to the docs do not make the tree dirty, since --write itself changes them.
	if exec.Command("git", "diff", "--quiet", "HEAD", "--", ":/", ":(top,exclude)docs").Run() != nil {
		name += "-dirty"
	}
	return fmt.Sprintf("Silt %s on Postgres %s", name, b.postgresVersion)
}
