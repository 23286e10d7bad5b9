package compactor

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/silt/silt/internal/bucket"
)

// Config says how a compactor runs. It needs Bucket, and Postgres or PostgresFile; any other field left zero has its flag's default.
type Config struct {
	Postgres     string // A connection URL.
	PostgresFile string // In place of Postgres, a file that holds the URL. It is read for each new connection.
	Bucket       string // An s3://, minio:// or file:// URL.

	HTTP            string   // The address for probes and metrics. It serves profiles too, but only to callers on loopback.
	Web             string   // An optional second address, which serves all of those to callers from anywhere.
	WebHosts        []string // The names that profiles answer to, besides localhost and IP addresses.
	TLSCert, TLSKey string   // PEM files, for Web.
	Superusers      []string // Principals besides User:admin who may see profiles.

	Interval    time.Duration // How often the compactor checks for work. Its other waits are multiples of this.
	DeleteGrace time.Duration // How long an object outlives the last slice in it.
	// UndeleteWindow is how long a deleted topic is kept. Zero means the default here, so NoUndelete is what turns it off.
	UndeleteWindow time.Duration
	NoMigrate      bool

	Logger *slog.Logger
	// Ready is called once the compactor has joined its cluster.
	Ready func(Info)
}

// NoUndelete is the UndeleteWindow with which a topic's deletion is final at once.
const NoUndelete time.Duration = -1

// Info says where a running compactor is to be found.
type Info struct {
	HTTP string
	Web  string // Empty without Config.Web.
}

const (
	// minDeleteGrace is twice the time for which a gateway trusts a slice's location, so that no object goes while one is about to read it.
	minDeleteGrace = 2 * time.Second
	// With an interval above maxInterval, expired bytes could stay in the bucket for days.
	minInterval, maxInterval = 10 * time.Millisecond, time.Hour
	// A task's turn lasts one interval, but at least minTurn. In a shorter turn it would get little done before it had to give way.
	minTurn = time.Second
)

// The waits, in intervals.
const (
	surveyWait = 4
	mergeWait  = 10
	retryWait  = 20 // Before a damaged row is read again, or a failed rewrite is tried again.

	maxFailureWait = 8 // The longest that a costly task waits after it has failed.

	// A segment that retention has left mostly dead is rewritten after expiredRewriteWait. That is a little longer than
	// mergeWait, which is the span of time that one merge covers, so the rest of the segment has usually expired by then.
	expiredRewriteWait = 12
	// A segment that merges have left mostly dead is rewritten after movedRewriteWait, by when the rest has usually been merged too.
	movedRewriteWait = 240
	sweepWait        = 120  // Between two sweeps for orphans, and the age that an orphan must have.
	slackWait        = 720  // The most that a merged slice's first batch outlives its retention before the slice is cut.
	deadBytesWait    = 1440 // Before a segment with any dead bytes is rewritten.
)

// These cap the longest waits above, so that expired bytes leave the bucket within a day whatever the interval is.
const (
	maxSlack     = 6 * time.Hour
	maxDeadBytes = 12 * time.Hour
)

// sizes bound a compactor's memory and requests. Tests shrink them.
type sizes struct {
	fullSlice  int64 // A merged slice of this size is not merged again. A reader loads one with a single GET.
	largeSlice int64 // A partition whose slices average this size may have them left in place.
	smallGet   int64 // A segment that a round would read in GETs of less than this is downloaded to a temporary file instead.
	segment    int64 // The size of a merged segment, which is built in memory and sent in one PUT.
	roundBytes int64 // The most bytes that one round of merges takes.
	roundRows  int   // The most rows and slices, together, that one round of merges takes.
	keys       int   // The bytes of keys that a pass of key compaction holds in memory.
	spill      int64 // The bytes of keys that a pass holds in a temporary file, if memory is too small.
	draftRows  int   // The most rows that a pass joins into one, however little it keeps of them.
}

var defaultSizes = sizes{
	fullSlice: 4 << 20, largeSlice: 4 << 20, smallGet: 1 << 20, segment: 32 << 20, roundBytes: 1 << 30, roundRows: 300_000,
	keys: 128 << 20, spill: 4 << 30, draftRows: 1024,
}

// sizesFor suits the sizes to a bucket. In an object store each GET has a price and a delay, and one reader that takes a GET for each
// small slice costs more than merging them did. In a folder a GET costs next to nothing, while a merge halves the disk's speed.
func sizesFor(l bucket.Location) sizes {
	s := defaultSizes
	if l.IsFolder() {
		s.largeSlice, s.smallGet = 256<<10, 0
	}
	return s
}

func (cfg *Config) complete() error {
	cfg.HTTP = cmp.Or(strings.TrimSpace(cfg.HTTP), "127.0.0.1:8079")
	cfg.Web = strings.TrimSpace(cfg.Web)
	cfg.Interval = cmp.Or(cfg.Interval, 30*time.Second)
	cfg.DeleteGrace = cmp.Or(cfg.DeleteGrace, 10*time.Minute)
	cfg.UndeleteWindow = cmp.Or(cfg.UndeleteWindow, 6*time.Hour)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	switch {
	case cfg.Interval < minInterval || cfg.Interval > maxInterval:
		return errors.New("--compact-interval must be between 10ms and 1h")
	case cfg.DeleteGrace < minDeleteGrace:
		return errors.New("--delete-grace must be at least 2s, or an object could go while a gateway is about to read it")
	case cfg.UndeleteWindow < 0 && cfg.UndeleteWindow != NoUndelete:
		return errors.New("--undelete-window cannot be negative")
	}
	return nil
}

func (cfg *Config) wait(intervals int) time.Duration { return time.Duration(intervals) * cfg.Interval }
