package cluster

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/binding"
	"github.com/silt/silt/metadata/leases"
)

var errBucketDown = errors.New("the bucket cannot be reached")

func markIfDown(err error) error {
	if err != nil && bucket.Unreachable(err) {
		return fmt.Errorf("%w: %w", errBucketDown, err)
	}
	return err
}

// A Bucket is the cluster's bucket. It fails every request until it has checked that the bucket belongs to the database.
type Bucket struct {
	endpoints Endpoints
	location  bucket.Location
	store     *binding.Store

	opened  bucket.Bucket
	checked atomic.Bool
}

func (b *Bucket) open(ctx context.Context) (err error) {
	if b.opened == nil {
		b.opened, err = bucket.Open(ctx, b.location, bucket.Options{Metrics: b.endpoints.Metrics, Disk: b.endpoints.Disk})
	}
	return markIfDown(err)
}

func (b *Bucket) check(ctx context.Context) error {
	if err := b.open(ctx); err != nil {
		return err
	}
	_, err := Bind(ctx, b.store, b.opened)
	if err == nil {
		err = b.store.RecordBucket(ctx, b.location.String())
	}
	b.checked.Store(err == nil)
	return err
}

// Checked reports whether the bucket has been compared with the database.
func (b *Bucket) Checked() bool { return b.checked.Load() }

// Await retries the check until it succeeds or ctx ends. An error means that the bucket is the wrong one, or refuses access.
func (b *Bucket) Await(ctx context.Context) error {
	for !b.Checked() {
		if !pause.For(ctx, leases.RenewInterval) {
			return nil
		}
		switch err := b.check(ctx); {
		case err == nil:
			b.endpoints.Logger.Info("the bucket is back")
		case ctx.Err() != nil, errors.Is(err, errBucketDown), errors.Is(err, metadata.ErrUnavailable), errors.Is(err, metadata.ErrUnknown):
		default:
			return err
		}
	}
	return nil
}

// Put implements bucket.Bucket.
func (b *Bucket) Put(ctx context.Context, key string, body []byte) error {
	if !b.Checked() {
		return errBucketDown
	}
	return b.opened.Put(ctx, key, body)
}

// PutParts implements bucket.Bucket.
func (b *Bucket) PutParts(ctx context.Context, key string, body [][]byte) error {
	if !b.Checked() {
		return errBucketDown
	}
	return b.opened.PutParts(ctx, key, body)
}

// Create implements bucket.Bucket.
func (b *Bucket) Create(ctx context.Context, key string, body []byte) error {
	if !b.Checked() {
		return errBucketDown
	}
	return b.opened.Create(ctx, key, body)
}

// Append implements bucket.Appender.
func (b *Bucket) Append(ctx context.Context, key string, position int64, body []byte) error {
	if !b.Checked() {
		return errBucketDown
	}
	return b.opened.(bucket.Appender).Append(ctx, key, position, body)
}

// GetRange implements bucket.Bucket.
func (b *Bucket) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	if !b.Checked() {
		return nil, errBucketDown
	}
	return b.opened.GetRange(ctx, key, position, length)
}

// Get implements bucket.Bucket.
func (b *Bucket) Get(ctx context.Context, key string) ([]byte, error) {
	if !b.Checked() {
		return nil, errBucketDown
	}
	return b.opened.Get(ctx, key)
}

// List implements bucket.Bucket.
func (b *Bucket) List(ctx context.Context, folder string) iter.Seq2[bucket.Object, error] {
	if !b.Checked() {
		return func(yield func(bucket.Object, error) bool) { yield(bucket.Object{}, errBucketDown) }
	}
	return b.opened.List(ctx, folder)
}

// Delete implements bucket.Bucket.
func (b *Bucket) Delete(ctx context.Context, keys []string) ([]string, error) {
	if !b.Checked() {
		return nil, errBucketDown
	}
	return b.opened.Delete(ctx, keys)
}
