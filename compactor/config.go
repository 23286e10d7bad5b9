package compactor

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"
)

// Config says how a compactor runs. It needs Bucket, and Postgres or PostgresFile; any other field left zero has its flag's default.
type Config struct {
	Postgres     string // A connection URL.
	PostgresFile string // In place of Postgres, a file that holds the URL. It is read for each new connection.
	Bucket       string // An s3://, minio:// or file:// URL.

	HTTP            string   // Probes and metrics, and for callers on loopback profiles.
	Web             string   // All of those for every caller.
	WebHosts        []string // The names that profiles answer to, besides localhost and IP addresses.
	TLSCert, TLSKey string   // PEM files, for Web.
	Superusers      []string // Principals besides User:admin who may see profiles.

	Interval    time.Duration // Every other wait is a multiple of it.
	DeleteGrace time.Duration // How long an object outlives the last slice in it.
	NoMigrate   bool

	Logger *slog.Logger
	// Ready is called once the compactor has joined its cluster.
	Ready func(Info)
}

// Info says where a running compactor is to be found.
type Info struct {
	HTTP string
	Web  string // Empty without Config.Web.
}

const (
	// minDeleteGrace is twice the time for which a gateway trusts a slice's location.
	minDeleteGrace = 2 * time.Second
	// With a longer interval, expired bytes could stay in the bucket for days.
	minInterval, maxInterval = 10 * time.Millisecond, time.Hour
	// A task's turn lasts an interval. In a shorter one than this, it would do little but hand over.
	minTurn = time.Second
)

// The waits, in intervals.
const (
	foldWait   = 2
	surveyWait = 4
	mergeWait  = 10
	retryWait  = 20 // After damage, or a failed rewrite.

	maxFailureWait = 8 // The longest that a costly task waits after it has failed.

	// A segment that retention has left mostly dead waits a little longer than a merge covers, for the rest to expire.
	expiredRewriteWait = 12
	// One that merges have left mostly dead waits for the rest to be merged too.
	movedRewriteWait = 240
	sweepWait        = 120
	slackWait        = 720
	deadBytesWait    = 1440
)

// Whatever the interval, these add up to less than a day.
const (
	maxSlack     = 6 * time.Hour
	maxDeadBytes = 12 * time.Hour
)

// sizes bound a compactor's memory. Tests shrink them.
type sizes struct {
	fullSlice  int64 // A merged slice of this size is left alone. A reader loads one with a single GET.
	segment    int64 // A merged segment is built in memory, and sent in one PUT.
	roundBytes int64 // A round of merges takes this much at most,
	roundRows  int   // and this many rows and slices.
	keys       int   // A pass of key compaction holds this much of keys in memory,
	spill      int64 // or else this much in a temporary file.
	draftRows  int   // It ends a slice of which it keeps next to nothing after this many rows.
}

var defaultSizes = sizes{
	fullSlice: 4 << 20, segment: 32 << 20, roundBytes: 1 << 30, roundRows: 300_000, keys: 128 << 20, spill: 4 << 30, draftRows: 1024,
}

func (cfg *Config) complete() error {
	cfg.HTTP = cmp.Or(strings.TrimSpace(cfg.HTTP), "127.0.0.1:8079")
	cfg.Web = strings.TrimSpace(cfg.Web)
	cfg.Interval = cmp.Or(cfg.Interval, 30*time.Second)
	cfg.DeleteGrace = cmp.Or(cfg.DeleteGrace, 10*time.Minute)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	switch {
	case cfg.Interval < minInterval || cfg.Interval > maxInterval:
		return errors.New("--compact-interval must be between 10ms and 1h")
	case cfg.DeleteGrace < minDeleteGrace:
		return errors.New("--delete-grace must be at least 2s, or an object could go while a gateway is about to read it")
	}
	return nil
}

func (cfg *Config) wait(intervals int) time.Duration { return time.Duration(intervals) * cfg.Interval }
