package simulation

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/segments"
)

// A database is the model of Postgres. It does what package metadata's SQL does, one transaction at a time.
// TestModelBehavesLikePostgres compares the two.
type database struct {
	link
	mu sync.Mutex
	tables
	incarnation int64     // Counts the losses.
	closed      *closure  // Nil unless the database waits for a recovery.
	records     []record  // What processes remember of this incarnation.
	forked      time.Time // When a clone was taken. It is zero in the original.
}

// tables are what a backup or an increment of the archive has.
type tables struct {
	shards      [shards]shard
	rows        map[ledger.PartitionID][]ledger.Row
	aborted     map[ledger.PartitionID][]ledger.AbortedTransaction
	transaction transactionRow
	segments    map[segment.ID]*segmentRow
	floors      map[segment.WriterID]int64 // Has every writer that has registered.
	fences      map[segment.WriterID]int64 // The part of each floor that is due to fenceOrphans.
	deleted     map[segment.WriterID]int64 // The highest number among each writer's deleted segments.
	leases      []lease
	stamp       int64 // That of the newest record.
	archive     archiveRow
	salvage     salvageTables
}

type transactionRow struct {
	ledger.Transaction
	version int
}

func (t transactionRow) clone() transactionRow {
	t.Partitions = slices.Clone(t.Partitions)
	return t
}

type segmentRow struct {
	segments.Segment
	created, deadSince time.Time
	merged             bool
}

type lease struct {
	leases.Lease
	expires time.Time
}

func (l lease) live() bool { return time.Now().Before(l.expires) }

func newDatabase() *database { return &database{tables: newTables()} }

func newTables() tables {
	t := tables{
		rows: map[ledger.PartitionID][]ledger.Row{}, aborted: map[ledger.PartitionID][]ledger.AbortedTransaction{},
		transaction: transactionRow{Transaction: *ledger.NewTransaction()}, segments: map[segment.ID]*segmentRow{},
		floors: map[segment.WriterID]int64{}, fences: map[segment.WriterID]int64{}, deleted: map[segment.WriterID]int64{},
		salvage: salvageTables{searched: map[segment.SpoolID]int64{}},
	}
	for i := range t.shards {
		t.shards[i] = shard{logs: map[ledger.PartitionID]ledger.Log{}, producers: map[ledger.ProducerKey]ledger.Producer{}}
	}
	for _, p := range partitions {
		t.shards[p.Shard].logs[p.ID] = ledger.Log{}
	}
	return t
}

// clone returns a copy that later transactions do not change.
func (t tables) clone() tables {
	for i, s := range t.shards {
		t.shards[i] = shard{journal: slices.Clip(s.journal), mark: s.mark, logs: maps.Clone(s.logs), producers: maps.Clone(s.producers)}
	}
	t.rows, t.aborted, t.segments = maps.Clone(t.rows), maps.Clone(t.aborted), maps.Clone(t.segments)
	for id := range t.rows {
		t.rows[id], t.aborted[id] = slices.Clone(t.rows[id]), slices.Clip(t.aborted[id])
	}
	for id, row := range t.segments {
		t.segments[id] = new(*row)
	}
	t.floors, t.fences, t.deleted, t.leases = maps.Clone(t.floors), maps.Clone(t.fences), maps.Clone(t.deleted), slices.Clone(t.leases)
	t.transaction, t.archive.Attempts, t.salvage = t.transaction.clone(), slices.Clip(t.archive.Attempts), t.salvage.clone()
	return t
}

// locked runs a transaction that takes no time and meets no fault.
func (db *database) locked(transaction func()) {
	db.mu.Lock()
	defer db.mu.Unlock()
	transaction()
}

func (p *process) databaseRoute() route {
	return route{2 * time.Millisecond, []*link{&p.toDatabase, &p.db.link}}
}

