package archiver

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/snapshot"
)

var seedFlag = flag.Uint64("seed", 0, "the seed of the model test; 0 draws one")

// commit appends a record to a partition, as the given producer or as none.
func (r *rig) commit(ctx context.Context, p ledger.Partition, producer ledger.ProducerID) error {
	batch := ledger.Batch{Partition: p, Length: 100, Count: 1, Producer: producer}
	chunk := ledger.Chunk{Segment: r.store.Segments.NextSegment(), Bytes: 100, Batches: []ledger.Batch{batch}}
	_, err := r.store.Commits.Commit(ctx, []ledger.Chunk{chunk}, func() {})
	return err
}

func (r *rig) fold(ctx context.Context) error {
	return r.store.Index.Fold(ctx, func(ledger.Shard, time.Duration) bool { return true })
}

// A worker makes one random change.
type worker func(ctx context.Context, rnd *rand.Rand) error

// journalWorker commits, folds, and creates and deletes topics.
func (r *rig) journalWorker(topic *journal.Topic) worker {
	return func(ctx context.Context, rnd *rand.Rand) error {
		switch n := rnd.IntN(20); n {
		case 0:
			return r.fold(ctx)
		case 1:
			id, err := r.store.Topics.Create(ctx, journal.NewTopic{Name: fmt.Sprint("t", rnd.Uint64()), Partitions: 2, ReplicationFactor: 1})
			if err != nil || rnd.IntN(2) == 0 {
				return err
			}
			changes := []journal.TopicChange{journal.Deletion(id)}
			r.store.Topics.Change(ctx, changes, false)
			return changes[0].Err
		default:
			return r.commit(ctx, topic.Partitions[rnd.IntN(len(topic.Partitions))], ledger.ProducerID(max(n-10, -1)))
		}
	}
}

// randomValues are few for each type, so that changes meet. The texts are those that an array's syntax must quote.
var randomValues = map[string][]string{
	"smallint": {"1", "2"}, "integer": {"1", "2", "-3"}, "bigint": {"1", "2", "3", "9223372036854775807"}, "double precision": {"0.1", "1e300"},
	"boolean": {"true", "false"}, "text": {"", "NULL", `a,"b}\`, "é "}, "bytea": {`\x`, `\x00`, `\x5c22ff`},
	"uuid":  {"00000000-0000-0000-0000-000000000001", "ffffffff-0000-0000-0000-000000000002"},
	"jsonb": {`{}`, `{"a": "b"}`}, "timestamp with time zone": {"2020-01-01", "-infinity"},
	"text[]": {`{}`, `{a,NULL}`}, "bigint[]": {`{}`, `{1,2}`},
}

// tableWorker inserts, updates and deletes random rows, keys included, in every table that the journal's worker does not rely on.
func (r *rig) tableWorker() worker {
	tables := r.texts(`SELECT name FROM archived_tables WHERE name <> ALL ($1) AND key <> '{one}' ORDER BY name`,
		[]string{"journal", "folds", "logs", "producers", "topics", "writers"})
	columns, types := map[string][]string{}, map[string][]string{}
	for _, table := range tables {
		const ofTable = ` FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND attgenerated = '' AND attname <> 'state' ORDER BY attnum`
		columns[table], types[table] = r.texts(`SELECT quote_ident(attname)`+ofTable, table), r.texts(`SELECT atttypid::regtype::text`+ofTable, table)
	}
	statement := func(rnd *rand.Rand) string {
		table := tables[rnd.IntN(len(tables))]
		var values []string
		for _, typ := range types[table] {
			values = append(values, "'"+randomValues[typ][rnd.IntN(len(randomValues[typ]))]+"'")
		}
		set, where := rnd.IntN(len(values)), rnd.IntN(len(values))
		few := fmt.Sprintf(`ctid IN (SELECT ctid FROM %s WHERE %s = %s LIMIT 2 FOR UPDATE SKIP LOCKED)`, table, columns[table][where], values[where])
		switch n := rnd.IntN(10); {
		case n < 6 || table == "slices" || table == "segments" && n < 9:
			if table == "slices" {
				values[0] = "-1" // No fold writes this partition.
			}
			return fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s) ON CONFLICT DO NOTHING`, table, strings.Join(columns[table], ", "), strings.Join(values, ", "))
		case n < 9:
			return fmt.Sprintf(`UPDATE %s SET %s = %s WHERE %s`, table, columns[table][set], values[set], few)
		}
		return fmt.Sprintf(`DELETE FROM %s WHERE %s`, table, few)
	}
	return func(ctx context.Context, rnd *rand.Rand) error {
		err := pgx.BeginFunc(ctx, r.db, func(tx pgx.Tx) error {
			// A transaction that stays open commits its notes after those with higher ids.
			_, err := tx.Exec(ctx, fmt.Sprintf(`SET LOCAL lock_timeout = '20ms'; %s; %s; SELECT pg_sleep(%f)`, statement(rnd), statement(rnd), rnd.Float64()/200))
			return err
		})
		const uniqueViolation, lockNotAvailable = "23505", "55P03"
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && slices.Contains([]string{uniqueViolation, lockNotAvailable}, refusal.Code) {
			return nil
		}
		return err
	}
}

