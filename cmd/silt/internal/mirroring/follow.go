package mirroring

import (
	"context"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client"
	"github.com/silt/silt/mirror"
)

// memoryLimit makes the garbage collector keep the process within 512 MiB. The batches in memory take less than half of it.
const memoryLimit = 400 << 20

type followCommand struct {
	Source client.SourceFlags `embed:"" group:"Source"`
	cli.PostgresFlag
	cli.BucketFlag
	topicFlags
	Groups       string        `default:".*" placeholder:"REGEX" help:"The groups whose committed offsets are copied (all)."`
	CopyACLs     bool          `name:"copy-acls" help:"Copy the source's ACLs, and their removal, until one of its topics is promoted. Passwords cannot be read, so create the users yourself."`
	SyncInterval time.Duration `default:"5s" help:"How often the source is asked for new topics and partitions, configs, groups' offsets and ACLs."`
	HTTP         string        `default:"127.0.0.1:8078" help:"Where /healthz, /readyz and /metrics are served, and to callers on loopback /debug/pprof/."`
	PublicLag    bool          `help:"Name topics in the metrics, which anyone can read, even if the cluster has logins or ACLs."`
	NoMigrate    bool          `help:"Leave the Postgres schema to silt migrate."`
}

func (c *followCommand) Run(ctx context.Context, logs cli.LogFlags) (err error) {
	cfg := mirror.Config{
		Topics: c.Topics, ExcludeTopics: c.ExcludeTopics, Groups: c.Groups, CopyACLs: c.CopyACLs, SyncInterval: c.SyncInterval,
		Postgres: c.Database().URL, PostgresFile: c.Database().URLFile, Bucket: c.Bucket, NoMigrate: c.NoMigrate,
		HTTP: c.HTTP, PublicLag: c.PublicLag,
	}
	if cfg.Source, err = c.Source.Connect(ctx); err != nil {
		return err
	}
	if !logs.LogsJSON() {
		bar := new(copyBar)
		logs.StartLog(bar)
		cfg.FirstCopy = bar.show
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
	return mirror.Run(ctx, cfg)
}

// A copyBar shows the first copy on a terminal. The log goes through it, so that no line lands in the bar.
type copyBar struct {
	mu         sync.Mutex
	bar        cli.Progress
	total, lag int64
}

func (b *copyBar) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bar.Clear()
	return os.Stderr.Write(line)
}

func (b *copyBar) show(lag int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case lag == 0:
		b.bar.End()
	case lag > b.total: // More topics or partitions have been measured.
		b.total, b.lag = lag, lag
		b.bar.Begin("Copying", lag)
	default:
		b.bar.Advance(max(0, b.lag-lag))
		b.lag = min(b.lag, lag)
	}
}
