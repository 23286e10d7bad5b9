package cluster

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/golden"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newStore runs the statements on a new database, and opens it.
func newStore(t *testing.T, statements ...string) *metadata.Store {
	url := pgtest.Database(t)
	check(t, metadata.Migrate(t.Context(), metadata.Config{URL: url}))
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	_, err = conn.Exec(t.Context(), strings.Join(statements, ";"))
	check(t, errors.Join(err, conn.Close(t.Context())))
	store, err := metadata.Open(t.Context(), metadata.Config{URL: url})
	check(t, err)
	t.Cleanup(store.Close)
	return store
}

func newBucket(t *testing.T) bucket.Bucket {
	location, err := bucket.Parse(bucket.Folder(t.TempDir()))
	check(t, err)
	b, err := bucket.Open(t.Context(), location, bucket.Options{})
	check(t, err)
	return b
}

func bind(t *testing.T, store *metadata.Store, b bucket.Bucket) error {
	_, err := Bind(t.Context(), store.Binding, b)
	return err
}

func wantRefusal(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
}

const knownID = `UPDATE cluster SET id = '00112233-4455-6677-8899-aabbccddeeff'`

func TestMismatchedPairIsRefused(t *testing.T) {
	store, b := newStore(t), newBucket(t)
	check(t, bind(t, store, b))
	check(t, bind(t, store, b))
	wantRefusal(t, bind(t, store, newBucket(t)), "is not in this bucket")
	wantRefusal(t, bind(t, newStore(t), b), "the bucket belongs to cluster")
}

var someSegment = segment.ID{Writer: 1, Number: 1}.Key()

func TestNewDatabaseIsRefusedABucketThatHoldsSegments(t *testing.T) {
	store, b := newStore(t), newBucket(t)
	for _, key := range []string{"notes.txt", segment.Folder + "notes.txt", "old/" + someSegment, someSegment} {
		check(t, b.Put(t.Context(), key, []byte("x")))
	}
	wantRefusal(t, bind(t, store, b), someSegment)
	_, err := b.Get(t.Context(), markerKey)
	wantRefusal(t, err, "no such object")

	_, err = b.Delete(t.Context(), []string{someSegment})
	check(t, err)
	check(t, bind(t, store, b))
}

// An overtaken bucket lets another process act just before each listing.
type overtaken struct {
	bucket.Bucket
	beforeList func()
}

func (b overtaken) List(ctx context.Context, folder string) iter.Seq2[bucket.Object, error] {
	b.beforeList()
	return b.Bucket.List(ctx, folder)
}

func TestFirstSegmentOfAProcessThatBoundSoonerIsNoObstacle(t *testing.T) {
	store, b := newStore(t), newBucket(t)
	check(t, bind(t, store, overtaken{b, func() {
		check(t, bind(t, store, b))
		check(t, b.Put(t.Context(), someSegment, []byte("x")))
	}}))
}

func TestBindingThatWasCutShortIsFinished(t *testing.T) {
	store, b := newStore(t, knownID), newBucket(t)
	binding, err := store.Binding.Read(t.Context())
	check(t, errors.Join(err, writeMarker(t.Context(), b, binding.ClusterID)))
	written, err := b.Get(t.Context(), markerKey)
	check(t, err)
	golden.Check(t, "v1.cluster.json", written)

	check(t, bind(t, store, b))
	wantRefusal(t, bind(t, store, newBucket(t)), "is not in this bucket")
}

func TestBucketOfAnAbandonedBindingIsRefused(t *testing.T) {
	store, abandoned := newStore(t), newBucket(t)
	id, err := store.Binding.Begin(t.Context(), 0)
	check(t, errors.Join(err, writeMarker(t.Context(), abandoned, id)))
	check(t, bind(t, store, newBucket(t)))
	wantRefusal(t, bind(t, store, abandoned), "the bucket belongs to cluster")
}

func TestOnlyOneOfSeveralBucketsGetsANewDatabase(t *testing.T) {
	store := newStore(t)
	errs := make([]error, 4)
	var wg sync.WaitGroup
	for i := range errs {
		b := newBucket(t)
		wg.Go(func() { errs[i] = bind(t, store, b) })
	}
	wg.Wait()
	if refused := strings.Count(errors.Join(errs...).Error(), "is not in this bucket"); refused != len(errs)-1 {
		t.Errorf("got %v", errs)
	}
}

func TestDatabaseFromBeforeADeletionIsRefusedThoughThereIsNoArchive(t *testing.T) {
	store, b := newStore(t), newBucket(t)
	check(t, bind(t, store, b))
	level, err := b.Get(t.Context(), markerKey)
	check(t, err)
	check(t, b.Put(t.Context(), markerKey, bytes.Replace(level, []byte(`"counter":0`), []byte(`"counter":1`), 1)))
	wantRefusal(t, bind(t, store, b), "`silt restore`")
}

func TestForeignOrNewerMarkerIsRefused(t *testing.T) {
	store, b := newStore(t), newBucket(t)
	for content, cause := range map[string]string{"<html>": "damaged", `{"version":2}`: "version 2"} {
		check(t, b.Put(t.Context(), markerKey, []byte(content)))
		wantRefusal(t, bind(t, store, b), cause)
	}
}
