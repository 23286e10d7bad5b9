package tables

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/internal/testkit/golden"
	"github.com/silt/silt/internal/testkit/registrytest"
)

var errInjected = errors.New("an injected failure")

func TestATableHasExactlyTheCommittedRecordsFromTheOldestOn(t *testing.T) {
	r := newRig(t)
	r.topic("my.orders", 1, "off")
	r.produce(keyed("my.orders", "a", "b")...)
	w := r.worker()
	r.want("jobs while the mode is off", w.round(), 0)

	transactor := r.newClient(kgo.TransactionalID("x"))
	begin := func(keys ...string) {
		r.check(transactor.BeginTransaction())
		r.check(transactor.ProduceSync(t.Context(), keyed("my.orders", keys...)...).FirstErr())
	}
	begin("aborted")
	r.check(transactor.EndTransaction(t.Context(), kgo.TryAbort))
	begin("c")
	r.produce(keyed("my.orders", "d")...)
	r.configure("my.orders", "iceberg.mode", "raw")
	w.settle()
	r.wantRows("my_orders", "0/0:a", "0/1:b")

	r.check(transactor.EndTransaction(t.Context(), kgo.TryCommit))
	_, err := r.admin.CreatePartitions(t.Context(), 1, "my.orders")
	r.check(err)
	r.check(r.newClient().ProduceSync(t.Context(), &kgo.Record{Topic: "my.orders", Partition: 1, Key: []byte("e")}).FirstErr())
	r.worker().settle()
	r.wantRows("my_orders", "0/0:a", "0/1:b", "0/4:c", "0/5:d", "1/0:e")
}

func TestARecordIsWrittenOnceWhicheverRequestFails(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	w := r.worker()
	w.sizes.rowGroup, w.sizes.commit = 300, 1 // So that turns end inside a batch.
	var want []string
	for failAt := range int64(12) {
		var keys []string
		for range 3 {
			keys, want = append(keys, "k"), append(want, fmt.Sprintf("0/%d:k", len(want)))
		}
		r.produce(keyed("t", keys...)...)
		first := w.hooked.requests.Load()
		w.hooked.on(func(string, string) error {
			if w.hooked.requests.Load() == first+2*failAt+1 {
				return errInjected
			}
			return nil
		})
		w.settle()
	}
	r.wantRows("t", want...)
	r.want("failures were met", strings.Contains(r.logged.String(), errInjected.Error()), true)
}

func TestAPausedProcessCannotCommitOverItsSuccessor(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	r.produce(keyed("t", "a")...)
	paused, successor := r.worker(), r.worker()
	paused.settle()
	r.produce(keyed("t", "b")...)
	stale := paused.due()[0]
	f := folder{table: stale.table, bucket: paused.bucket, location: paused.location}
	before, err := f.load(t.Context(), stale.table.Version)
	r.check(err)

	r.produce(keyed("t", "c")...)
	successor.settle()
	// Even with the lease in hand, a version that does not follow the catalog's is refused.
	lease, _, err := paused.store.Catalog.Take(t.Context(), stale.table.ID)
	r.check(err)
	_, err = (&turn{process: paused.process, folder: f, lease: lease, current: before}).append(t.Context(), stale.extent)
	r.want("the stale commit fails", err != nil, true)
	r.wantRows("t", "0/0:a", "0/1:b", "0/2:c")
}

// order returns a record of a schema whose fields are all ints.
func order(key string, schemaID int, fields ...int64) *kgo.Record {
	value := binary.BigEndian.AppendUint32([]byte{0}, uint32(schemaID))
	for _, f := range fields {
		value = binary.AppendVarint(value, f)
	}
	return &kgo.Record{Topic: "t", Key: []byte(key), Value: value, Timestamp: time.Unix(1e9, 0)}
}

func TestATableFollowsItsSchemaAndKeepsBadRecordsThroughMerges(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "schema")
	first := r.registry().Register("t-value", registrytest.Body(registrytest.Record("a")))
	second := r.registry().Register("t-value", registrytest.Body(`{"type":"record","name":"Order","fields":[{"name":"a","type":"long"},
		{"name":"b","type":"int","default":0}, {"name":"m","type":{"type":"map","values":{"type":"array","items":"int"}},"default":{}},
		{"name":"at","type":{"type":"long","logicalType":"time-micros"},"default":0},
		{"name":"d","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}],"default":null},
		{"name":"u","type":["null",{"type":"string","logicalType":"uuid"}],"default":null}]}`))
	wide := func(key string, a, b int64) *kgo.Record { return order(key, second, a, b, 1, 0, 1, 9, 0, 0, 5, 0, 0) }
	w := r.worker()
	for _, records := range [][]*kgo.Record{
		{order("old", first, 1)},
		{order("old", first, 2), wide("new", 1<<40, 3)},
		{order("unknown", 999)},
		{order("short", first)},
		{wide("new", 4, 5)},
	} {
		r.produce(records...)
		w.settle()
	}
	r.want("data files", len(r.dataFiles()), 1)
	r.want("rows", r.rows("t", "a", "b"), []string{
		"0/0:old 1 (null)", "0/1:old 2 (null)", "0/2:new 1099511627776 3", "0/3:unknown (null) (null)", "0/4:short (null) (null)", "0/5:new 4 5",
	})
	r.want("a map of lists", r.rows("t", "m")[5], `0/5:new [{"key":"","value":[9]}]`)
	r.want("the reason is kept", strings.Contains(r.rows("t", "undecodable")[3], "999"), true)
	r.want("undecodable rows", r.table("t").Undecodable, 2)
}

