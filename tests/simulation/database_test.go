package simulation

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/segments"
	"github.com/silt/silt/metadata/snapshot"
)

// A database is the model of Postgres. It does what package metadata's SQL does, one transaction at a time.
// TestModelBehavesLikePostgres compares the two.
type database struct {
	link
	mu          sync.Mutex
	shards      [shards]shard
	rows        map[ledger.PartitionID][]ledger.Row
	aborted     map[ledger.PartitionID][]ledger.AbortedTransaction
	transaction ledger.Transaction
	segments    map[segment.ID]*segmentRow
	floors      map[segment.WriterID]int64
	leases      []lease
}

type segmentRow struct {
	segments.Segment
	created, deadSince time.Time
}

type lease struct {
	leases.Lease
	expires time.Time
}

func (l lease) live() bool { return time.Now().Before(l.expires) }

func newDatabase() *database {
	db := &database{
		rows: map[ledger.PartitionID][]ledger.Row{}, aborted: map[ledger.PartitionID][]ledger.AbortedTransaction{},
		transaction: *ledger.NewTransaction(), segments: map[segment.ID]*segmentRow{}, floors: map[segment.WriterID]int64{},
	}
	for i := range db.shards {
		db.shards[i] = shard{logs: map[ledger.PartitionID]ledger.Log{}, producers: map[ledger.ProducerKey]ledger.Producer{}}
	}
	for _, p := range partitions {
		db.shards[p.Shard].logs[p.ID] = ledger.Log{}
	}
	return db
}

func (p *process) databaseRoute() route {
	return route{2 * time.Millisecond, []*link{&p.toDatabase, &p.db.link}}
}

func query[T any](ctx context.Context, p *process, transaction func(*database) (T, error)) (T, error) {
	return call(ctx, p, p.databaseRoute(), func() (T, error) {
		p.db.mu.Lock()
		defer p.db.mu.Unlock()
		return transaction(p.db)
	})
}

func update(ctx context.Context, p *process, transaction func(*database) error) error {
	_, err := query(ctx, p, func(db *database) (struct{}, error) { return struct{}{}, transaction(db) })
	return err
}

func (db *database) renew(own leases.Lease) (live []leases.Lease) {
	db.leases = slices.DeleteFunc(db.leases, func(l lease) bool { return l.Process == own.Process || l.NodeID == own.NodeID && !l.live() })
	db.leases = append(db.leases, lease{own, time.Now().Add(metadata.LeaseTerm)})
	for _, l := range db.leases {
		if l.live() {
			live = append(live, l.Lease)
		}
	}
	return live
}

func (db *database) relyOn(spools []segment.SpoolID) error {
	for _, id := range spools {
		staying := slices.ContainsFunc(db.leases, func(l lease) bool { return l.Spool == id && !l.Draining })
		if !staying || slices.ContainsFunc(db.leases, func(l lease) bool { return l.Spool == id && l.Draining && l.live() }) {
			return &segments.UnwillingError{Spool: id}
		}
	}
	return nil
}

func (db *database) describe(id segment.ID) segments.Segment {
	row := db.segments[id]
	if row == nil {
		return segments.Segment{ID: id}
	}
	s := row.Segment
	s.Age, s.Holders = time.Since(row.created), slices.Clone(s.Holders)
	s.WriterGone = s.State.Spooled() && !slices.ContainsFunc(db.leases, func(l lease) bool { return l.Writer == id.Writer && l.live() })
	return s
}

// leftToExpire reports whether a spooled segment has no slices and none of its holders is alive. That happens when a spool
// drains before the writer has sent it a copy. Package metadata deletes such a row after a minute, which is longer than a
// run waits, so the row does not count as a leak.
func (db *database) leftToExpire(s segments.Segment) bool {
	held := slices.ContainsFunc(db.leases, func(l lease) bool { return l.live() && slices.Contains(s.Holders, l.Spool) })
	return s.State.Spooled() && s.LiveBytes == 0 && !held
}

func (db *database) add(s segments.Segment) {
	if db.segments[s.ID] != nil {
		panic(s.ID.String() + " is given a second row")
	}

	db.segments[s.ID] = &segmentRow{Segment: s, created: time.Now()}
}

func (db *database) seal(id segment.ID) segments.Segment {
	if row := db.segments[id]; row != nil && row.State == segments.Unsealed {
		row.State = segments.Sealed
	}
	return db.describe(id)
}

// The methods below implement spool.Store.

func (p *process) OpenSegment(ctx context.Context, id segment.ID, holders []segment.SpoolID) error {
	return update(ctx, p, func(db *database) error {
		err := db.relyOn(holders)
		if err == nil {
			db.add(segments.Segment{ID: id, State: segments.Unsealed, Copies: len(holders), Holders: holders})
		}
		return err
	})
}

func (p *process) Seal(ctx context.Context, id segment.ID) (segments.Segment, error) {
	return query(ctx, p, func(db *database) (segments.Segment, error) { return db.seal(id), nil })
}

func (p *process) Finish(ctx context.Context, sealed segments.Segment, state segments.State) error {
	return update(ctx, p, func(db *database) error {
		row := db.segments[sealed.ID]
		if row == nil || row.State != segments.Sealed || row.Bytes != sealed.Bytes {
			return metadata.ErrConflict
		}
		row.State, row.Copies, row.Holders = state, 0, nil
		return nil
	})
}

func (p *process) ForgetUnused(ctx context.Context, id segment.ID) error {
	return update(ctx, p, func(db *database) error {
		if s := db.describe(id); s.State == segments.Sealed && s.LiveBytes == 0 {
			delete(db.segments, id)
		}
		return nil
	})
}

func (p *process) ChangeHolders(ctx context.Context, seen segments.Segment, holders, reliedOn []segment.SpoolID) error {
	return update(ctx, p, func(db *database) error {
		if err := db.relyOn(reliedOn); err != nil {
			return err
		}
		if s := db.describe(seen.ID); !s.State.Spooled() || !slices.Equal(s.Holders, seen.Holders) {
			return metadata.ErrConflict
		}
		db.segments[seen.ID].Holders = holders
		return nil
	})
}

func (p *process) Describe(ctx context.Context, ids ...segment.ID) (map[segment.ID]segments.Segment, error) {
	return query(ctx, p, func(db *database) (map[segment.ID]segments.Segment, error) {
		known := map[segment.ID]segments.Segment{}
		for _, id := range ids {
			if db.segments[id] != nil {
				known[id] = db.describe(id)
			}
		}
		return known, nil
	})
}

func (p *process) Spooled(ctx context.Context, holder segment.SpoolID) ([]segments.Segment, error) {
	return query(ctx, p, func(db *database) (found []segments.Segment, _ error) {
		for id, row := range db.segments {
			if row.State.Spooled() && (holder == 0 || id.Writer == p.writer || slices.Contains(row.Holders, holder)) {
				found = append(found, db.describe(id))
			}
		}
		slices.SortFunc(found, func(a, b segments.Segment) int { return int(b.Age - a.Age) })
		return found, nil
	})
}

// Archive stands for an archive that finishes a round every two seconds.
func (*process) Archive(context.Context) (snapshot.Progress, error) {
	round := time.Now().Unix() / 2
	return snapshot.Progress{Begun: true, Started: round, Finished: round}, nil
}
