package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/internal/disk"
)

// Config says how a gateway runs. It needs Bucket, and either Postgres or PostgresFile. Any other field that is left zero has
// the default of its flag, unless its comment says otherwise.
type Config struct {
	Postgres     string // A connection URL.
	PostgresFile string // In place of Postgres, a file that holds the URL. It is read for each new connection.
	Bucket       string // An s3://, minio:// or file:// URL.

	Listen    []string // HOST:PORT, optionally after plaintext://, ssl://, sasl_plaintext:// or sasl_ssl://.
	Advertise []string // The nth address is what clients of the nth listener are told.
	HTTP      string   // Serves probes and metrics, and to callers on loopback the console and profiles.
	Web       string   // Serves all of those to every caller, with TLS if Security has a certificate.
	WebHosts  []string // The names that the console answers to, besides localhost and IP addresses.
	NodeID    int32
	Zone      string

	Peer          string // Where other gateways call this one.
	PeerAdvertise string // The address that other gateways are told for Peer.
	Spool         string // A folder. Without one, every write waits for the bucket.
	SpoolMaxBytes int64

	FlushInterval    time.Duration
	DrainTimeout     time.Duration
	MaxBufferedBytes int64 // For requests and responses. Reaching it stops reading from clients.
	CacheBytes       int64

	GroupInitialDelay  time.Duration // Zero means none.
	DefaultPartitions  int
	NoAutoCreateTopics bool
	NoMigrate          bool

	Security Security
	Limits   Limits

	Logger *slog.Logger
	// Ready is called once clients can be served.
	Ready func(Info)

	disk disk.FS // Lets tests cut the power of the spool and of a file:// bucket.
}

// Info says where a running gateway is to be found.
type Info struct {
	NodeID    int32
	Listeners []string // The bound addresses, in which a port of 0 has become the real one.
	HTTP      string
	Web       string // Empty without Config.Web.
	Peer      string
}

const (
	minMemoryBytes   = 1 << 20
	maxFlushInterval = 2 * time.Second
)

func (cfg *Config) complete() error {
	if len(cfg.Listen) == 0 {
		cfg.Listen = []string{"127.0.0.1:9092"}
	}
	cfg.HTTP = cmp.Or(strings.TrimSpace(cfg.HTTP), "127.0.0.1:8080")
	cfg.Web = strings.TrimSpace(cfg.Web)
	cfg.Peer = cmp.Or(strings.TrimSpace(cfg.Peer), "127.0.0.1:0")
	cfg.SpoolMaxBytes = cmp.Or(cfg.SpoolMaxBytes, 8<<30)
	cfg.disk = cmp.Or[disk.FS](cfg.disk, disk.OS{})
	cfg.DrainTimeout = cmp.Or(cfg.DrainTimeout, 20*time.Second)
	cfg.MaxBufferedBytes = cmp.Or(cfg.MaxBufferedBytes, 256<<20)
	cfg.CacheBytes = cmp.Or(cfg.CacheBytes, 192<<20)
	cfg.DefaultPartitions = cmp.Or(cfg.DefaultPartitions, 1)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	var err error
	if cfg.Zone, err = routing.ParseZone(cfg.Zone); err != nil {
		return fmt.Errorf("--zone: %w", err)
	}
	switch {
	case len(cfg.Advertise) > len(cfg.Listen):
		return fmt.Errorf("%d --advertise addresses for %d listeners", len(cfg.Advertise), len(cfg.Listen))
	case cfg.NodeID < 0, cfg.DefaultPartitions < 0, cfg.DrainTimeout < 0, cfg.GroupInitialDelay < 0:
		return errors.New("--node-id, --default-partitions, --drain-timeout and --group-initial-delay cannot be negative")
	case cfg.FlushInterval < 0 || cfg.FlushInterval > maxFlushInterval:
		return fmt.Errorf("--flush-interval must be between 0 and %s, or producers would time out", maxFlushInterval)
	case cfg.MaxBufferedBytes < minMemoryBytes || cfg.CacheBytes < minMemoryBytes || cfg.SpoolMaxBytes < minMemoryBytes:
		return errors.New("--max-buffered-bytes, --cache-bytes and --spool-max-bytes must be at least 1MiB")
	}
	return cfg.Limits.complete()
}
