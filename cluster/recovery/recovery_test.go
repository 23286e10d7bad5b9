package recovery

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/silt/silt/cluster"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// A fullBucket creates an object only if it has room, which only deletions give it.
type fullBucket struct {
	bucket.Bucket
	room int
}

func (b *fullBucket) Create(ctx context.Context, key string, body []byte) error {
	if len(body) > b.room {
		return errors.New("the bucket is full")
	}
	b.room -= len(body)
	return b.Bucket.Create(ctx, key, body)
}

func (b *fullBucket) Delete(ctx context.Context, keys []string) ([]string, error) {
	for _, key := range keys {
		data, _ := b.Get(ctx, key)
		b.room += len(data)
	}
	return b.Bucket.Delete(ctx, keys)
}

func TestARecoverySpendsTheReserveOfAFullBucket(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	location, err := bucket.Parse(bucket.Folder(t.TempDir()))
	check(err)
	b, err := bucket.Open(ctx, location, bucket.Options{})
	check(err)

	// The first recovery writes a checkpoint. The second, of an empty database, loads that and writes only an increment.
	for range 2 {
		check(cluster.NewReserve(b).Fill(ctx, 0))
		database := metadata.Config{URL: pgtest.NewRole(t).URL, Logger: slog.New(slog.DiscardHandler)}
		check(metadata.Migrate(ctx, database))
		store, err := metadata.OpenForRecovery(ctx, database)
		check(err)
		t.Cleanup(store.Close)
		check(store.Incarnation.Restore(ctx, func(ctx context.Context) error {
			_, err := Recover(ctx, Config{Store: store, Bucket: &fullBucket{Bucket: b}, Logger: database.Logger})
			return err
		}))
	}
}
