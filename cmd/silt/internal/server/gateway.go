package server

import (
	"context"
	"strings"
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/gateway"
)

// gatewayFlags are those that silt gateway and silt dev share.
type gatewayFlags struct {
	Listen    []string `default:"127.0.0.1:9092" placeholder:"HOST:PORT" help:"Where Kafka clients connect (${default}), optionally after ssl://, sasl_plaintext:// or sasl_ssl://."`
	Advertise []string `placeholder:"HOST:PORT" help:"The address that clients of the nth listener are told, if not its own."`
	HTTP      string   `default:"127.0.0.1:8080" help:"Where /healthz, /readyz and /metrics are served, and to callers on loopback the console (at /) and /debug/pprof/."`
	webFlags
	NodeID int32  `placeholder:"N" help:"The broker id that clients see (the lowest that is free)."`
	Zone   string `placeholder:"NAME" help:"The availability zone. Clients with silt_zone=NAME in their client.id stay in it."`

	Peer          string       `default:"127.0.0.1:0" placeholder:"HOST:PORT" help:"Where other gateways call this one (any free port on loopback)."`
	PeerAdvertise string       `placeholder:"HOST:PORT" help:"The address that other gateways are told, if not that one."`
	SpoolMaxBytes cli.ByteSize `default:"8GiB" help:"The most that the spool holds, which bounds how long an outage of the bucket goes unnoticed."`

	FlushInterval    time.Duration `placeholder:"DURATION" help:"The mean time between PUTs (250ms; 5ms for minio:// without TLS; 1ms for file://)."`
	DrainTimeout     time.Duration `default:"20s" help:"How long a stop may take to finish requests and move clients."`
	MaxBufferedBytes cli.ByteSize  `default:"256MiB" help:"Memory for requests and responses. When it is full, producers are made to wait."`
	CacheBytes       cli.ByteSize  `default:"192MiB" help:"Memory for fresh segments and for readers that catch up."`

	GroupInitialDelay time.Duration `default:"3s" help:"How long a new classic group waits for more members before its first assignment."`
	DefaultPartitions int           `default:"1" help:"Partitions of a topic that is created without a count."`
	AutoCreateTopics  bool          `default:"true" negatable:"" help:"Create a topic when a client that allows it asks for one."`

	Security securityFlags `embed:"" group:"Security"`
	Limits   limitFlags    `embed:"" group:"Limits"`
}

func (f gatewayFlags) config() (gateway.Config, error) {
	security, err := f.Security.config()
	return gateway.Config{
		Security: security, Limits: f.Limits.config(),
		Listen: f.Listen, Advertise: f.Advertise, HTTP: f.HTTP, Web: f.Web, WebHosts: f.WebHost, NodeID: f.NodeID, Zone: f.Zone,
		Peer: f.Peer, PeerAdvertise: f.PeerAdvertise, SpoolMaxBytes: int64(f.SpoolMaxBytes),
		FlushInterval: f.FlushInterval, DrainTimeout: f.DrainTimeout,
		MaxBufferedBytes: int64(f.MaxBufferedBytes), CacheBytes: int64(f.CacheBytes),
		GroupInitialDelay: f.GroupInitialDelay, DefaultPartitions: f.DefaultPartitions, NoAutoCreateTopics: !f.AutoCreateTopics,
	}, err
}

// GatewayCommand is silt gateway.
type GatewayCommand struct {
	cli.PostgresFlag
	cli.BucketFlag
	Spool string `placeholder:"DIR" help:"A folder for copies of records that the bucket does not have yet. With it, writes do not wait for the bucket."`
	zoneFileFlag
	gatewayFlags
	migrateFlag
}

// Run runs a gateway until ctx ends and the gateway has drained.
func (c *GatewayCommand) Run(ctx context.Context) error {
	cfg, err := c.config()
	if err != nil {
		return err
	}
	database := c.Database()
	cfg.Postgres, cfg.PostgresFile = database.URL, database.URLFile
	cfg.Bucket, cfg.Spool, cfg.NoMigrate = c.Bucket, strings.TrimSpace(c.Spool), c.NoMigrate
	if cfg.Zone, err = c.zone(cfg.Zone); err != nil {
		return err
	}
	collectSooner(c.heapTarget())
	return gateway.Run(ctx, cfg)
}