// pairWorker keeps two rows of different tables equal, so that a state in which they differ is one that never existed.
func (r *rig) pairWorker(ctx context.Context, _ *rand.Rand) error {
	_, err := r.db.Exec(ctx, `
		WITH s AS (UPDATE security SET version = version + 1 RETURNING version) UPDATE producer_ids SET issued_through = 1000 + (TABLE s)`)
	return err
}

func TestCheckpointAndIncrementsEqualTheDatabaseUnderConcurrentChangesAndFaults(t *testing.T) {
	r := newRig(t)
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("-seed %d", seed)
	r.limits.partBytes, r.limits.partPause, r.limits.trust = 16<<10, testInterval/2, time.Hour
	r.limits.checkpointDue = func(b archive.Backlog) bool { return b.CheckpointBytes == 0 || b.Increments > 8 }
	topic := r.createTopic("orders", 8)
	for range 3 { // A table's worker may move a chunk's row to one of these numbers, so no commit must need them.
		r.store.Segments.NextSegment()
	}
	check(t, r.pairWorker(t.Context(), nil))
	// These take more than one page of a scan.
	r.exec(`INSERT INTO group_members SELECT 9, '', int4send(i), '' FROM generate_series(1, 2100) AS i`)
	r.flush()

	var mu sync.Mutex
	faults := rand.New(rand.NewPCG(seed, 0))
	r.bucket.onIncrement(func(create func() error) error {
		mu.Lock()
		defer mu.Unlock()
		switch faults.IntN(15) {
		case 0:
			return errInjected
		case 1:
			return errors.Join(create(), errInjected)
		}
		return create()
	})
	stops := []func() error{r.run(), r.run()}
	workers := []worker{r.journalWorker(topic), r.tableWorker(), r.tableWorker(), r.pairWorker}
	for phase := range uint64(4) {
		var stopWorkers []func() error
		for i, work := range workers {
			rnd := rand.New(rand.NewPCG(seed, 1+10*phase+uint64(i)))
			stopWorkers = append(stopWorkers, r.background(func(ctx context.Context) (err error) {
				for err == nil && pause.For(ctx, 2*time.Millisecond) {
					err = work(context.WithoutCancel(ctx), rnd)
				}
				return err
			}))
		}
		// The changes go on until a checkpoint that began among them is complete.
		began := r.progress().Number
		r.eventually("a new checkpoint is named", func() bool {
			survey, err := archive.NewSurvey(t.Context(), r.bucket.Bucket)
			check(t, err)
			r.settle()
			return survey.Checkpoints[0].Base > began
		})
		s := r.archived()
		if a, b := s["security"]["[01]"].integer("version"), s["producer_ids"]["[01]"].integer("issued_through"); a+1000 != b {
			t.Errorf("the archive has %d and %d, which no snapshot had", a, b)
		}
		for _, stop := range stopWorkers {
			check(t, stop())
		}
		r.settle()
		r.wantArchiveEqualsDatabase()
		check(t, stops[phase%2]())
		stops[phase%2] = r.run()
	}
	if n := r.number(`SELECT count(*) FROM archive_changes`); n > 0 {
		t.Errorf("%d notes are left", n)
	}

	plan, err := archive.NewPlan(t.Context(), r.bucket.Bucket)
	check(t, err)
	loaded := rigOn(t, r.bucket.Bucket)
	check(t, loaded.store.Snapshots.Load(t.Context(), plan.Read(t.Context(), r.bucket.Bucket), snapshot.Resume{}))
	loaded.wantArchiveEqualsDatabase()
}
