package tables

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"
)

// Config says how a process writes tables. It needs Bucket, and Postgres or PostgresFile; any other field left zero has its flag's default.
type Config struct {
	Postgres     string // A connection URL.
	PostgresFile string // In place of Postgres, a file that holds the URL. It is read for each new connection.
	Bucket       string // An s3://, minio:// or file:// URL.
	HTTP         string // The address for probes and metrics. It serves profiles too, but only to callers on loopback.

	SnapshotRetention time.Duration // How long a snapshot is kept after a newer one has replaced it.
	DeleteGrace       time.Duration // How long a file outlives the last snapshot that named it.
	NoMigrate         bool
	PublicLag         bool // Name tables in the metrics even if the cluster has logins or ACLs.

	Logger *slog.Logger
	// Ready is called once the process has joined its cluster.
	Ready func(Info)
}

// Info says where a running process is to be found.
type Info struct{ HTTP string }

const minDeleteGrace = 2 * time.Second

func (cfg *Config) complete() error {
	cfg.HTTP = cmp.Or(strings.TrimSpace(cfg.HTTP), "127.0.0.1:8077")
	cfg.SnapshotRetention = cmp.Or(cfg.SnapshotRetention, time.Hour)
	cfg.DeleteGrace = cmp.Or(cfg.DeleteGrace, 10*time.Minute)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	switch {
	case cfg.SnapshotRetention < 0:
		return errors.New("--snapshot-retention cannot be negative")
	case cfg.DeleteGrace < minDeleteGrace:
		return errors.New("--delete-grace must be at least 2s, or a file could go while a query is about to read it")
	}
	return nil
}

// These bound the memory of a process, together with its sizes.
const (
	turnsAtOnce = 2
	cacheBytes  = 128 << 20
)

// sizes bound the work of one turn. Tests shrink them.
type sizes struct {
	rowGroup  int   // The bytes of records that are sorted by day at a time, and about the most that a row group has before encoding.
	commit    int64 // A turn stops reading once its data files have so many bytes.
	fullFile  int64 // A data file of this size is never merged. A merged one has less than twice as much.
	openFiles int   // The most data files that a manifest lists before half of them are moved to a sealed one.
}

var defaultSizes = sizes{rowGroup: 16 << 20, commit: 80 << 20, fullFile: 64 << 20, openFiles: 512}
