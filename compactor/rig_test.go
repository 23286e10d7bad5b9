package compactor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/snapshot"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// Any retention drops a record with the timestamp ancient, and none drops one with the timestamp future.
const ancient, future int64 = 1000, 1 << 45

// A rig is a gateway's write and read paths on real Postgres, and compactors that act only when told to.
type rig struct {
	testing.TB
	url     string
	db      *pgxpool.Pool
	objects *memory
	reads   *hooked
	store   *metadata.Store
	reader  *reader.Reader
	shards  []ledger.Shard
	logged  lockedText
}

type lockedText struct {
	sync.Mutex
	strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.Builder.Write(p)
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return openRig(t)
}

func openRig(t testing.TB) *rig {
	r := &rig{TB: t, url: pgtest.Database(t), objects: &memory{objects: map[string][]byte{}}}
	r.check(metadata.Migrate(t.Context(), metadata.Config{URL: r.url}))
	var err error
	r.db, err = pgxpool.New(t.Context(), r.url)
	r.check(err)
	t.Cleanup(r.db.Close)
	r.store, r.reads = r.open(), &hooked{memory: r.objects}
	_, err = cluster.Bind(t.Context(), r.store.Binding, r.objects)
	r.check(err)
	// Without a cache, so that every read needs its objects.
	r.reader = reader.New(reader.Config{Views: r.store.Views, Index: r.store.Index, Bucket: r.reads, Logger: r.logger()})
	r.background(r.reader.Run)
	return r
}

func (r *rig) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&r.logged, nil)) }

func (r *rig) open() *metadata.Store {
	store, err := metadata.Open(r.Context(), metadata.Config{URL: r.url, Logger: r.logger()})
	r.check(err)
	r.Cleanup(store.Close)
	r.background(store.Follow)
	return store
}

func (r *rig) background(run func(context.Context) error) {
	var wg sync.WaitGroup
	wg.Go(func() { _ = run(r.Context()) })
	r.Cleanup(wg.Wait)
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) want(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s: got %v, want %v\n%s", what, got, want, r.logged.String())
	}
}

func (r *rig) number(sql string, args ...any) (n int) {
	r.Helper()
	r.check(r.db.QueryRow(r.Context(), sql, args...).Scan(&n))
	return n
}

func (r *rig) exec(sql string) {
	r.Helper()
	_, err := r.db.Exec(r.Context(), sql)
	r.check(err)
}

// A worker is a compactor with tiny sizes, whose waits are all over at once.
type worker struct {
	*compactor
	*hooked
	rig *rig
}

func (r *rig) worker() *worker {
	h := &hooked{memory: r.objects}
	c := newCompactor(Config{Interval: time.Nanosecond, Logger: r.logger()}, r.open(), h, nil)
	c.sizes = sizes{
		fullSlice: 2000, largeSlice: 1 << 20, segment: 6000, roundBytes: 1 << 20, roundRows: 1000, keys: 1 << 20, spill: 1 << 30, draftRows: 3,
	}
	c.turn, c.spillFolder = time.Hour, r.TempDir()
	c.shards.Store(&r.shards)
	w := &worker{c, h, r}
	c.awaitArchive = w.archive
	return w
}

// archive writes an increment, as the archiver of a running compactor would. The hooks do not see that write.
func (w *worker) archive(ctx context.Context) error {
	var b bucket.Bucket = w.rig.objects
	if w.bucket != bucket.Bucket(w.hooked) {
		b = w.bucket
	}
	if _, err := w.store.Snapshots.Request(ctx, snapshot.ToDelete); err != nil {
		return err
	}
	return archiver.New(archiver.Config{Store: w.store, Bucket: b, MakeRoom: w.reserve.WriteSmall, Logger: w.log}).Flush(ctx)
}

func (w *worker) round() { w.compactor.round(w.rig.Context()) }

func (w *worker) collect() {
	w.collectGarbage(w.rig.Context(), "delete dead segments", w.deleteDead)
	w.collectGarbage(w.rig.Context(), "delete orphans", w.deleteOrphans)
}

func (w *worker) use(b bucket.Bucket) { w.bucket, w.reserve = b, cluster.NewReserve(b) }

// runUntilIdle works until a few rounds in a row have changed nothing in the index or the bucket.
func (w *worker) runUntilIdle() {
	w.rig.Helper()
	for rounds, quiet := 0, 0; quiet < 3; rounds++ {
		if rounds == 100 {
			w.rig.Fatal("the compactor does not come to rest")
		}
		before := w.keys("")
		w.round()
		w.collect()
		quiet++
		if !slices.Equal(before, w.keys("")) {
			quiet = 0
		}
	}
}

