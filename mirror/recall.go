package mirror

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/mirror/sink"
)

// recallsAtOnce is how many slices are read at a time to recall seams.
const recallsAtOnce = 8

// recallSeams gives new followers the seams of the last batches that Silt has. Where the source has no leader epochs, only such a
// batch's checksum can show that the log was rewritten while no mirror was following it.
func (c *copier) recallSeams(ctx context.Context, followers []*follower) error {
	var reads errgroup.Group
	reads.SetLimit(recallsAtOnce)
	for _, f := range followers {
		at, err := f.cursor.Position()
		if err != nil || at.Offset == 0 || at.LeaderEpoch >= 0 || f.seam.end == int64(at.Offset) || f.cursor.Topic.Settings.Compacted {
			continue
		}
		reads.Go(func() (err error) {
			if f.seam, err = c.storedSeam(ctx, f.cursor.Topic.Partitions[f.Index], at); err != nil {
				return fmt.Errorf("topic %s, partition %d: %w", f.Topic, f.Index, err)
			}
			return nil
		})
	}
	return reads.Wait()
}

// storedSeam describes the batch that ends at a position. If Silt no longer has that batch, the seam has no checksum.
func (c *copier) storedSeam(ctx context.Context, p ledger.Partition, at sink.Position) (seam, error) {
	unknown := seam{end: int64(at.Offset), epoch: at.LeaderEpoch}
	log := c.store.Views.Logs([]ledger.Partition{p})[0]
	if log.Err != nil || at.Offset <= log.Start || at.Offset > log.Head {
		return unknown, log.Err
	}
	runs, err := c.store.Index.Locate(ctx, []journal.Lookup{{Partition: p.ID, Log: log.Log, Offset: at.Offset - 1, MaxSlices: 1}})
	if err != nil || len(runs[0]) == 0 || !runs[0][0].InSegment() {
		return unknown, err
	}
	slice := runs[0][0]
	data, err := c.sink.Bucket.GetRange(ctx, slice.Segment.Key(), slice.Position, slice.Length)
	if err != nil && !errors.Is(err, bucket.ErrNotFound) {
		return unknown, err
	}
	batches, _ := slice.AppendBatches(nil, data, false) // Damage is for silt check to report, and must not hold up the copy.
	for _, b := range batches {
		if b.End() == at.Offset {
			return seamAfter(b.Batch, false), nil
		}
	}
	return unknown, nil
}
