package archiver

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/snapshot"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const testInterval = 40 * time.Millisecond

var errInjected = errors.New("injected fault")

// A faultyBucket counts requests, and lets a test step in around each Create.
type faultyBucket struct {
	bucket.Bucket
	requests, creates atomic.Int64
	down              atomic.Bool
	around            atomic.Pointer[func(key string, create func() error) error]
}

func (b *faultyBucket) admit() error {
	b.requests.Add(1)
	if b.down.Load() {
		return errInjected
	}
	return nil
}

// onIncrement has fn run in place of each Create of an increment. Nil ends that.
func (b *faultyBucket) onIncrement(fn func(create func() error) error) {
	b.around.Store(new(func(key string, create func() error) error {
		if name, _ := archive.ParseKey(key); fn == nil || name.Number == 0 {
			return create()
		}
		return fn(create)
	}))
}

func (b *faultyBucket) Create(ctx context.Context, key string, body []byte) error {
	b.creates.Add(1)
	if err := b.admit(); err != nil {
		return err
	}
	create := func() error { return b.Bucket.Create(context.WithoutCancel(ctx), key, body) }
	if around := b.around.Load(); around != nil {
		return (*around)(key, create)
	}
	return create()
}

func (b *faultyBucket) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	if err := b.admit(); err != nil {
		return nil, err
	}
	return b.Bucket.GetRange(ctx, key, position, length)
}

func (b *faultyBucket) List(ctx context.Context, folder string) iter.Seq2[bucket.Object, error] {
	if err := b.admit(); err != nil {
		return func(yield func(bucket.Object, error) bool) { yield(bucket.Object{}, err) }
	}
	return b.Bucket.List(ctx, folder)
}

func (b *faultyBucket) Delete(ctx context.Context, keys []string) ([]string, error) {
	if err := b.admit(); err != nil {
		return nil, err
	}
	return b.Bucket.Delete(ctx, keys)
}

// A rig is a database and a bucket.
type rig struct {
	*testing.T
	url    string
	db     *pgxpool.Pool
	store  *metadata.Store
	bucket *faultyBucket
	limits limits // For the archivers that are made from now on.
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	location, err := bucket.Parse(bucket.Folder(t.TempDir()))
	check(t, err)
	b, err := bucket.Open(t.Context(), location, bucket.Options{})
	check(t, err)
	return rigOn(t, b)
}

func rigOn(t *testing.T, b bucket.Bucket) *rig {
	r := &rig{T: t, url: pgtest.NewRole(t).URL, bucket: &faultyBucket{Bucket: b}, limits: limitsFor(testInterval)}
	cfg := metadata.Config{URL: r.url, Logger: slog.New(slog.DiscardHandler)}
	check(t, metadata.Migrate(t.Context(), cfg))
	var err error
	r.db, err = pgxpool.New(t.Context(), r.url)
	check(t, err)
	t.Cleanup(r.db.Close)
	r.store, err = metadata.Open(t.Context(), cfg)
	check(t, err)
	t.Cleanup(r.store.Close)
	r.background(r.store.Views.KeepRefreshing)
	return r
}

// twin returns another database on the same bucket, which has got as far in the archive as this one.
func (r *rig) twin() *rig {
	twin := rigOn(r.T, r.bucket.Bucket)
	p := r.progress()
	twin.exec(`UPDATE archive SET number = $1, id = $2, broken = false`, p.Number, p.ID)
	return twin
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// background runs fn until the test ends or stop is called, which returns fn's error.
func (r *rig) background(fn func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(r.Context())
	result := make(chan error, 1)
	go func() { result <- fn(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	r.Cleanup(func() { _ = stop() })
	return stop
}

func (r *rig) archiver() *Archiver {
	a := New(Config{Store: r.store, Bucket: r.bucket, Logger: slog.New(slog.DiscardHandler)})
	a.limits = r.limits
	return a
}

func (r *rig) run() (stop func() error) { return r.background(r.archiver().Run) }

func (r *rig) tryFlush() error {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	return r.archiver().Flush(ctx)
}

func (r *rig) flush() {
	r.Helper()
	check(r, r.tryFlush())
}

func (r *rig) exec(sql string, args ...any) {
	r.Helper()
	_, err := r.db.Exec(r.Context(), sql, args...)
	check(r, err)
}

func (r *rig) number(sql string) (n int64) {
	r.Helper()
	check(r, r.db.QueryRow(r.Context(), sql).Scan(&n))
	return n
}

func (r *rig) progress() snapshot.Progress {
	r.Helper()
	p, err := r.store.Snapshots.Progress(r.Context())
	check(r, err)
	return p
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting until %s", what)
		}
	}
}

// settle waits until a running archiver has all that is committed, without asking it for a round.
func (r *rig) settle() {
	r.Helper()
	started := r.progress().Started
	r.eventually("a round has finished", func() bool { return r.progress().Finished > started })
}

func (r *rig) createTopic(name string, partitions int) *journal.Topic {
	r.Helper()
	_, err := r.store.Topics.Create(r.Context(), journal.NewTopic{Name: name, Partitions: partitions, ReplicationFactor: 1})
	check(r, err)
	return r.store.Topics.ByName(name)
}

// change makes a change that is not urgent.
func (r *rig) change() {
	r.Helper()
	r.exec(`INSERT INTO admin_passwords VALUES (uuid_send(gen_random_uuid()))`)
}

func (r *rig) listing() archive.Listing {
	r.Helper()
	l, err := archive.List(r.Context(), r.bucket.Bucket)
	check(r, err)
	return l
}

func (r *rig) header(n archive.Number) archive.Header {
	r.Helper()
	h, err := archive.ReadHeader(r.Context(), r.bucket.Bucket, n)
	check(r, err)
	return h
}

func (r *rig) wantStanding(want Standing) {
	r.Helper()
	got, err := Compare(r.Context(), r.store, r.bucket)
	check(r, err)
	if got != want {
		r.Errorf("the database's standing is %d, want %d", got, want)
	}
}

func (r *rig) wantError(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.Fatalf("got %v, want an error with %q", err, text)
	}
}