func TestARegistryThatCannotBeReadMakesNoRecordUndecodable(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "schema")
	id := r.registry().Register("t-value", registrytest.Body(registrytest.Record("a")))
	var version struct{ GUID uuid.UUID }
	r.check(json.Unmarshal([]byte(r.registry().Want("GET /subjects/t-value/versions/1", "", http.StatusOK)), &version))
	byGUID := &kgo.Record{Topic: "t", Value: []byte{16}, Headers: []kgo.RecordHeader{{Key: serde.ValueHeader, Value: append([]byte{1}, version.GUID[:]...)}}}
	r.produce(order("k", id, 7), byGUID)
	w := r.worker()
	r.exec(`ALTER TABLE schemas RENAME COLUMN packed TO away`)
	w.round()
	r.want("rows", r.table("t").Rows, 0)
	r.want("the problem is reported", strings.Contains(r.table("t").Problem, "read schema"), true)

	r.exec(`ALTER TABLE schemas RENAME COLUMN away TO packed`)
	w.settle()
	r.want("rows", r.rows("t", "a"), []string{"0/0:k 7", "0/1: 8"})
	r.want("the problem", r.table("t").Problem, "")
}

func TestOffsetsThatExpiredFirstAreReportedAndTheTableOutlivesTheRest(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	trim := func(before int64) {
		var offsets kadm.Offsets
		offsets.AddOffset("t", 0, before, -1)
		answers, err := r.admin.DeleteRecords(t.Context(), offsets)
		r.check(errors.Join(err, answers.Error()))
	}
	r.produce(keyed("t", "before the table", "a")...)
	trim(1)
	w := r.worker()
	w.settle()
	r.want("expired", r.table("t").Expired, 0)

	r.produce(keyed("t", "lost", "lost", "b")...)
	trim(4)
	w.settle()
	r.wantRows("t", "0/1:a", "0/4:b")
	r.want("expired", r.table("t").Expired, 2)
	r.want("gauges", *w.metrics.tables.Load(), []figures{{table: "t", rows: 2, expired: 2}})
	r.want("it is logged", strings.Contains(r.logged.String(), "table=t offsets=2"), true)
}

func TestRowsArePartitionedByDayAndWildTimestampsShareAFile(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	w := r.worker()
	const records, dayMillis = 1000, 24 * 60 * 60 * 1000
	at := func(millis int64) *kgo.Record { return &kgo.Record{Topic: "t", Timestamp: time.UnixMilli(millis)} }
	r.produce(at(5*dayMillis-1), at(5*dayMillis), at(6*dayMillis-1))
	w.settle()
	var days []string
	for _, task := range r.dataFiles() {
		days = append(days, fmt.Sprint(dayOfFile(task.File), "x", task.File.Count()))
	}
	slices.Sort(days)
	r.want("days and their rows", days, []string{"4x1", "5x2"})

	for round := range int64(2) {
		var wild []*kgo.Record
		for i := range int64(records) {
			wild = append(wild, at((10+round*records+i)*dayMillis))
		}
		r.produce(wild...)
		w.settle()
	}
	r.want("rows", len(r.rows("t")), 3+2*records)
	if files := len(r.dataFiles()); files > freeDays+3 {
		t.Errorf("the table has %d data files", files)
	}
	oneDay := iceberg.EqualTo(iceberg.Reference("kafka.timestamp"), iceberg.Timestamp(int64(900*dayMillis*1000)))
	r.want("a stray row is found by its time", len(r.scan(r.open(r.table("t")), []table.ScanOption{table.WithRowFilter(oneDay)})), 1)
}

func TestAFileIsNotSkippedForAValueThatIsTooLongForItsStatistics(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	w := r.worker()
	w.sizes.rowGroup = 1
	long := strings.Repeat("z", 5000)
	r.produce(keyed("t", "a", long)...)
	w.settle()
	file := r.dataFiles()[0].File
	schema := r.open(r.table("t")).Schema()
	key, _ := schema.FindFieldByName("kafka.key")
	offset, _ := schema.FindFieldByName("kafka.offset")
	r.want("the key's upper bound", file.UpperBoundValues()[key.ID], []byte(nil))
	r.want("the offset's upper bound", file.UpperBoundValues()[offset.ID], binary.LittleEndian.AppendUint64(nil, 1))
}

func TestTablesAreNeitherDeletedNorMixed(t *testing.T) {
	r := newRig(t)
	w := r.worker()
	r.topic("a.b", 1, "raw")
	r.produce(keyed("a.b", "first")...)
	w.settle()
	_, err := r.admin.DeleteTopic(t.Context(), "a.b")
	r.check(err)
	w.settle()
	r.wantRows("a_b", "0/0:first")

	r.topic("a_b", 1, "raw")
	r.produce(keyed("a_b", "second")...)
	w.settle()
	r.configure("a_b", "iceberg.mode", "off")
	r.produce(keyed("a_b", "third")...)
	w.settle()
	r.wantRows("a_b", "0/0:second")
	r.configure("a_b", "iceberg.mode", "schema")
	w.settle()

	tables, err := r.store.Catalog.All(t.Context())
	r.check(err)
	var all []string
	for _, found := range tables {
		all = append(all, fmt.Sprint(found.Mode, r.rows(found.Name)))
	}
	slices.Sort(all)
	r.want("tables", all, []string{"raw[0/0:first]", "raw[0/0:second]", "schema[0/0:second 0/1:third]"})
}

func TestProgressOfVersion1StaysReadable(t *testing.T) {
	p := progress{Version: 1, Next: append(progress{}.over(1).Next, 1_000_000_000_007), Undecodable: 2, Expired: 3}
	read, err := parseProgress(string(golden.Check(t, "progress-v1.json", []byte(p.String()))))
	if err != nil || read.String() != p.String() {
		t.Errorf("got %v, %v", read, err)
	}
	if _, err := parseProgress(`{"version":2}`); err == nil {
		t.Error("a later version was read")
	}
}
