package gateway

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/silt/silt/internal/health"
)

// healthTimeout is how long a report waits for Postgres.
const healthTimeout = 3 * time.Second

func (s *server) health(ctx context.Context) health.Report {
	total := s.metricTotals()
	return health.Report{
		Version: version(), UptimeSeconds: int64(time.Since(s.began).Seconds()), Load: s.history.load(),
		Connections: s.transport.Connections(), Draining: s.draining(),
		SpoolBytes: int64(total("silt_spool_bytes", "")), SpoolMaxBytes: int64(total("silt_spool_max_bytes", "")),
		UploadBacklogSeconds: int64(total("silt_spool_backlog_seconds", "")),
		Database:             s.databaseHealth(ctx),
	}
}

func (s *server) draining() bool {
	for _, g := range s.members.Gateways() {
		if s.members.IsOwn(g) {
			return g.Draining
		}
	}
	return false
}

// databaseHealth returns nil if Postgres does not answer, or has stopped renewing this gateway's lease.
func (s *server) databaseHealth(ctx context.Context) *health.Database {
	if !s.members.Held() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	compactors, err := s.store.Leases.LiveCompactors(ctx)
	if err != nil {
		return nil
	}
	archive, err := s.store.Snapshots.Progress(ctx)
	if err != nil {
		return nil
	}
	database := &health.Database{Compactors: compactors}
	if archive.Begun {
		database.ArchiveAgeSeconds = new(int64(archive.Age.Seconds()))
	}
	return database
}

// version returns the version of Silt's module, which is a dependency if another program embeds the gateway.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/silt/silt" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}
