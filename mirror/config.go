package mirror

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/mirror/internal/source"
)

// Config says how a mirror runs. It needs Source, Topics, Bucket, and Postgres or PostgresFile.
type Config struct {
	Source                []kgo.Opt // The seeds of the source, and its encryption and login.
	Topics, ExcludeTopics string    // Regular expressions for whole names.
	Groups                string    // The same for the groups whose offsets are copied. Empty means none.
	CopyACLs              bool
	SyncInterval          time.Duration // How often all but the records is copied.

	Postgres, PostgresFile, Bucket string
	NoMigrate                      bool

	HTTP      string
	PublicLag bool // Name topics in the metrics even if the cluster has logins or ACLs.
	Logger    *slog.Logger
	// FirstCopy, if it is set, is told about once a second how many offsets are still to be copied, until there are hardly any.
	// Its last call has 0.
	FirstCopy func(lag int64)

	topics source.Selection
	groups source.Pattern
}

func (cfg *Config) complete() (err error) {
	cfg.HTTP = cmp.Or(strings.TrimSpace(cfg.HTTP), "127.0.0.1:8078")
	cfg.SyncInterval = cmp.Or(cfg.SyncInterval, 5*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.SyncInterval < 100*time.Millisecond || cfg.SyncInterval > time.Hour {
		return errors.New("--sync-interval must be between 100ms and 1h")
	}
	if cfg.topics, err = source.ParseSelection(cfg.Topics, cfg.ExcludeTopics); err != nil {
		return err
	}
	cfg.groups, err = source.ParsePattern("--groups", cfg.Groups)
	return err
}
