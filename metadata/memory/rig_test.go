package memory_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/memory"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const roll = 7

// A rig is a database that can be set back in place, and three gateways. They refresh only when a test asks, so it decides what each
// has seen.
type rig struct {
	*dbtest.Database
	a, b, c *storetest.Process
	healer  *metadata.Store
}

func newRig(tb testing.TB) *rig {
	r := &rig{Database: dbtest.New(tb)}
	r.a, r.b, r.c = r.start(), r.start(), r.start()
	r.healer = r.a.ForRecovery()
	dbtest.Check(r, r.healer.Segments.RegisterWriter(r.Context()))
	return r
}

func (r *rig) start() *storetest.Process {
	return &storetest.Process{TB: r, Store: storetest.OpenIdle(r, metadata.Config{URL: r.URL})}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (r *rig) refresh(processes ...*storetest.Process) {
	for _, p := range processes {
		dbtest.Check(r, p.Views.Refresh(r.Context()))
	}
}

func (r *rig) change(p *storetest.Process, change journal.TopicChange) {
	r.Helper()
	dbtest.Check(r, p.Topics.ChangeOne(r.Context(), change))
	r.refresh(r.a, r.b, r.c)
}

func (r *rig) createTopic(p *storetest.Process, name string, partitions int) *journal.Topic {
	r.change(p, journal.Creation(journal.NewTopic{Name: name, Partitions: partitions, ReplicationFactor: 1}))
	return p.Topics.ByName(name)
}

// newGroup stores a group, and returns the fence of its first generation.
func (r *rig) newGroup(p *storetest.Process, id string) groups.Fence {
	fence := groups.Fence{Group: id, Claim: must(p.Groups.TakeOver(r.Context(), []ledger.Shard{groups.SlotOf(id)}))[0], Generation: 1}
	r.write(p, fence, groups.Write{ID: id, State: &groups.StoredGroup{Generation: 1, Header: []byte("new")}})
	return fence
}

func (r *rig) write(p *storetest.Process, fence groups.Fence, w groups.Write) {
	r.Helper()
	if fenced := must(p.Groups.Write(r.Context(), []groups.Claim{fence.Claim}, []groups.Write{w})); len(fenced) > 0 {
		r.Fatalf("the write to group %q was fenced", w.ID)
	}
}

func offsetAt(t *journal.Topic, partition int, offset ledger.Offset) map[groups.TopicPartition]*groups.CommittedOffset {
	return map[groups.TopicPartition]*groups.CommittedOffset{{Topic: t.ID, Partition: int32(partition)}: {Offset: offset}}
}

// A backup is the contents of the tables at one moment.
type backup struct {
	tables   map[string][]byte
	sequence int64
}

func (r *rig) texts(sql string) []string {
	return must(pgx.CollectRows(must(r.Conn.Query(r.Context(), sql)), pgx.RowTo[string]))
}

// backUp leaves out the incarnation, so that the database stays open when it is rewound.
func (r *rig) backUp() backup {
	b := backup{tables: map[string][]byte{}}
	r.Exec(`BEGIN ISOLATION LEVEL REPEATABLE READ`)
	for _, table := range r.texts(`SELECT tablename::text FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'incarnation'`) {
		var rows bytes.Buffer
		must(r.Conn.PgConn().CopyTo(r.Context(), &rows, "COPY "+table+" TO STDOUT"))
		b.tables[table] = rows.Bytes()
	}
	b.sequence = r.Number(`SELECT last_value FROM offset_order`)
	r.Exec(`COMMIT`)
	return b
}

func (r *rig) rewind(b backup) {
	r.Exec(`BEGIN; SET LOCAL session_replication_role = replica`)
	for table, rows := range b.tables {
		r.Exec("DELETE FROM " + table)
		must(r.Conn.PgConn().CopyFrom(r.Context(), bytes.NewReader(rows), "COPY "+table+" FROM STDIN"))
	}
	r.Exec(`SELECT setval('offset_order', $1)`, b.sequence)
	r.Exec(`COMMIT`)
}

// heal replays the survivors' memories. Any of the three gateways that is not among them is silent.
func (r *rig) heal(survivors ...*storetest.Process) memory.Outcome {
	r.Helper()
	for _, p := range survivors {
		dbtest.Check(r, p.Memory.Deposit(r.Context(), roll))
	}
	outcome, err := r.healer.Memory.Replay(r.Context(), roll, len(survivors) < 3)
	dbtest.Check(r, err)
	return outcome
}

func (r *rig) missing(p *storetest.Process) bool { return must(p.Memory.Missing(r.Context())) }

func (r *rig) fold() {
	dbtest.Check(r, r.healer.Index.Fold(r.Context(), func(ledger.Shard, time.Duration) bool { return true }))
}

// logs folds the journal, and returns each partition's slices.
func (r *rig) logs() map[ledger.PartitionID][]ledger.Slice {
	r.fold()
	logs := map[ledger.PartitionID][]ledger.Slice{}
	var id ledger.PartitionID
	var packed []byte
	rows := must(r.Conn.Query(r.Context(), `SELECT partition_id, packed FROM slices ORDER BY end_offset`))
	must(pgx.ForEachRow(rows, []any{&id, &packed}, func() error {
		logs[id] = append(logs[id], must(ledger.UnpackSlices(packed))...)
		return nil
	}))
	return logs
}

// state describes all that the database has decided. It compares every archived table, so a later one that is not remembered fails the
// tests once their workload writes to it. It leaves out times, the leases, how the folds have cut the logs into rows, and which
// offsets are in blocks.
func (r *rig) state() (lines []string) {
	for id, log := range r.logs() {
		for _, s := range log {
			lines = append(lines, fmt.Sprintf("partition %d: %+v", id, s))
		}
	}
	for _, table := range r.texts(`SELECT name FROM archived_tables WHERE name NOT IN ('journal', 'slices', 'gateways', 'offset_blocks')`) {
		rows := table
		if table == "group_offsets" {
			rows = `(TABLE group_offsets UNION ALL SELECT o.* FROM offset_blocks AS b, offsets_in(b) AS o)`
		}
		lines = append(lines, r.texts(`SELECT '`+table+`: ' || (
			SELECT jsonb_object_agg(key, CASE WHEN key ~ '_at$|_from$|_since$' THEN to_jsonb(value = 'null') ELSE value END)
			FROM jsonb_each(to_jsonb(t) - 'ordinal'))::text FROM `+rows+` AS t`)...)
	}
	return lines
}

func (r *rig) wantState(want []string) {
	r.Helper()
	count := map[string]int{}
	for _, line := range want {
		count[line]++
	}
	for _, line := range r.state() {
		count[line]--
	}
	for _, line := range slices.Sorted(maps.Keys(count)) {
		if count[line] > 0 {
			r.Errorf("lost %s", line)
		} else if count[line] < 0 {
			r.Errorf("made up %s", line)
		}
	}
	if r.Failed() {
		r.FailNow()
	}
}

// A producer is a transactional producer under KIP-890's protocol.
type producer struct {
	id string
	ledger.Sender
	sequences map[ledger.Partition]int32
}

func (r *rig) newProducer(p *storetest.Process, id string) *producer {
	identity := must(p.Transactions.Init(r.Context(), id, ledger.Nobody, 60_000))
	return &producer{id: id, Sender: ledger.Sender{Identity: identity, Implicit: true}, sequences: map[ledger.Partition]int32{}}
}

func (tp *producer) batch(partition ledger.Partition) ledger.Batch {
	b := storetest.Sequenced(partition, tp.sequences[partition])
	b.Producer, b.Epoch, b.Transaction = tp.Producer, tp.Epoch, &ledger.Membership{ID: tp.id, Implicit: true}
	tp.sequences[partition]++
	return b
}

func (tp *producer) end(p *storetest.Process, commit bool) {
	tp.Identity = must(p.Transactions.End(p.Context(), tp.id, tp.Sender, commit))
	clear(tp.sequences)
}

func (tp *producer) commitOffsets(p *storetest.Process, fence groups.Fence, t *journal.Topic, partition int, offset ledger.Offset) {
	dbtest.Check(p, p.Transactions.CommitOffsets(p.Context(), tp.id, tp.Sender, fence, offsetAt(t, partition, offset)))
}
