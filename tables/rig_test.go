package tables

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/gateway"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/registrytest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/catalog"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const patience = time.Minute

// A rig is a gateway on real Postgres and a folder, with a Kafka client. It reads tables with iceberg-go's own scan.
type rig struct {
	testing.TB
	postgres, dir string
	gateway       gateway.Info
	client        *kgo.Client
	admin         *kadm.Client
	store         *metadata.Store
	logged        lockedText
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return openRig(t, pgtest.Database(t))
}

func openRig(tb testing.TB, postgres string) *rig {
	r := &rig{TB: tb, postgres: postgres, dir: tb.TempDir()}
	r.startGateway("")
	r.openStore()
	return r
}

func (r *rig) openStore() {
	var err error
	r.store, err = metadata.OpenForOperator(r.Context(), metadata.Config{URL: r.postgres})
	r.check(err)
	r.Cleanup(r.store.Close)
}

func (r *rig) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&r.logged, nil)) }

func (r *rig) bucketURL() string { return bucket.Folder(r.dir) }

// background runs something until the test ends or stop is called.
func (r *rig) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := run(ctx); err != nil {
			r.logger().Error("stopped", "err", err)
		}
	})
	stop = func() {
		cancel()
		wg.Wait()
	}
	r.Cleanup(stop)
	return stop
}

func (r *rig) startGateway(spool string) {
	ready := make(chan gateway.Info, 1)
	r.background(func(ctx context.Context) error {
		return gateway.Run(ctx, gateway.Config{
			Postgres: r.postgres, Bucket: r.bucketURL(), Listen: []string{"127.0.0.1:0"}, HTTP: "127.0.0.1:0", DrainTimeout: time.Millisecond,
			Spool: spool, Logger: r.logger(), Ready: func(info gateway.Info) { ready <- info },
		})
	})
	r.eventually("the gateway is ready", func() bool { return len(ready) > 0 })
	r.gateway = <-ready
	r.client = r.newClient()
	r.admin = kadm.NewClient(r.client)
}

func (r *rig) newClient(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(r.gateway.Listeners...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond))...)
	r.check(err)
	r.Cleanup(client.Close)
	return client
}

func (r *rig) registry() registrytest.Client {
	return registrytest.Client{TB: r.TB, URL: "http://" + r.gateway.HTTP + "/registry"}
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v\n%s", err, r.logged.String())
	}
}

func (r *rig) exec(sql string) {
	r.Helper()
	conn, err := pgx.Connect(r.Context(), r.postgres)
	r.check(err)
	defer conn.Close(r.Context())
	_, err = conn.Exec(r.Context(), sql)
	r.check(err)
}

func (r *rig) want(what string, got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("%s:\n got %.2000s\nwant %.2000s\n%s", what, fmt.Sprint(got), fmt.Sprint(want), r.logged.String())
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain until %s\n%s", what, r.logged.String())
		}
	}
}

func (r *rig) topic(name string, partitions int32, mode string) {
	r.Helper()
	configs := map[string]*string{"iceberg.mode": &mode, "iceberg.commit.interval.ms": new("100")}
	_, err := r.admin.CreateTopic(r.Context(), partitions, -1, configs, name)
	r.check(err)
}

func (r *rig) configure(topic, name, value string) {
	r.Helper()
	answers, err := r.admin.AlterTopicConfigs(r.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	r.check(err)
	r.check(answers[0].Err)
}

func (r *rig) produce(records ...*kgo.Record) {
	r.Helper()
	r.check(r.client.ProduceSync(r.Context(), records...).FirstErr())
}

// keyed returns a record of partition 0 for each key.
func keyed(topic string, keys ...string) (records []*kgo.Record) {
	for _, key := range keys {
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte("value of " + key), Timestamp: time.Unix(1e9, 0)})
	}
	return records
}

func (r *rig) table(name string) catalog.Table {
	r.Helper()
	t, err := r.store.Catalog.ByName(r.Context(), name)
	r.check(err)
	return t
}

func (r *rig) open(t catalog.Table) *table.Table {
	r.Helper()
	opened, err := table.NewFromLocation(r.Context(), table.Identifier{t.Name}, t.Location, icebergio.LoadFSFunc(nil, t.Location), nil)
	r.check(err)
	return opened
}

// scan returns a text for each of a table's rows, sorted. It is the row's partition, offset and key, and the columns that are named.
func (r *rig) scan(t *table.Table, options []table.ScanOption, columns ...string) (all []string) {
	r.Helper()
	_, batches, err := t.Scan(options...).ToArrowRecords(r.Context())
	r.check(err)
	for b, err := range batches {
		r.check(err)
		for i := range int(b.NumRows()) {
			all = append(all, rowText(b, i, columns))
		}
	}
	slices.Sort(all)
	return all
}

