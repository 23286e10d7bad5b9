package metadata

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const batchBytes = 100

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantEqual[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("timed out waiting until %s", what)
		}
	}
}

// A database is a migrated one, and a connection of the test's own to it.
type database struct {
	testing.TB
	url  string
	conn *pgx.Conn
}

func newDatabase(tb testing.TB) *database {
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	db := &database{TB: tb, url: pgtest.Database(tb)}
	check(tb, Migrate(tb.Context(), Config{URL: db.url}))
	db.conn = db.connect()
	return db
}

func (db *database) connect() *pgx.Conn {
	conn, err := pgx.Connect(db.Context(), db.url)
	check(db, err)
	db.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (db *database) exec(sql string, args ...any) {
	db.Helper()
	_, err := db.conn.Exec(db.Context(), sql, args...)
	check(db, err)
}

func (db *database) number(sql string, args ...any) (n int64) {
	db.Helper()
	check(db, db.conn.QueryRow(db.Context(), sql, args...).Scan(&n))
	return n
}

func (db *database) awaitBackend(condition string) {
	db.Helper()
	eventually(db, "a backend has "+condition, func() bool {
		return db.number(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND `+condition) > 0
	})
}

// A process is a Store that looks at Postgres and ends stalled transactions, and leaves every other chore to the test.
type process struct {
	testing.TB
	*Store
	stop func()
}

func (db *database) start() *process { return db.startAt(db.url) }

func (db *database) startBehindProxy() (*process, *netfault.Proxy) {
	proxy := netfault.New(db, pgtest.Addr(db.url))
	return db.startAt(pgtest.Via(db.url, proxy.Addr())), proxy
}

func (db *database) startAt(url string) *process {
	s, err := Open(db.Context(), Config{URL: url, Logger: slog.New(slog.DiscardHandler)})
	check(db, err)
	ctx, cancel := context.WithCancel(db.Context())
	var wg sync.WaitGroup
	wg.Go(func() { _ = s.keepLooking(ctx) })
	wg.Go(func() { _ = s.every(ctx, "end stalled transactions", time.Second, s.endStalled) })
	p := &process{TB: db, Store: s, stop: func() { cancel(); wg.Wait() }}
	db.Cleanup(func() { p.stop(); s.Close() })
	return p
}

func (p *process) createTopic(name string, partitions int) *Topic {
	p.Helper()
	_, err := p.CreateTopic(p.Context(), NewTopic{Name: name, Partitions: partitions, ReplicationFactor: 1})
	check(p, err)
	return p.Topic(name)
}

func (p *process) deleteTopic(t *Topic) {
	p.Helper()
	changes := []TopicChange{Deletion(t.ID)}
	p.ChangeTopics(p.Context(), changes, false)
	check(p, changes[0].Err)
}

func (p *process) newPartition() ledger.Partition { return p.createTopic("orders", 1).Partitions[0] }

func plain(partition ledger.Partition) ledger.Batch {
	return ledger.Batch{Partition: partition, Length: batchBytes, Count: 1, Producer: -1}
}

func sequenced(partition ledger.Partition, sequence int32) ledger.Batch {
	return ledger.Batch{Partition: partition, Length: batchBytes, Count: 1, Sequence: sequence}
}

func (p *process) chunk(batches ...ledger.Batch) []ledger.Chunk {
	for i := range batches {
		batches[i].Position, batches[i].Stream = int64(i)*batchBytes, uint64(i)
	}
	return []ledger.Chunk{{Segment: p.NextSegment(), Bytes: int64(len(batches)) * batchBytes, Batches: batches}}
}

func (p *process) try(batches ...ledger.Batch) ([][]ledger.Verdict, error) {
	return p.Commit(p.Context(), p.chunk(batches...), func() {})
}

func (p *process) want(b ledger.Batch, outcome ledger.Outcome, offset ledger.Offset) {
	p.Helper()
	verdicts, err := p.try(b)
	check(p, err)
	if v := verdicts[0][0]; v.Outcome != outcome || v.Offset != offset {
		p.Fatalf("got outcome %d at offset %d, want %d at %d", v.Outcome, v.Offset, outcome, offset)
	}
}

func (p *process) confirmed(partition ledger.Partition) LogState {
	p.Helper()
	logs, err := p.ConfirmedLogs(p.Context(), []ledger.Partition{partition}, time.Now())
	check(p, err)
	return logs[0]
}

// slices reads a whole partition as a fetch would, and fails at a gap.
func (p *process) slices(partition ledger.Partition) (all []ledger.Slice) {
	p.Helper()
	log := p.confirmed(partition)
	check(p, log.Err)
	for next := log.Start; next < log.Head; {
		runs, err := p.Locate(p.Context(), []Lookup{{Partition: partition.ID, Log: log.Log, Offset: next, Bytes: 1 << 20}})
		check(p, err)
		if len(runs[0]) == 0 {
			p.Fatalf("no slice holds offset %d", next)
		}
		for _, s := range runs[0] {
			if s.Start != next {
				p.Fatalf("offset %d is followed by %d", next, s.Start)
			}
			all, next = append(all, s), s.End
		}
	}
	return all
}

func (p *process) foldShard(partition ledger.Partition) {
	p.Helper()
	check(p, p.fold(p.Context(), partition.Shard))
}

func everyShard(ledger.Shard) bool { return true }
func noShard(ledger.Shard) bool    { return false }
