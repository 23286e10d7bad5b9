package reader

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const cacheBytes = 1 << 20

// A rig is a Reader that reaches real Postgres through a proxy. The rig is also the Reader's bucket, which is in memory and counts
// its GETs.
type rig struct {
	*testing.T
	*Reader
	store         *metadata.Store
	bucket.Bucket // Only GetRange is called.
	url           string
	proxy         *netfault.Proxy
	partitions    []ledger.Partition

	mu         sync.Mutex
	objects    map[string][]byte
	gets       int
	downloaded int64
	onGet      func(context.Context)
}

func newRig(t *testing.T, partitions int) *rig {
	t.Parallel()
	r := &rig{T: t, url: pgtest.Database(t), objects: map[string][]byte{}, onGet: func(context.Context) {}}
	r.check(metadata.Migrate(t.Context(), metadata.Config{URL: r.url}))
	r.proxy = netfault.New(t, pgtest.Addr(r.url))
	quiet := slog.New(slog.DiscardHandler)
	store, err := metadata.Open(t.Context(), metadata.Config{URL: pgtest.Via(r.url, r.proxy.Addr()), Logger: quiet})
	r.check(err)
	r.store = store
	r.Reader = New(Config{Views: store.Views, Index: store.Index, Bucket: r, CacheBytes: cacheBytes, Logger: quiet})
	var wg sync.WaitGroup
	wg.Go(func() { _ = store.Run(t.Context(), func(ledger.Shard) bool { return false }) })
	wg.Go(func() { _ = r.Reader.Run(t.Context()) })
	t.Cleanup(func() { wg.Wait(); store.Close() })

	_, err = store.Topics.Create(t.Context(), journal.NewTopic{Name: "orders", Partitions: partitions})
	r.check(err)
	r.partitions = store.Topics.ByName("orders").Partitions
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gets, r.downloaded = r.gets+1, r.downloaded+length
	defer r.onGet(ctx)
	if r.objects[key] == nil {
		return nil, bucket.ErrNotFound
	}
	return bytes.Clone(r.objects[key][position:][:length]), nil
}

func (r *rig) edit(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *rig) wantGets(want int) {
	r.Helper()
	r.edit(func() {
		if r.gets != want {
			r.Errorf("%d GETs, want %d", r.gets, want)
		}
	})
}

func record(value string, timestamp int64) batch.Batch {
	return batchtest.Build(batchtest.Spec{Records: []batchtest.Record{{Value: []byte(value), Timestamp: timestamp}}})
}

// write commits one segment that has the batch once in each partition, as another gateway would.
func (r *rig) write(b batch.Batch) segment.ID {
	r.Helper()
	return r.writeTo(r.partitions, b)
}

// writeTo commits one segment that has all of the batches in each of the partitions.
func (r *rig) writeTo(partitions []ledger.Partition, batches ...batch.Batch) segment.ID {
	r.Helper()
	chunk := ledger.Chunk{Segment: r.store.Segments.NextSegment()}
	var parts []segment.Part
	for _, p := range partitions {
		for _, b := range batches {
			parts = append(parts, segment.Part{Partition: int64(p.ID), Batch: b})
			chunk.Batches = append(chunk.Batches, ledger.Batch{
				Partition: p, Length: int64(len(b)), Count: b.Count(), MaxTimestamp: b.MaxTimestamp(), Producer: -1,
			})
		}
	}
	data, positions := segment.EncodeChunk(chunk.Segment, parts)
	r.edit(func() { r.objects[chunk.Segment.Key()], chunk.Bytes = data, int64(len(data)) })
	for i, position := range positions {
		chunk.Batches[i].Position = position
	}
	_, err := r.store.Commits.Commit(r.Context(), []ledger.Chunk{chunk}, func() {})
	r.check(err)
	return chunk.Segment
}

