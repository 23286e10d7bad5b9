package mirroring

import (
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client"
)

// The line "mirror ready" with http=ADDR is logged once it runs.
type followCommand struct {
	Source client.SourceFlags `embed:"" group:"Source"`
	cli.PostgresFlag
	cli.BucketFlag
	topicFlags
	Groups       string        `default:".*" placeholder:"REGEX" help:"The groups whose committed offsets are copied (all)."`
	CopyACLs     bool          `name:"copy-acls" help:"Copy the source's ACLs too. Passwords cannot be read, so create the users yourself."`
	SyncInterval time.Duration `default:"5s" help:"How often the source is asked for new topics and partitions, configs, groups' offsets and ACLs."`
	HTTP         string        `default:"127.0.0.1:8078" help:"Where /healthz, /readyz and /metrics are served, and to callers on loopback /debug/pprof/."`
	NoMigrate    bool          `help:"Leave the Postgres schema to silt migrate."`
}