// topic creates a topic of one partition. configs are pairs of a name and a value. Unless they say otherwise,
// retention is off, and segment.ms is so short that a recent commit does not keep an old record.
func (r *rig) topic(name string, configs ...string) ledger.Partition {
	r.Helper()
	o := topicconfig.Overrides{"retention.ms": "-1", "segment.ms": "1"}
	for pair := range slices.Chunk(configs, 2) {
		o[pair[0]] = pair[1]
	}
	_, err := r.store.Topics.Create(r.Context(), journal.NewTopic{Name: name, Partitions: 1, Configs: o})
	r.check(err)
	p := r.store.Topics.ByName(name).Partitions[0]
	r.shards = append(r.shards, p.Shard)
	return p
}

func (r *rig) compacted(name string, configs ...string) ledger.Partition {
	return r.topic(name, append([]string{"cleanup.policy", "compact", "min.cleanable.dirty.ratio", "0"}, configs...)...)
}

func (r *rig) configure(topic, name, value string) {
	r.Helper()
	r.changeTopic(journal.Reconfiguration(r.store.Topics.ByName(topic).ID, func(o topicconfig.Overrides) (topicconfig.Overrides, error) {
		o[name] = value
		return o, nil
	}))
}

func (r *rig) deleteTopic(topic string) {
	r.Helper()
	r.changeTopic(journal.Deletion(r.store.Topics.ByName(topic).ID))
}

func (r *rig) changeTopic(change journal.TopicChange) {
	r.Helper()
	changes := []journal.TopicChange{change}
	r.store.Topics.Change(r.Context(), changes, false)
	r.check(changes[0].Err)
}

func (r *rig) fold() {
	r.Helper()
	r.check(r.store.Index.Fold(r.Context(), func(ledger.Shard, time.Duration) bool { return true }))
}

// A sender writes batches, in transactions if it has an id.
type sender struct {
	id string
	ledger.Identity
	sequences map[ledger.Partition]int32
}

func (r *rig) transactor(id string) *sender {
	identity, err := r.store.Transactions.Init(r.Context(), id, ledger.Nobody, 600_000)
	r.check(err)
	if identity.Producer == 0 { // batchtest reads producer id 0 as no producer, so get another.
		return r.transactor(id + "'")
	}
	return &sender{id: id, Identity: identity, sequences: map[ledger.Partition]int32{}}
}

func (r *rig) end(s *sender, commit bool) {
	r.Helper()
	var err error
	s.Identity, err = r.store.Transactions.End(r.Context(), s.id, ledger.Sender{Identity: s.Identity, Implicit: true}, commit)
	r.check(err)
	clear(s.sequences)
}

// A send is one batch. Its records are "key=value", or "key" for a tombstone.
type send struct {
	to        ledger.Partition
	by        *sender
	timestamp int64
	step      time.Duration // From each record's timestamp to the next's.
	codec     batch.Codec
	records   []string
}

// upload puts a segment into the bucket, and returns what would commit it.
func (r *rig) upload(sends ...send) ledger.Chunk {
	chunk := ledger.Chunk{Segment: r.store.Segments.NextSegment()}
	var parts []segment.Part
	for _, s := range sends {
		spec := batchtest.Spec{Codec: s.codec}
		for i, text := range s.records {
			key, value, hasValue := strings.Cut(text, "=")
			timestamp := cmp.Or(s.timestamp, ancient) + int64(i)*s.step.Milliseconds()
			spec.Records = append(spec.Records, batchtest.Record{Key: []byte(key), Timestamp: timestamp})
			if hasValue {
				spec.Records[len(spec.Records)-1].Value = []byte(value)
			}
		}
		b := ledger.Batch{Partition: s.to, Count: int32(len(s.records)), Producer: -1}
		if by := s.by; by != nil {
			spec.ProducerID, spec.Epoch, spec.Sequence, spec.Transactional = int64(by.Producer), by.Epoch, by.sequences[s.to], true
			b.Producer, b.Epoch, b.Sequence, b.Transaction = by.Producer, by.Epoch, spec.Sequence, &ledger.Membership{ID: by.id, Implicit: true}
			by.sequences[s.to] += b.Count
		}
		data := batchtest.Build(spec)
		b.Length, b.MaxTimestamp = int64(len(data)), data.MaxTimestamp()
		parts, chunk.Batches = append(parts, segment.Part{Partition: int64(s.to.ID), Batch: data}), append(chunk.Batches, b)
	}
	data, positions := segment.EncodeChunk(chunk.Segment, parts)
	for i := range chunk.Batches {
		chunk.Batches[i].Position = positions[i]
	}
	chunk.Bytes = int64(len(data))
	r.check(r.objects.Put(r.Context(), chunk.Segment.Key(), data))
	return chunk
}

