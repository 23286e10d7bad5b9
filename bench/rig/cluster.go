package rig

import (
	"context"
	"errors"
	"log"
	"net/url"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	// MergeWait is how many of its intervals the compactor lets slices gather before it merges them.
	MergeWait = 10

	// allFolded asks whether every record has been folded. $1 is the number of records in the whole cluster.
	allFolded = `SELECT coalesce(sum(head), 0) = $1 FROM logs`
	// AllMerged asks whether every record has been folded and merged. $1 is the number of records in the whole cluster.
	AllMerged = `SELECT coalesce(sum(head), 0) = $1 AND NOT EXISTS (SELECT FROM slices WHERE tier = 0) FROM logs`

	// selectIndex fills an Index. A merged row holds one slice, so once all is merged, counting rows counts slices.
	selectIndex = `
SELECT coalesce(sum(n), 0)::float8, coalesce(max(n), 0)::float8, coalesce(sum(bytes), 0)::float8,
       (SELECT coalesce(sum(live_bytes), 0)::float8 FROM segments WHERE rewrite_at IS NOT NULL)
FROM (SELECT count(*) AS n, sum(bytes) AS bytes FROM slices GROUP BY partition_id) AS partitions`
)

// A Cluster is the Silt of one trial: one gateway, a Postgres, a bucket, and at first no compactor.
type Cluster struct {
	*backend
	Gateway   *silttest.Gateway
	SQL       *pgx.Conn
	Interval  time.Duration     // The compactor's.
	Compactor *silttest.Process // Nil until it is started.
	slow      *slowBucket       // Nil on a folder.
}

// A ClusterConfig says what a trial's cluster is like.
type ClusterConfig struct {
	Interval   time.Duration // The compactor's.
	SlowBucket bool          // Use MinIO behind a proxy that delays as S3 does, in place of a folder.
}

// WithCluster starts a cluster that keeps its data in dir, calls use with it, and stops it.
func WithCluster(ctx context.Context, dir string, cfg ClusterConfig, use func(*Cluster) error) (err error) {
	c := &Cluster{Interval: cfg.Interval}
	if c.backend, err = startBackend(ctx, dir); err != nil {
		return err
	}
	if cfg.SlowBucket {
		if c.slow, err = startSlowBucket(ctx, dir, &c.Config); err != nil {
			return errors.Join(err, c.db.Stop())
		}
		defer c.slow.stop()
		c.Config.Args = append(c.Config.Args, "--flush-interval", s3FlushInterval)
	}
	if c.Gateway, err = silttest.StartGateway(ctx, c.Config); err != nil {
		return errors.Join(err, c.db.Stop())
	}
	defer func() { err = errors.Join(err, c.StopCompactor(), c.Gateway.Stop(), c.db.Stop()) }()
	if c.SQL, err = pgx.Connect(ctx, c.db.URL()); err != nil {
		return err
	}
	defer c.SQL.Close(ctx)
	return use(c)
}

// Addr returns the gateway's Kafka address.
func (c *Cluster) Addr() string { return c.Gateway.Addr() }

// StartCompactor starts a compactor on one core. Its grace is the shortest allowed, so that deleting is part of what is measured.
func (c *Cluster) StartCompactor(ctx context.Context) (err error) {
	cfg := c.Config
	cfg.Args = []string{"--compact-interval", c.Interval.String(), "--delete-grace", "2s"}
	cfg.Env = append([]string{"GOMAXPROCS=1", "SILT_UNDELETE_WINDOW=0"}, cfg.Env...)
	if c.Compactor, err = silttest.StartCompactor(ctx, cfg); err == nil {
		log.Printf("the compactor is at http://%s", c.Compactor.HTTP())
	}
	return err
}

// StopCompactor stops the compactor, if one was started.
func (c *Cluster) StopCompactor() error {
	if c.Compactor == nil {
		return nil
	}
	return c.Compactor.Stop()
}

