package sink_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/cluster/audit"
	"github.com/silt/silt/compactor"
	"github.com/silt/silt/gateway"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/wire"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/mirrors"
	"github.com/silt/silt/mirror/sink"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	patience = time.Minute
	longAgo  = 1_600_000_000_000 // The timestamp of the record at offset 0. Each later one is a millisecond newer.
)

var quiet = slog.New(slog.DiscardHandler)

// A rig is a mirror's side of a cluster. The tests play the source, by making its batches.
type rig struct {
	*testing.T
	cluster.Connection
	postgres, bucket string
	broker           string // Empty until a gateway is started.
	writer           *sink.Writer
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return connect(t, pgtest.Database(t), "file://"+t.TempDir())
}

func connect(t *testing.T, postgres, bucket string) *rig {
	r := &rig{T: t, postgres: postgres, bucket: bucket}
	r.Connection = must(cluster.Connect(t.Context(), cluster.Endpoints{Postgres: postgres, Bucket: bucket, Logger: quiet}))
	t.Cleanup(r.Store.Close)
	r.run(r.Store.Follow)
	r.writer = r.newWriter(sink.Config{})
	return r
}

// story runs a parallel subtest on the same cluster.
func (r *rig) story(name string, tell func(*rig)) {
	r.Run(name, func(t *testing.T) {
		t.Parallel()
		own := *r
		own.T = t
		tell(&own)
	})
}

func (r *rig) run(part func(context.Context) error) {
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := part(r.Context()); err != nil && r.Context().Err() == nil {
			r.Error(err)
		}
	})
	r.Cleanup(wg.Wait)
}

func (r *rig) newWriter(cfg sink.Config) *sink.Writer {
	if cfg.Bucket == nil {
		cfg.Bucket = r.Bucket
	}
	cfg.Store, cfg.FlushInterval, cfg.Logger = r.Store, time.Millisecond, quiet
	w := sink.NewWriter(cfg)
	r.run(w.Run)
	return w
}

func (r *rig) startGateway() {
	ready := make(chan gateway.Info, 1)
	r.run(func(ctx context.Context) error {
		return gateway.Run(ctx, gateway.Config{
			Postgres: r.postgres, Bucket: r.bucket, Listen: []string{"127.0.0.1:0"}, HTTP: "127.0.0.1:0", Logger: quiet,
			FlushInterval: time.Millisecond, DrainTimeout: time.Millisecond, Ready: func(info gateway.Info) { ready <- info },
		})
	})
	select {
	case info := <-ready:
		r.broker = info.Listeners[0]
	case <-time.After(patience):
		r.Fatal("the gateway did not start")
	}
}

