package salvage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/segments"
)

const uploadsAtOnce = 4

// storeSpooled sees to it that each segment that the database has as spooled can be read, or else reports it as lost.
// It must follow the salvage, because storing a segment raises its committed length to that of its object.
func (r *run) storeSpooled(ctx context.Context) error {
	spooled, err := r.Store.Segments.Spooled(ctx, 0)
	if err != nil {
		return err
	}
	var mu sync.Mutex // Guards the report, and gives the store one call at a time.
	var done int64
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(uploadsAtOnce)
	for _, s := range spooled {
		g.Go(func() error {
			size, err := r.store(ctx, s)
			mu.Lock()
			defer mu.Unlock()
			done++
			r.Progress("Storing spooled segments", done, int64(len(spooled)))
			switch {
			case errors.Is(err, metadata.ErrNotFound):
				r.report.Lost = append(r.report.Lost, Lost{Segment: s.ID, Bytes: s.LiveBytes, Holders: s.Holders})
				return nil
			case err != nil || size == 0 || r.DryRun:
				return err
			}
			return r.Store.Segments.FoundStored(ctx, s.ID, size)
		})
	}
	return g.Wait()
}

// storeHandedOver uploads the sealed segments that a late spool has, and does not hold as far as the database knows. It may have been
// made their holder in the lost commits, and the old holders may have dropped their copies. It is about to drop its own.
func (r *run) storeHandedOver(ctx context.Context) error {
	for _, f := range r.sortedSegments() {
		if f.row.State != segments.Sealed {
			continue
		}
		size, err := r.store(ctx, f.row)
		if size > 0 && err == nil {
			err = r.Store.Segments.FoundStored(ctx, f.id, size)
		}
		if err != nil && !errors.Is(err, metadata.ErrNotFound) {
			return err
		}
	}
	return nil
}

// store returns the size of a segment's object, which it first uploads if it must. It returns 0 if the segment needs no object now,
// because no slice refers to it or a live holder will upload it. It fails with metadata.ErrNotFound if nothing has its bytes.
func (r *run) store(ctx context.Context, s segments.Segment) (size int64, _ error) {
	f := r.segments[s.ID]
	if f == nil {
		f = &found{id: s.ID}
	}
	// An object that exists is never written again. It may be longer than the committed length, and a holder would cut it short.
	if i := slices.IndexFunc(f.sources, func(c source) bool { return c.spool == nil && c.size >= s.Bytes }); i >= 0 {
		if s.Growing() {
			return s.Bytes, nil // Its object may end in half an append, which must stay outside the committed length.
		}
		return f.sources[i].size, nil
	}
	held := slices.ContainsFunc(f.sources, func(c source) bool {
		return c.spool != nil && c.spool.Live() && c.size >= s.Bytes && slices.Contains(s.Holders, c.spool.ID())
	})
	if held || s.LiveBytes == 0 {
		return 0, nil
	}
	data, err := r.read(ctx, f, 0, s.Bytes)
	if err != nil {
		return 0, err
	}
	if int64(len(data)) < s.Bytes || segment.Verify(s.ID, data) != nil {
		return 0, fmt.Errorf("segment %s: %w", s.ID, metadata.ErrNotFound)
	}
	if r.DryRun {
		return s.Bytes, nil
	}
	return s.Bytes, r.Bucket.Put(ctx, s.ID.Key(), data)
}