// StartTables builds silt-tables, and starts it on one core. It also returns when it started it. The caller stops it.
func (c *Cluster) StartTables(ctx context.Context) (p *silttest.Process, began time.Time, err error) {
	cfg := c.Config
	if cfg.Binary, err = silttest.BuildTables(filepath.Dir(cfg.Binary)); err != nil {
		return nil, began, err
	}
	cfg.Args, cfg.Env = nil, append([]string{"GOMAXPROCS=1"}, cfg.Env...)
	began = time.Now()
	if p, err = silttest.StartTables(ctx, cfg); err == nil {
		log.Printf("silt-tables is at http://%s", p.HTTP())
	}
	return p, began, err
}

// ReplaceGateway starts a new gateway, whose caches are empty, and stops the old one.
func (c *Cluster) ReplaceGateway(ctx context.Context) error {
	fresh, err := silttest.StartGateway(ctx, c.Config)
	if err != nil {
		return err
	}
	old := c.Gateway
	c.Gateway = fresh
	return old.Stop()
}

// Gets returns a count that rises with each GET of a segment. In a folder, it is that of all the gateway's reads.
func (c *Cluster) Gets(ctx context.Context) (gets float64, err error) {
	if c.slow != nil {
		return float64(c.slow.CountsIn(segment.Folder)[s3test.Get]), nil
	}
	err = c.Gateway.Scrape(ctx, map[string]*float64{`silt_bucket_requests_total{op="get"`: &gets})
	return gets, err
}

// AwaitDue returns once the cluster's records are folded, and old enough that a compactor would merge them at once.
func (c *Cluster) AwaitDue(ctx context.Context, records int64) error {
	due := time.Now().Add(MergeWait * c.Interval)
	if err := c.Until(ctx, allFolded, records); err != nil {
		return err
	}
	return Sleep(ctx, time.Until(due))
}

// Until polls Postgres until the query returns true. It gives up if the compactor has ended or failed at anything.
func (c *Cluster) Until(ctx context.Context, query string, args ...any) error {
	return pollUntil(ctx, c.SQL, c.Compactor, query, args...)
}

// An Index is the size of the index of slices in Postgres.
type Index struct {
	Rows, MostRows float64 // In all, and in the partition that has the most.
	Bytes          float64
	BytesToMove    float64 // Live bytes in segments that are waiting to be rewritten.
}

// Index measures the index as it is now.
func (c *Cluster) Index(ctx context.Context) (i Index, err error) {
	err = c.SQL.QueryRow(ctx, selectIndex).Scan(&i.Rows, &i.MostRows, &i.Bytes, &i.BytesToMove)
	return i, err
}

// An Effort is what the compactor has done since it started, and at what cost.
type Effort struct {
	Cost
	Merged, Rewritten float64 // Bytes of batches.
	Put               float64 // Bytes of objects, with their footers.
	KeyPasses         float64
}

// Effort reads the compactor's metrics, and its CPU time and memory.
func (c *Cluster) Effort(ctx context.Context) (e Effort, err error) {
	if e.Cost, err = (Component{"compactor", c.Compactor.PID()}).Usage(); err != nil {
		return Effort{}, err
	}
	err = c.Compactor.Scrape(ctx, map[string]*float64{
		`silt_compactor_written_bytes_total{work="merge"}`:   &e.Merged,
		`silt_compactor_written_bytes_total{work="rewrite"}`: &e.Rewritten,
		`silt_bucket_bytes_total{op="put"}`:                  &e.Put,
		`silt_compactor_key_passes_total`:                    &e.KeyPasses,
	})
	return e, err
}

// NewDatabase creates an empty database in the cluster's Postgres, and returns its URL.
func (c *Cluster) NewDatabase(ctx context.Context, name string) (string, error) {
	address, err := url.Parse(c.db.URL())
	if err != nil {
		return "", err
	}
	address.Path = "/" + name
	_, err = c.SQL.Exec(ctx, "CREATE DATABASE "+name)
	return address.String(), err
}