// fallBehind waits until everything is folded, and makes every segment written so far too old for the tail.
func (r *rig) fallBehind() {
	r.Helper()
	conn, err := pgx.Connect(r.Context(), r.url)
	r.check(err)
	_, err = conn.Exec(r.Context(), `UPDATE journal SET created_at = now() - interval '1 hour'`)
	r.check(errors.Join(err, conn.Close(r.Context())))
	unfolded := func(l journal.LogState) bool { return len(l.Recent) > 0 }
	for deadline := time.Now().Add(time.Minute); slices.ContainsFunc(r.store.Views.Logs(r.partitions), unfolded); {
		time.Sleep(10 * time.Millisecond)
		if time.Now().After(deadline) {
			r.Fatal("nothing was folded")
		}
	}
	last := r.store.Segments.NextSegment()
	r.tail.mu.Lock()
	defer r.tail.mu.Unlock()
	r.tail.evicted[last.Writer] = last.Number
}

func (r *rig) read(offset ledger.Offset, maxBytes int64, partitions ...ledger.Partition) []Result {
	f := Fetch{Arrived: time.Now(), MaxBytes: 1 << 30}
	for _, p := range partitions {
		f.Wants = append(f.Wants, Want{Partition: p, Offset: offset, MaxBytes: maxBytes})
	}
	results, release := r.Fetch(r.Context(), f)
	release()
	return results
}

func (r *rig) wantOffsets(res Result, want ...ledger.Offset) {
	r.Helper()
	var got []ledger.Offset
	for _, b := range res.Batches {
		got = append(got, b.Base)
	}
	if res.Err != nil || !slices.Equal(got, want) {
		r.Errorf("got offsets %v and error %v, want %v", got, res.Err, want)
	}
}

func TestFreshSegmentIsLoadedOnceForAllPartitionsAndReaders(t *testing.T) {
	r := newRig(t, 20)
	r.write(record("a", 1))
	var wg sync.WaitGroup
	for _, p := range slices.Concat(r.partitions, r.partitions) {
		wg.Go(func() { r.wantOffsets(r.read(0, 1<<20, p)[0], 0) })
	}
	wg.Wait()
	r.wantGets(1)
}

func TestOneFetchLoadsOnlyAPartOfTheTail(t *testing.T) {
	r := newRig(t, 100)
	for range 20 {
		r.write(record(strings.Repeat("x", 500), 1))
	}
	if res := r.read(0, 1<<20, r.partitions[0])[0]; len(res.Batches) != 20 || r.tail.bytes > r.tail.limit/3 {
		t.Errorf("%d batches brought %d bytes into the tail", len(res.Batches), r.tail.bytes)
	}
}

func TestOwnSegmentIsServedFromMemory(t *testing.T) {
	r := newRig(t, 1)
	id := r.write(record("a", 1))
	r.Keep(id, 0, r.objects[id.Key()])
	r.wantOffsets(r.read(0, 1<<20, r.partitions...)[0], 0)
	r.wantGets(0)
}

func TestReplayOfManyPartitionsTakesOneGetForEachSegment(t *testing.T) {
	r := newRig(t, 200)
	for range 3 {
		r.write(record("a", 1))
	}
	r.fallBehind()
	for _, res := range r.read(0, 1<<20, r.partitions...) {
		r.wantOffsets(res, 0, 1, 2)
	}
	r.wantGets(3)
}

func TestReaderThatIsBehindIsReadAheadForAndEvictsNothingFresh(t *testing.T) {
	r := newRig(t, 1)
	const segments = 40
	large := record(strings.Repeat("x", cacheBytes/20), 1)
	for range segments {
		r.write(large)
	}
	r.fallBehind()
	fresh := r.write(large)
	r.Keep(fresh, 0, r.objects[fresh.Key()])
	r.edit(func() { delete(r.objects, fresh.Key()) })

	r.wantOffsets(r.read(0, 1, r.partitions...)[0], 0)
	r.catchUp.mu.Lock()
	if r.catchUp.readAhead == 0 {
		t.Error("nothing was read ahead")
	}
	r.catchUp.mu.Unlock()
	for offset := ledger.Offset(1); offset <= segments; offset++ {
		r.wantOffsets(r.read(offset, 1, r.partitions...)[0], offset)
	}
	r.wantGets(segments)
	if r.catchUp.bytes > cacheBytes/2 {
		t.Errorf("the cache holds %d bytes", r.catchUp.bytes)
	}
}