func rowText(b arrow.RecordBatch, i int, columns []string) string {
	column := func(name string) arrow.Array { return b.Column(b.Schema().FieldIndices(name)[0]) }
	kafka := column("kafka").(*array.Struct)
	field := func(name string) arrow.Array {
		index, _ := kafka.DataType().(*arrow.StructType).FieldIdx(name)
		return kafka.Field(index)
	}
	text := fmt.Sprintf("%s/%s:%s", field("partition").ValueStr(i), field("offset").ValueStr(i), field("key").(*array.Binary).Value(i))
	for _, name := range columns {
		text += " " + column(name).ValueStr(i)
	}
	return text
}

func (r *rig) rows(name string, columns ...string) []string {
	r.Helper()
	return r.scan(r.open(r.table(name)), nil, columns...)
}

func (r *rig) wantRows(name string, want ...string) {
	r.Helper()
	slices.Sort(want)
	r.want("the rows of "+name, r.rows(name), want)
	r.want("the catalog's count of rows", r.table(name).Rows, len(want))
}

// files returns the paths of a table's files that match a pattern.
func (r *rig) files(t catalog.Table, pattern string) []string {
	found, err := filepath.Glob(filepath.Join(r.dir, t.Folder, pattern))
	r.check(err)
	return found
}

// dataFiles returns the data files of the table t.
func (r *rig) dataFiles() []table.FileScanTask {
	r.Helper()
	tasks, err := r.open(r.table("t")).Scan().PlanFiles(r.Context())
	r.check(err)
	return tasks
}

// A worker is a process that acts only when told to. It does not wait for the archive, and its grace period is over at once.
type worker struct {
	*scheduler
	rig    *rig
	hooked *hooked
}

func (r *rig) worker() *worker {
	store, err := metadata.Open(r.Context(), metadata.Config{URL: r.postgres, Logger: r.logger()})
	r.check(err)
	r.Cleanup(store.Close)
	at, err := bucket.Parse(r.bucketURL())
	r.check(err)
	h := &hooked{}
	h.Bucket, err = bucket.Open(r.Context(), at, bucket.Options{})
	r.check(err)
	p := newProcess(Config{SnapshotRetention: time.Hour, Logger: r.logger()}, store, h, at, nil)
	p.awaitArchive = func(context.Context) error { return nil }
	r.background(store.Follow)
	r.background(p.reader.Run)
	return &worker{newScheduler(p), r, h}
}

// due surveys as if every wait were over.
func (w *worker) due() []*job {
	w.rig.Helper()
	w.rig.check(w.store.Topics.Confirm(w.rig.Context(), time.Now()))
	for _, a := range w.agendas {
		a.retryAt, a.rest, a.behind = time.Time{}, 0, true
	}
	jobs, err := w.survey(w.rig.Context())
	w.rig.check(err)
	return jobs
}

// round does the work that is due, and returns how many jobs that was.
func (w *worker) round() int {
	w.rig.Helper()
	jobs := w.due()
	w.rig.check(w.launch(w.rig.Context(), jobs))
	w.jobs.Wait()
	return len(jobs)
}

// settle works until nothing is due.
func (w *worker) settle() {
	w.rig.Helper()
	for rounds := 0; w.round() > 0; rounds++ {
		if rounds == 20 {
			w.rig.Fatalf("the work does not end\n%s", w.rig.logged.String())
		}
	}
}

// hooked counts a bucket's requests, and lets a test act before one or fail it.
type hooked struct {
	bucket.Bucket
	requests atomic.Int64
	hook     atomic.Pointer[func(verb, key string) error]
}

func (h *hooked) on(hook func(verb, key string) error) { h.hook.Store(&hook) }

func (h *hooked) before(verb, key string) error {
	h.requests.Add(1)
	if hook := h.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(verb, key)
	}
	return nil
}

func (h *hooked) Put(ctx context.Context, key string, body []byte) error {
	return h.PutParts(ctx, key, [][]byte{body})
}

func (h *hooked) PutParts(ctx context.Context, key string, body [][]byte) error {
	if err := h.before("put", key); err != nil {
		return err
	}
	return h.Bucket.PutParts(ctx, key, body)
}

func (h *hooked) Get(ctx context.Context, key string) ([]byte, error) {
	if err := h.before("get", key); err != nil {
		return nil, err
	}
	return h.Bucket.Get(ctx, key)
}

func (h *hooked) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	if err := h.before("get", key); err != nil {
		return nil, err
	}
	return h.Bucket.GetRange(ctx, key, position, length)
}

func (h *hooked) List(ctx context.Context, folder string) iter.Seq2[bucket.Object, error] {
	h.requests.Add(1)
	return h.Bucket.List(ctx, folder)
}
