package salvage_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/segmenter/spool"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// A rig is a database, a bucket and the topic "orders", with two partitions. Its tests write chunks as a gateway would.
// A commit that Postgres has lost is one that the test leaves out.
type rig struct {
	*testing.T
	url    string
	store  *metadata.Store // The writer whose chunks are lost.
	bucket bucket.Bucket
	orders []ledger.Partition
	spools int32
	clock  int64 // The timestamp of the last record.
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, url: pgtest.Database(t), bucket: newBucket(t), clock: time.Now().UnixMilli() - 10_000}
	r.ok(metadata.Migrate(t.Context(), metadata.Config{URL: r.url, Logger: slog.New(slog.DiscardHandler)}))
	r.store = r.open()
	r.background(r.store.Views.KeepRefreshing)
	r.orders = r.createTopic("orders", 2)
	return r
}

func newBucket(t *testing.T) bucket.Bucket {
	location, err := bucket.Parse(bucket.Folder(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	b, err := bucket.Open(t.Context(), location, bucket.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) want(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) open() *metadata.Store {
	store, err := metadata.Open(r.Context(), metadata.Config{URL: r.url, Logger: slog.New(slog.DiscardHandler)})
	r.ok(err)
	r.Cleanup(store.Close)
	return store
}

func (r *rig) exec(sql string, args ...any) {
	db, err := pgx.Connect(r.Context(), r.url)
	r.ok(err)
	defer db.Close(r.Context())
	_, err = db.Exec(r.Context(), sql, args...)
	r.ok(err)
}

func (r *rig) background(fn func(context.Context) error) {
	ended := make(chan error, 1)
	go func() { ended <- fn(r.Context()) }()
	r.Cleanup(func() { <-ended })
}

func (r *rig) createTopic(name string, partitions int) []ledger.Partition {
	_, err := r.store.Topics.Create(r.Context(), journal.NewTopic{Name: name, Partitions: partitions, ReplicationFactor: 1})
	r.ok(err)
	return r.store.Topics.ByName(name).Partitions
}

// A write is a batch of one record for a partition.
type write struct {
	partition ledger.Partition
	spec      batchtest.Spec
	id        string // The transactional id.
}

func (r *rig) plain(value string) write {
	r.clock++
	return write{partition: r.orders[0], spec: batchtest.Spec{Records: []batchtest.Record{{Value: []byte(value), Timestamp: r.clock}}}}
}

// sent returns a batch of producer 1.
func (r *rig) sent(epoch int16, sequence int32, value string) write {
	w := r.plain(value)
	w.spec.ProducerID, w.spec.Epoch, w.spec.Sequence = 1, epoch, sequence
	return w
}

func (w write) to(p ledger.Partition) write {
	w.partition = p
	return w
}

func (w write) in(id string, producer ledger.Identity) write {
	w.id, w.spec.Transactional, w.spec.ProducerID, w.spec.Epoch = id, true, int64(producer.Producer), producer.Epoch
	return w
}

type chunk struct {
	id      segment.ID
	data    []byte
	batches []ledger.Batch
}

// chunk gathers writes, which must be sorted by partition, under the next number of the rig's writer.
func (r *rig) chunk(writes ...write) chunk { return chunkAs(r.store.Segments.NextSegment(), writes...) }

func chunkAs(id segment.ID, writes ...write) chunk {
	var parts []segment.Part
	for _, w := range writes {
		parts = append(parts, segment.Part{Partition: int64(w.partition.ID), Batch: batchtest.Build(w.spec)})
	}
	data, positions := segment.EncodeChunk(id, parts)
	c := chunk{id: id, data: data}
	for i, w := range writes {
		b := ledger.Batch{
			Partition: w.partition, Position: positions[i], Length: int64(len(parts[i].Batch)), Count: 1,
			Producer: ledger.ProducerID(parts[i].Batch.ProducerID()), Epoch: w.spec.Epoch, Sequence: w.spec.Sequence,
		}
		if w.id != "" {
			b.Transaction = &ledger.Membership{ID: w.id, Implicit: true}
		}
		c.batches = append(c.batches, b)
	}
	return c
}

// put uploads a chunk as a segment of its own, and does not commit it.
func (r *rig) put(c chunk) chunk {
	r.ok(r.bucket.Put(r.Context(), c.id.Key(), c.data))
	return c
}

// commit uploads and commits a chunk, and returns what became of its first batch.
func (r *rig) commit(c chunk) ledger.Verdict {
	r.put(c)
	verdicts, err := r.store.Commits.Commit(r.Context(), []ledger.Chunk{{Segment: c.id, Bytes: int64(len(c.data)), Batches: c.batches}}, func() {})
	r.ok(err)
	return verdicts[0][0]
}

type holder struct {
	*spool.Folder
	dir string
}

// newHolder returns a spool whose gateway has a lease.
func (r *rig) newHolder() holder {
	dir := r.TempDir()
	folder, err := spool.OpenFolder(disk.OS{}, dir, "cluster", 1<<30)
	r.ok(err)
	r.Cleanup(func() { _ = folder.Close() })
	r.spools++
	_, err = r.store.Leases.Renew(r.Context(), &leases.Lease{NodeID: r.spools, Process: int64(r.spools), Addresses: []string{}, Spool: folder.ID()})
	r.ok(err)
	return holder{folder, dir}
}

func (r *rig) stopped(h holder) salvage.Copies {
	copies, err := spool.ReadFolder(disk.OS{}, h.dir, "cluster")
	r.ok(err)
	return copies
}

type spooled struct {
	*rig
	id      segment.ID
	holders []holder
	data    []byte
}

// openLost begins a spooled segment whose row was lost.
func (r *rig) openLost(holders ...holder) *spooled {
	s := &spooled{rig: r, id: r.store.Segments.NextSegment(), holders: holders}
	return s.append(chunk{data: segment.Opening(s.id)})
}

func (r *rig) openSegment(holders ...holder) *spooled {
	s := r.openLost(holders...)
	ids := []segment.SpoolID{}
	for _, h := range holders {
		ids = append(ids, h.ID())
	}
	r.ok(r.store.Segments.OpenSegment(r.Context(), s.id, ids))
	return s
}

// append adds a chunk to every copy, and does not commit it.
func (s *spooled) append(c chunk) *spooled {
	for _, h := range s.holders {
		at := segment.Range{Segment: s.id, Position: int64(len(s.data)), Length: int64(len(c.data))}
		s.ok(h.Append(s.Context(), at, bytes.NewReader(c.data)))
	}
	s.data = append(s.data, c.data...)
	return s
}

func (s *spooled) commit(c chunk) *spooled {
	batches := slices.Clone(c.batches)
	for i := range batches {
		batches[i].Position += int64(len(s.data))
	}
	s.append(c)
	described := ledger.Chunk{Segment: s.id, Bytes: int64(len(s.data)), Spooled: true, Batches: batches}
	_, err := s.store.Commits.Commit(s.Context(), []ledger.Chunk{described}, func() {})
	s.ok(err)
	return s
}

// upload puts all that was appended in the bucket, and does not tell Postgres.
func (s *spooled) upload() *spooled {
	s.put(chunk{id: s.id, data: slices.Clone(s.data)})
	return s
}

// merge deletes the segment's row, as happens once its slices have been merged. The copies stay.
func (s *spooled) merge() {
	s.exec("UPDATE segments SET live_bytes = 0, state = 'sealed' WHERE number = $1", s.id.Number)
	s.ok(s.store.Segments.ForgetUnused(s.Context(), s.id))
}

// run salvages through a new store that is not running, as a recovery does.
func (r *rig) run(cfg salvage.Config) salvage.Report {
	r.Helper()
	report, err := r.try(cfg)
	r.ok(err)
	return report
}

func (r *rig) try(cfg salvage.Config) (salvage.Report, error) {
	if cfg.Store = salvage.StoreOf(r.open()); cfg.Bucket == nil {
		cfg.Bucket = r.bucket
	}
	return salvage.Run(r.Context(), cfg)
}

func given(spools ...salvage.Copies) salvage.Config { return salvage.Config{Spools: spools} }

func (r *rig) confirmed(p ledger.Partition) ledger.Log {
	logs, err := r.store.Views.ConfirmedLogs(r.Context(), []ledger.Partition{p}, time.Now())
	r.ok(err)
	r.ok(logs[0].Err)
	return logs[0].Log
}

// read returns a partition as words: each record's value, "gap", "commit" or "abort". Records that the bucket lacks are one "?".
func (r *rig) read(p ledger.Partition) (words []string) {
	log := r.confirmed(p)
	for offset := log.Start; offset < log.Head; {
		runs, err := r.store.Index.Locate(r.Context(), []journal.Lookup{{Partition: p.ID, Log: log, Offset: offset, Bytes: 1 << 20}})
		r.ok(err)
		r.want("the first slice's start", runs[0][0].Start, offset)
		for _, s := range runs[0] {
			words, offset = append(words, r.wordsOf(s)...), s.End
		}
	}
	return words
}

func (r *rig) wordsOf(s ledger.Slice) (words []string) {
	switch {
	case s.Gap:
		return []string{"gap"}
	case s.IsMarker():
		return []string{map[ledger.State]string{ledger.Committed: "commit", ledger.Aborted: "abort"}[s.Marker.Outcome]}
	}
	data, err := r.bucket.GetRange(r.Context(), s.Segment.Key(), s.Position, s.Length)
	if errors.Is(err, bucket.ErrNotFound) {
		return []string{"?"}
	}
	r.ok(err)
	batches, err := s.AppendBatches(nil, data, false)
	r.ok(err)
	for _, b := range batches {
		r.ok(b.EachContents(func(c batch.Contents) { words = append(words, strings.TrimRight(string(c.Value), ".")) }))
	}
	return words
}

// wantLog checks the first partition of "orders".
func (r *rig) wantLog(words string) {
	r.Helper()
	r.want("the log", strings.Join(r.read(r.orders[0]), " "), words)
}
