package reports

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// These statements are the console's. They may read whole tables, as only a person asks for them.

const selectGroupIDs = `
SELECT group_id, count(*) OVER () FROM groups ORDER BY position($1::bytea IN group_id) = 0, group_id LIMIT $2`

const selectLastCommits = `
SELECT k.id, s.committed_at FROM unnest($1::bigint[]) AS k (id),
       LATERAL (SELECT committed_at FROM slices WHERE partition_id = k.id ORDER BY end_offset DESC LIMIT 1) AS s`

const selectHoldings = `
SELECT CASE WHEN dead THEN 'dead' WHEN state <> 'stored' THEN state WHEN merged THEN 'merged' ELSE 'fresh' END,
       count(*), sum(bytes)::bigint, sum(live_bytes)::bigint
FROM segments GROUP BY 1`

// GroupIDs returns up to limit ids of groups, and how many groups there are. The ids that contain the preferred text come first, and
// otherwise they are sorted.
func (s *Store) GroupIDs(ctx context.Context, preferred string, limit int) (ids []string, total int, _ error) {
	var id []byte
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectGroupIDs, append([]byte{}, preferred...), limit), []any{&id, &total}, func() error {
		ids = append(ids, string(id))
		return nil
	})
	err := db.Send(ctx)
	return ids, total, err
}

// LastCommits returns about when each partition was last written, in milliseconds, given its confirmed log.
func (s *Store) LastCommits(ctx context.Context, partitions []ledger.Partition, logs []ledger.Log) (map[ledger.PartitionID]int64, error) {
	stamps := map[ledger.PartitionID]int64{}
	var folded []ledger.PartitionID
	for i, p := range partitions {
		if recent := logs[i].Recent; len(recent) > 0 {
			stamps[p.ID] = recent[len(recent)-1].CommittedAt
		} else if logs[i].Head > logs[i].Start {
			folded = append(folded, p.ID)
		}
	}
	var id ledger.PartitionID
	var stamp int64
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectLastCommits, folded), []any{&id, &stamp}, func() error {
		stamps[id] = stamp
		return nil
	})
	return stamps, db.Send(ctx)
}

// A Holding is the number and the total size of the segments of one kind.
type Holding struct{ Segments, Bytes, LiveBytes int64 }

// Holdings returns a Holding for each kind of segment: open, sealed, fresh (stored as it was written), merged, dead and abandoned.
func (s *Store) Holdings(ctx context.Context) (map[string]Holding, error) {
	holdings := map[string]Holding{}
	var kind string
	var h Holding
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectHoldings), []any{&kind, &h.Segments, &h.Bytes, &h.LiveBytes}, func() error {
		holdings[kind] = h
		return nil
	})
	return holdings, db.Send(ctx)
}