func (r *rig) startCompactor() {
	r.run(func(ctx context.Context) error {
		return compactor.Run(ctx, compactor.Config{
			Postgres: r.postgres, Bucket: r.bucket, HTTP: "127.0.0.1:0", Interval: 50 * time.Millisecond, Logger: quiet,
		})
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (r *rig) wantError(what string, got, want error) {
	r.Helper()
	if !errors.Is(got, want) {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (r *rig) check(err error) {
	r.Helper()
	r.wantError("error", err, nil)
}

func wantEqual[T any](r *rig, what string, got, want T) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (r *rig) create(name string, configs topicconfig.Overrides) *journal.Topic {
	r.Helper()
	topic := journal.NewTopic{Name: name, Partitions: 1, ReplicationFactor: 1, Configs: configs}
	r.check(r.Store.Mirrors.Create(r.Context(), topic, journal.Source{Cluster: "source", TopicID: [16]byte{1}}))
	return r.Store.Topics.ByName(name)
}

// open returns a cursor for a topic's first partition.
func (r *rig) open(t *journal.Topic) *sink.Cursor { return must(r.writer.Open(r.Context(), t))[0] }

// add copies batches, waits for their commit, and returns the error that has ended the cursor, if any has.
func (r *rig) add(c *sink.Cursor, start ledger.Offset, batches ...[]byte) error {
	if err := r.writer.Add(r.Context(), c, sink.Fetched{Records: slices.Concat(batches...), Start: start}); err != nil {
		return err
	}
	r.check(r.writer.Flush(r.Context()))
	_, err := c.Position()
	return err
}

// count runs a statement that returns one number.
func (r *rig) count(sql string, args ...any) (n int) {
	r.Helper()
	conn := must(pgx.Connect(r.Context(), r.postgres))
	defer conn.Close(r.Context())
	r.check(conn.QueryRow(r.Context(), sql, args...).Scan(&n))
	return n
}

func (r *rig) progress(t *journal.Topic) mirrors.Progress {
	return must(r.Store.Mirrors.StatusOf(r.Context(), t))[0].Progress[0]
}

// wantLog checks the start, the stable offset and the head of a topic's first partition.
func (r *rig) wantLog(t *journal.Topic, want ...ledger.Offset) {
	r.Helper()
	p := r.progress(t)
	wantEqual(r, "start, stable offset and head", []ledger.Offset{p.Start, p.Stable, p.Head}, want)
}

// records returns a batch of the source's, from leader epoch 7, with one record for each key.
func records(base int64, keys ...string) wire.Batch {
	all := make([]wire.Record, len(keys))
	for i, key := range keys {
		all[i] = wire.Record{Timestamp: longAgo + base + int64(i), Key: []byte(key), Value: []byte("value")}
	}
	b := wire.NewBatch(wire.Uncompressed, all...)
	b.FirstOffset, b.PartitionLeaderEpoch = base, 7
	return b
}

func plain(base int64, keys ...string) []byte { return records(base, keys...).Bytes() }

func transactional(producer, base int64, keys ...string) []byte {
	const flag = 0x10
	b := records(base, keys...).From(producer, 3, int32(base))
	b.Attributes |= flag
	return b.Bytes()
}

func at(offset int64, b batch.Batch) []byte {
	b.SetBaseOffset(offset)
	return b
}

func commit(producer, offset int64) []byte {
	return at(offset, batch.Marker(producer, 3, true, longAgo))
}

func abort(producer, offset int64) []byte {
	return at(offset, batch.Marker(producer, 3, false, longAgo))
}

func (r *rig) client(opts ...kgo.Opt) *kgo.Client {
	c := must(kgo.NewClient(append(opts, kgo.SeedBrokers(r.broker), kgo.FetchMaxWait(100*time.Millisecond))...))
	r.Cleanup(c.Close)
	return c
}

// consumer reads a topic's first partition at read_committed, and fails rather than reset its offset.
func (r *rig) consumer(t *journal.Topic, from int64) *kgo.Client {
	return r.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.Name: {0: kgo.NewOffset().At(from)}}))
}

// poll reads until it has a record with the given key.
func (r *rig) poll(c *kgo.Client, last string) (all []*kgo.Record) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	for len(all) == 0 || string(all[len(all)-1].Key) != last {
		fetches := c.PollRecords(ctx, 1)
		r.check(fetches.Err())
		all = append(all, fetches.Records()...)
	}
	return all
}

// read returns the offsets and keys from an offset on, up to the record with the given key.
func (r *rig) read(t *journal.Topic, from int64, last string) (seen string) {
	r.Helper()
	c := r.consumer(t, from)
	defer c.Close()
	for _, record := range r.poll(c, last) {
		seen += fmt.Sprintf(" %d:%s", record.Offset, record.Key)
	}
	return seen[1:]
}

type noProgress struct{}

func (noProgress) Begin(string, int64) {}
func (noProgress) Advance(int64)       {}

// findings returns what a deep check finds.
func (r *rig) findings() (found []string) {
	must(audit.Check(r.Context(), audit.Cluster{Store: r.Store, Bucket: r.Bucket}, audit.Options{
		Deep: true, Progress: noProgress{}, CheckGroup: gateway.CheckGroup, Found: func(damage string) { found = append(found, damage) },
	}))
	return found
}
