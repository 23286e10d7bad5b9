package audit

import (
	"context"
	"maps"
	"slices"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/reports"
)

const (
	listedAtOnce = 2000
	sampleKeys   = 5
)

// A Tally counts objects, and keeps the keys that sort first.
type Tally struct {
	Count, Bytes int64
	First        []string
}

func (t *Tally) add(key string, bytes int64) {
	t.Count, t.Bytes = t.Count+1, t.Bytes+bytes
	if i, _ := slices.BinarySearch(t.First, key); i < sampleKeys {
		t.First = slices.Insert(t.First, i, key)[:min(len(t.First)+1, sampleKeys)]
	}
}

// A Listing sorts the objects under the segments' folder by what the compactor will do with them.
type Listing struct {
	Live    Tally
	Dead    Tally // No slice refers to them any more.
	Orphans Tally // They have no row in Postgres. That includes uploads that are about to commit.
	Foreign Tally // Silt cannot have written them, and never deletes them.
}

// List lists the segments' folder, and counts its objects by kind.
func List(ctx context.Context, c Cluster, progress Progress) (Listing, error) {
	return list(ctx, c, progress, func(reports.SegmentRow, int64) {})
}

// list is like List, and also calls visit for each live object.
func list(ctx context.Context, c Cluster, progress Progress, visit func(row reports.SegmentRow, size int64)) (l Listing, _ error) {
	progress.Begin("listing the bucket", -1)
	sizes := map[segment.ID]int64{}
	classify := func() error {
		rows, err := c.Store.Reports.SegmentRows(ctx, slices.Collect(maps.Keys(sizes)))
		if err != nil {
			return err
		}
		for id, size := range sizes {
			switch row, known := rows[id]; {
			case !known:
				l.Orphans.add(id.Key(), size)
			case row.LiveBytes == 0:
				l.Dead.add(id.Key(), size)
			default:
				l.Live.add(id.Key(), size)
				visit(row, size)
			}
		}
		clear(sizes)
		return nil
	}
	for object, err := range c.Bucket.List(ctx, segment.Folder) {
		if err != nil {
			return l, err
		}
		progress.Advance(1)
		if id, ours := segment.ParseKey(object.Key); ours {
			sizes[id] = object.Size
		} else {
			l.Foreign.add(object.Key, object.Size)
		}
		if len(sizes) == listedAtOnce {
			if err := classify(); err != nil {
				return l, err
			}
		}
	}
	err := classify()
	return l, err
}
