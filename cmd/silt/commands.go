package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/silt/silt/compactor"
	"github.com/silt/silt/gateway"
	"github.com/silt/silt/localstack"
	"github.com/silt/silt/metadata"
)

type postgresFlag struct {
	Postgres     string `placeholder:"URL" help:"The database: postgres://USER:PASSWORD@HOST:PORT/NAME. For a server on another machine that has no TLS, add ?sslmode=disable."`
	PostgresFile string `placeholder:"FILE" help:"In place of --postgres, a file that holds the URL. It is read for each new connection, so the password can change."`
}

// Validate is called by kong, whose own way to require one of two flags would show both as required.
func (f postgresFlag) Validate() error {
	if cfg := f.database(); (cfg.URL == "") == (cfg.URLFile == "") {
		return errors.New("give either --postgres or --postgres-file")
	}
	return nil
}

// database lets either flag win over the other's variable, as each wins over its own.
func (f postgresFlag) database() metadata.Config {
	typedURL, typedFile := f.Postgres != os.Getenv("SILT_POSTGRES"), f.PostgresFile != os.Getenv("SILT_POSTGRES_FILE")
	switch {
	case typedURL && !typedFile && f.Postgres != "":
		f.PostgresFile = ""
	case typedFile && !typedURL && f.PostgresFile != "":
		f.Postgres = ""
	}
	return metadata.Config{URL: f.Postgres, URLFile: f.PostgresFile}
}

type bucketFlag struct {
	Bucket string `required:"" placeholder:"URL" help:"Where records are kept: s3://BUCKET/PREFIX, minio://HOST:PORT/BUCKET/PREFIX or file:///DIR."`
}

type migrateFlag struct {
	NoMigrate bool `help:"Leave the Postgres schema to silt migrate."`
}

// gatewayFlags are those that silt gateway and silt dev share.
type gatewayFlags struct {
	Listen    []string `default:"127.0.0.1:9092" placeholder:"HOST:PORT" help:"Where Kafka clients connect (${default}), optionally after ssl://, sasl_plaintext:// or sasl_ssl://."`
	Advertise []string `placeholder:"HOST:PORT" help:"The address that clients of the nth listener are told, if not its own."`
	HTTP      string   `default:"127.0.0.1:8080" help:"Where /healthz, /readyz and /metrics are served, and to callers on loopback the console (at /) and /debug/pprof/."`
	webFlags
	NodeID int32  `placeholder:"N" help:"The broker id that clients see (the lowest that is free)."`
	Zone   string `placeholder:"NAME" help:"The availability zone. Clients with silt_zone=NAME in their client.id stay in it."`

	Peer          string   `default:"127.0.0.1:0" placeholder:"HOST:PORT" help:"Where other gateways call this one (any free port on loopback)."`
	PeerAdvertise string   `placeholder:"HOST:PORT" help:"The address that other gateways are told, if not that one."`
	SpoolMaxBytes byteSize `default:"8GiB" help:"The most that the spool holds, which bounds how long an outage of the bucket goes unnoticed."`

	FlushInterval    time.Duration `placeholder:"DURATION" help:"The mean time between PUTs (250ms; 5ms for minio:// without TLS; 1ms for file://)."`
	DrainTimeout     time.Duration `default:"20s" help:"How long a stop may take to finish requests and move clients."`
	MaxBufferedBytes byteSize      `default:"256MiB" help:"Memory for requests and responses. When it is full, producers are made to wait."`
	CacheBytes       byteSize      `default:"192MiB" help:"Memory for fresh segments and for readers that catch up."`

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

// A byteSize is a number of bytes, with or without a unit such as MiB.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 128MiB", text)
	}
	*b = byteSize(n)
	return nil
}

type gatewayCommand struct {
	postgresFlag
	bucketFlag
	Spool string `placeholder:"DIR" help:"A folder for copies of records that the bucket does not have yet. With it, writes do not wait for the bucket."`
	zoneFileFlag
	gatewayFlags
	migrateFlag
}

func (c *gatewayCommand) Run(ctx context.Context) error {
	cfg, err := c.config()
	if err != nil {
		return err
	}
	database := c.database()
	cfg.Postgres, cfg.PostgresFile = database.URL, database.URLFile
	cfg.Bucket, cfg.Spool, cfg.NoMigrate = c.Bucket, strings.TrimSpace(c.Spool), c.NoMigrate
	if cfg.Zone, err = c.zone(cfg.Zone); err != nil {
		return err
	}
	collectSooner()
	return gateway.Run(ctx, cfg)
}

// collectSooner halves the collector's headroom. A gateway's heap is mostly records, which cost nothing to mark.
func collectSooner() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}

// compactorFlags are those that silt compactor and silt dev share.
type compactorFlags struct {
	CompactInterval time.Duration `default:"30s" help:"The compactor's pace: segments are merged, and expired records dropped, within 20 of these."`
	DeleteGrace     time.Duration `default:"10m" help:"How long an object stays in the bucket once nothing refers to it; at least 2s."`
}

type compactorCommand struct {
	postgresFlag
	bucketFlag
	HTTP string `default:"127.0.0.1:8079" help:"Where /healthz, /readyz and /metrics are served, and to callers on loopback /debug/pprof/."`
	webFlags
	compactorFlags
	certificateFlags
	superusersFlag
	migrateFlag
}

func (c *compactorCommand) Run(ctx context.Context) error {
	return compactor.Run(ctx, compactor.Config{
		Postgres: c.database().URL, PostgresFile: c.database().URLFile, Bucket: c.Bucket,
		HTTP: c.HTTP, Interval: c.CompactInterval, DeleteGrace: c.DeleteGrace, NoMigrate: c.NoMigrate,
		Web: c.Web, WebHosts: c.WebHost, TLSCert: strings.TrimSpace(c.TLSCert), TLSKey: strings.TrimSpace(c.TLSKey), Superusers: c.Superusers,
	})
}

type migrateCommand struct {
	postgresFlag
}

func (c *migrateCommand) Run(ctx context.Context) error {
	if err := metadata.Migrate(ctx, c.database()); err != nil {
		return err
	}
	fmt.Println("The schema is up to date.")
	return nil
}

type devCommand struct {
	Data     string `default:"silt-data" type:"path" help:"The folder that keeps the data between runs."`
	Gateways int    `default:"1" help:"How many gateways to run, on consecutive ports."`
	gatewayFlags
	compactorFlags
}

func (c *devCommand) Run(ctx context.Context) error {
	if c.Gateways < 1 {
		return fmt.Errorf("--gateways must be at least 1, not %d", c.Gateways)
	}
	cfg, err := c.config()
	if err != nil {
		return err
	}
	collectSooner()
	return localstack.Run(ctx, localstack.Config{
		Dir: c.Data, Gateways: c.Gateways, Gateway: cfg, Ready: c.welcome,
		Compactor: compactor.Config{HTTP: "127.0.0.1:0", Interval: c.CompactInterval, DeleteGrace: c.DeleteGrace, Superusers: c.Security.Superusers},
	})
}