func TestFetchStopsAtAnUnreadableSliceAndNeverSkipsIt(t *testing.T) {
	for name, damage := range map[string]func(objects map[string][]byte, key string){
		"missing": func(objects map[string][]byte, key string) { delete(objects, key) },
		"corrupt": func(objects map[string][]byte, key string) { objects[key][len(objects[key])-6] ^= 1 },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.write(record("a", 1))
			key := r.write(record("b", 1)).Key()
			r.write(record("c", 1))
			good := bytes.Clone(r.objects[key])
			r.edit(func() { damage(r.objects, key) })
			for range 2 {
				r.wantOffsets(r.read(0, 1<<20, r.partitions...)[0], 0)
				if res := r.read(1, 1<<20, r.partitions...)[0]; res.Err == nil || len(res.Batches) > 0 {
					t.Errorf("got %d batches and error %v", len(res.Batches), res.Err)
				}
				r.fallBehind()
			}
			r.edit(func() { r.objects[key] = good })
			r.wantOffsets(r.read(0, 1<<20, r.partitions...)[0], 0, 1, 2)
		})
	}
}

func TestMissingObjectMeansLookAgain(t *testing.T) {
	r := newRig(t, 1)
	key := r.write(record("a", 1)).Key()
	data := r.objects[key]
	r.edit(func() {
		delete(r.objects, key)
		r.onGet = func(context.Context) { r.objects[key] = data }
	})
	r.wantOffsets(r.read(0, 1<<20, r.partitions...)[0], 0)
	r.wantGets(2)
}

func TestLocationIsNotUsedLongAfterPostgresConfirmedIt(t *testing.T) {
	r := newRig(t, 1)
	arrived := time.Now()
	r.write(record("a", 1))
	r.proxy.Cut()
	results, release := r.Fetch(t.Context(), Fetch{
		Wants:   []Want{{Partition: r.partitions[0], MaxBytes: 1 << 20}},
		Arrived: arrived, MinBytes: 1 << 20, MaxWait: time.Since(arrived) + 2*locationTTL, MaxBytes: 1 << 20,
	})
	release()
	if !errors.Is(results[0].Err, metadata.ErrUnavailable) {
		t.Errorf("got %d batches and error %v", len(results[0].Batches), results[0].Err)
	}
}

func TestTimeSearchSpansFoldedAndRecentSlices(t *testing.T) {
	r := newRig(t, 1)
	for _, timestamp := range []int64{10, 50, 30} {
		r.write(record("a", timestamp))
	}
	r.fallBehind()
	r.write(record("a", 40))
	wantStamp := func(got Stamp, err error) func(Stamp) {
		return func(want Stamp) {
			t.Helper()
			if err != nil || got != want {
				t.Errorf("got %v and error %v, want %v", got, err, want)
			}
		}
	}
	p := r.partitions[0]
	wantStamp(r.FirstAtOrAfter(t.Context(), p, 20, time.Now()))(Stamp{1, 50})
	wantStamp(r.FirstAtOrAfter(t.Context(), p, 51, time.Now()))(NoStamp)
	wantStamp(r.Newest(t.Context(), p, time.Now()))(Stamp{1, 50})
	_, err := r.store.Topics.Trim(t.Context(), []journal.Trim{{Partition: p, Before: 2}})
	r.check(err)
	wantStamp(r.FirstAtOrAfter(t.Context(), p, 35, time.Now()))(Stamp{3, 40})
	wantStamp(r.Newest(t.Context(), p, time.Now()))(Stamp{3, 40})
	r.write(record("a", 60))
	wantStamp(r.FirstAtOrAfter(t.Context(), p, 51, time.Now()))(Stamp{4, 60})
	wantStamp(r.Newest(t.Context(), p, time.Now()))(Stamp{4, 60})
}
