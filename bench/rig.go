package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	// mergeWait is for how many intervals the compactor lets slices gather.
	mergeWait = 10

	// Each tells whether so many records, which are all that there are, have come that far.
	allFolded = `SELECT coalesce(sum(head), 0) = $1 FROM logs`
	allMerged = `SELECT coalesce(sum(head), 0) = $1 AND NOT EXISTS (SELECT FROM slices WHERE tier = 0) FROM logs`

	// A merged row is one slice.
	selectIndex = `
SELECT coalesce(sum(n), 0)::float8, coalesce(max(n), 0)::float8, coalesce(sum(bytes), 0)::float8,
       (SELECT coalesce(sum(live_bytes), 0)::float8 FROM segments WHERE rewrite_at IS NOT NULL)
FROM (SELECT count(*) AS n, sum(bytes) AS bytes FROM slices GROUP BY partition_id) AS partitions`
)

// A rig is the cluster of one trial.
type rig struct {
	*silt
	sql       *pgx.Conn
	interval  time.Duration
	compactor *silttest.Process // Nil until it is started.
}

// startCompactor gives it one core, and the shortest grace, so that deleting is part of what is measured.
func (r *rig) startCompactor(ctx context.Context) (err error) {
	cfg := r.cfg
	cfg.Args = []string{"--compact-interval", r.interval.String(), "--delete-grace", "2s"}
	cfg.Env = append([]string{"GOMAXPROCS=1"}, cfg.Env...)
	if r.compactor, err = silttest.StartCompactor(ctx, cfg); err == nil {
		log.Printf("the compactor is at http://%s", r.compactor.HTTP())
	}
	return err
}

func (r *rig) stopCompactor() error {
	if r.compactor == nil {
		return nil
	}
	return r.compactor.Stop()
}

// replaceGateway leaves a gateway with empty caches as the only one.
func (r *rig) replaceGateway(ctx context.Context) error {
	fresh, err := silttest.StartGateway(ctx, r.cfg)
	if err != nil {
		return err
	}
	old := r.gateway
	r.gateway = fresh
	return old.Stop()
}

// ingest writes a backlog to a new topic, and returns how long the producer took.
func (r *rig) ingest(ctx context.Context, s stream, topic string) (time.Duration, error) {
	if err := createTopic(ctx, r.addr(), topic, s.partitions); err != nil {
		return 0, fmt.Errorf("create the topic: %w", err)
	}
	began := time.Now()
	if err := s.transfer(ctx, r.addr(), topic, false); err != nil {
		return 0, err
	}
	elapsed := time.Since(began)
	return elapsed, r.awaitDue(ctx, s.records.Count)
}

// awaitDue returns once a compactor would merge all records without waiting.
func (r *rig) awaitDue(ctx context.Context, records int64) error {
	due := time.Now().Add(mergeWait * r.interval)
	if err := r.until(ctx, allFolded, records); err != nil {
		return err
	}
	return sleep(ctx, time.Until(due))
}

func (r *rig) until(ctx context.Context, query string, args ...any) error {
	return pollUntil(ctx, r.sql, r.compactor, query, args...)
}

// An index is what Postgres holds.
type index struct {
	rows, mostRows float64 // In all, and of one partition.
	bytes          float64
	bytesToMove    float64 // Those in segments that are waiting to be rewritten.
}

func (r *rig) index(ctx context.Context) (i index, err error) {
	err = r.sql.QueryRow(ctx, selectIndex).Scan(&i.rows, &i.mostRows, &i.bytes, &i.bytesToMove)
	return i, err
}

// An effort is what the compactor has done since it started, and at what cost.
type effort struct {
	cost
	merged, rewritten float64 // Bytes of batches.
	put               float64 // Bytes of objects, with their footers.
	keyPasses         float64
}

func (r *rig) effort(ctx context.Context) (e effort, err error) {
	if e.cost, err = (component{"compactor", r.compactor.PID()}).usage(); err != nil {
		return effort{}, err
	}
	err = r.compactor.Scrape(ctx, map[string]*float64{
		`silt_compactor_written_bytes_total{work="merge"}`:   &e.merged,
		`silt_compactor_written_bytes_total{work="rewrite"}`: &e.rewritten,
		`silt_bucket_bytes_total{op="put"}`:                  &e.put,
		`silt_compactor_key_passes_total`:                    &e.keyPasses,
	})
	return e, err
}

// replay visits a partition's records from its start up to the one before end, which must exist.
func replay(ctx context.Context, addr, topic string, partition int32, end int64, visit func(*kgo.Record) error) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	if err != nil {
		return err
	}
	defer client.Close()
	for next := int64(0); next < end; {
		pollCtx, cancel := context.WithTimeout(ctx, stallTimeout)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read partition %d at offset %d of %d: %w", partition, next, end, err)
		}
		for record := range fetches.RecordsAll() {
			if err := visit(record); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", partition, record.Offset, err)
			}
			next = record.Offset + 1
		}
	}
	return nil
}