func (r *rig) produce(sends ...send) (segment.ID, []ledger.Verdict) {
	r.Helper()
	chunk := r.upload(sends...)
	verdicts, err := r.store.Commits.Commit(r.Context(), []ledger.Chunk{chunk}, func() {})
	r.check(err)
	for _, v := range verdicts[0] {
		r.want("outcome", v.Outcome, ledger.Stored)
	}
	return chunk.Segment, verdicts[0]
}

// write sends each record in a batch and a segment of its own.
func (r *rig) write(to ledger.Partition, by *sender, timestamp int64, records ...string) (last segment.ID) {
	r.Helper()
	for _, record := range records {
		last, _ = r.produce(send{to: to, by: by, timestamp: timestamp, records: []string{record}})
	}
	return last
}

type record struct {
	offset ledger.Offset
	text   string
}

func (r *rig) log(p ledger.Partition) ledger.Log {
	logs, err := r.reader.Logs(r.Context(), []ledger.Partition{p}, time.Now())
	r.check(err)
	r.check(logs[0].Err)
	return logs[0].Log
}

// read returns what a read_committed consumer sees from the start, as franz-go decodes it. It must get to the end.
func (r *rig) read(p ledger.Partition, maxBytes int64) (all []record) {
	r.Helper()
	arrived := time.Now()
	log := r.log(p)
	for next := log.Start; next < log.Stable(); {
		results, release := r.reader.Fetch(r.Context(), reader.Fetch{
			Wants: []reader.Want{{Partition: p, Offset: next, MaxBytes: maxBytes}}, Arrived: arrived, MaxBytes: maxBytes, ReadCommitted: true,
		})
		release()
		r.check(results[0].Err)
		var served kmsg.FetchResponseTopicPartition
		for _, b := range results[0].Batches {
			stored := slices.Clone(b.Batch)
			stored.SetBaseOffset(int64(b.Base))
			served.RecordBatches = append(served.RecordBatches, stored...)
		}
		for _, a := range results[0].Aborted {
			served.AbortedTransactions = append(served.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: int64(a.Producer), FirstOffset: int64(a.First)})
		}
		opts := kgo.ProcessFetchPartitionOpts{Offset: int64(next), IsolationLevel: kgo.ReadCommitted()}
		decoded, after := kgo.ProcessFetchPartition(opts, &served, kgo.DefaultDecompressor(), nil)
		r.check(decoded.Err)
		if ledger.Offset(after) <= next {
			r.Fatalf("a reader is stuck at offset %d of %d", next, log.Stable())
		}
		for _, rec := range decoded.Records {
			text := string(rec.Key)
			if rec.Value != nil {
				text += "=" + string(rec.Value)
			}
			all = append(all, record{ledger.Offset(rec.Offset), text})
		}
		next = ledger.Offset(after)
	}
	return all
}

// wantRecords checks a partition's records, each of which is written as "offset:key=value".
func (r *rig) wantRecords(p ledger.Partition, want ...string) {
	r.Helper()
	var got []string
	for _, rec := range r.read(p, 1<<20) {
		got = append(got, fmt.Sprintf("%d:%s", rec.offset, rec.text))
	}
	r.want("records", got, want)
}

// wantNoGarbage checks that the bucket, the segments' rows and the index agree. Call it once a worker is idle.
func (r *rig) wantNoGarbage() {
	r.Helper()
	r.want("objects", len(r.objects.keys(segment.Folder)), r.number(`SELECT count(*) FROM segments`))
	r.want("segments without slices, and the reverse", r.number(`
		SELECT count(*) FROM segments
		FULL JOIN (SELECT writer, number, sum(bytes) AS used FROM slices WHERE bytes > 0 GROUP BY 1, 2) AS s USING (writer, number)
		WHERE live_bytes IS DISTINCT FROM used`), 0)
	r.want("logs of the wrong size", r.number(`
		SELECT count(*) FROM logs WHERE deleted OR bytes <> (SELECT coalesce(sum(bytes), 0) FROM slices WHERE partition_id = logs.partition_id)`), 0)
}
