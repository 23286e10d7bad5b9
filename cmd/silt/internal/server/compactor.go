package server

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/compactor"
)

// compactorFlags are those that silt compactor and silt dev share.
type compactorFlags struct {
	CompactInterval time.Duration `default:"30s" help:"The compactor's pace: segments are merged, and expired records dropped, within 20 of these."`
	DeleteGrace     time.Duration `default:"10m" help:"How long an object stays in the bucket once nothing refers to it; at least 2s."`
	UndeleteWindow  time.Duration `default:"6h" help:"How long a deleted topic is kept, so that silt topics undelete can bring it back. 0 turns this off."`
}

// undeleteWindow returns the flag as compactor.Config takes it, where zero means the default.
func (f compactorFlags) undeleteWindow() time.Duration {
	return cmp.Or(f.UndeleteWindow, compactor.NoUndelete)
}

// CompactorCommand is silt compactor.
type CompactorCommand struct {
	cli.PostgresFlag
	cli.BucketFlag
	HTTP string `default:"127.0.0.1:8079" help:"Where /healthz, /readyz and /metrics are served, and to callers on loopback /debug/pprof/."`
	webFlags
	compactorFlags
	certificateFlags
	superusersFlag
	migrateFlag
}

// Run runs a compactor until ctx ends.
func (c *CompactorCommand) Run(ctx context.Context) error {
	return compactor.Run(ctx, compactor.Config{
		Postgres: c.Database().URL, PostgresFile: c.Database().URLFile, Bucket: c.Bucket,
		HTTP: c.HTTP, Interval: c.CompactInterval, DeleteGrace: c.DeleteGrace, UndeleteWindow: c.undeleteWindow(), NoMigrate: c.NoMigrate,
		Web: c.Web, WebHosts: c.WebHost, TLSCert: strings.TrimSpace(c.TLSCert), TLSKey: strings.TrimSpace(c.TLSKey), Superusers: c.Superusers,
	})
}