// queryUnchecked runs a transaction whether or not the database is open to the process.
func queryUnchecked[T any](ctx context.Context, p *process, transaction func(*database) (T, error)) (T, error) {
	return call(ctx, p, p.databaseRoute(), func() (T, error) {
		p.db.mu.Lock()
		defer p.db.mu.Unlock()
		return transaction(p.db)
	})
}

func query[T any](ctx context.Context, p *process, transaction func(*database) (T, error)) (T, error) {
	return queryUnchecked(ctx, p, func(db *database) (none T, _ error) {
		if err := p.admit(); err != nil {
			return none, err
		}
		return transaction(db)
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

func (db *database) forget(id segment.ID) {
	if row := db.segments[id]; row != nil && row.Bytes > 0 && !row.merged {
		db.deleted[id.Writer] = max(db.deleted[id.Writer], id.Number)
	}
	delete(db.segments, id)
}

func (db *database) mayCommit(id segment.ID) bool {
	floor, known := db.floors[id.Writer]
	return known && id.Number > max(floor, db.fences[id.Writer])
}

// isOpenAt reports whether a segment is unsealed, and has that committed length.
func (db *database) isOpenAt(id segment.ID, length int64) bool {
	row := db.segments[id]
	return row != nil && row.State == segments.Unsealed && row.Bytes == length
}

// seal seals a segment. The caller holds the database's lock.
func (p *process) seal(id segment.ID) segments.Segment {
	if s := p.db.describe(id); s.State == segments.Unsealed {
		p.remember(record{
			fits:  func(db *database) bool { return db.isOpenAt(id, s.Bytes) },
			apply: func(db *database) { db.segments[id].State = segments.Sealed },
		})
	}
	return p.db.describe(id)
}

// The methods below implement spool.Store.

func (p *process) OpenSegment(ctx context.Context, id segment.ID, holders []segment.SpoolID) error {
	return update(ctx, p, func(db *database) error {
		err := db.relyOn(holders)
		if err == nil {
			p.remember(record{apply: func(db *database) {
				db.add(segments.Segment{ID: id, State: segments.Unsealed, Copies: len(holders), Holders: holders})
			}})
		}
		return err
	})
}

func (p *process) Seal(ctx context.Context, id segment.ID) (segments.Segment, error) {
	return query(ctx, p, func(*database) (segments.Segment, error) { return p.seal(id), nil })
}

func (p *process) Finish(ctx context.Context, sealed segments.Segment, state segments.State) error {
	return update(ctx, p, func(*database) error {
		return p.rememberIf(func(db *database) bool {
			s := db.describe(sealed.ID)
			return s.State == segments.Sealed && s.Bytes == sealed.Bytes
		}, func(db *database) {
			row := db.segments[sealed.ID]
			row.State, row.Copies, row.Holders = state, 0, nil
		})
	})
}

func (p *process) ForgetUnused(ctx context.Context, id segment.ID) error {
	return update(ctx, p, func(*database) error {
		_ = p.rememberIf(func(db *database) bool { // It is no error if the segment is in use.
			s := db.describe(id)
			return s.State == segments.Sealed && s.LiveBytes == 0
		}, func(db *database) { db.forget(id) })
		return nil
	})
}

func (p *process) ChangeHolders(ctx context.Context, seen segments.Segment, holders, reliedOn []segment.SpoolID) error {
	return update(ctx, p, func(db *database) error {
		if err := db.relyOn(reliedOn); err != nil {
			return err
		}
		return p.rememberIf(func(db *database) bool {
			s := db.describe(seen.ID)
			return s.State.Spooled() && slices.Equal(s.Holders, seen.Holders)
		}, func(db *database) { db.segments[seen.ID].Holders = holders })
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
			if row.State.Spooled() && (holder == 0 || id.Writer == p.Writer() && !row.Growing() || slices.Contains(row.Holders, holder)) {
				found = append(found, db.describe(id))
			}
		}
		slices.SortFunc(found, func(a, b segments.Segment) int { return int(b.Age - a.Age) })
		return found, nil
	})
}
