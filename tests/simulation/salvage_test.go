package simulation

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/jumps"
	"github.com/silt/silt/metadata/segments"
)

// This file is the model of the SQL that a salvage runs.

type salvageTables struct {
	jumps            []jumps.Jump
	searched         map[segment.SpoolID]int64
	done             []jumps.Run
	waiting          []jumps.BatchID
	aborts           []jumpAbort
	forgottenThrough int64
}

type jumpAbort struct {
	jumps.Abort
	jump int64
}

func (t salvageTables) clone() salvageTables {
	t.jumps, t.searched, t.waiting = slices.Clone(t.jumps), maps.Clone(t.searched), slices.Clone(t.waiting)
	t.done, t.aborts = slices.Clip(t.done), slices.Clip(t.aborts)
	return t
}

func (p *process) salvageStore() salvage.Store {
	return salvage.Store{Jumps: jumpStore{p}, Salvage: salvageJournal{p}, Segments: p, Index: p, Groups: noGroups{}, Snapshots: p}
}

type noGroups struct{}

func (noGroups) Jump(context.Context, ledger.Shard) error { return nil }

func (p *process) Fold(context.Context, func(ledger.Shard, time.Duration) bool) error {
	return p.fold()
}

// FoldDue has nothing to do, since no shard is ever full.
func (*process) FoldDue(context.Context, func(ledger.Shard) bool) error { return nil }

func (p *process) NewWriter(ctx context.Context) (segment.WriterID, error) {
	return query(ctx, p, func(*database) (segment.WriterID, error) { return p.register(), nil })
}

// FoundStored takes no time, because its caller holds a mutex, and waiting for that would stop the fake clock.
func (p *process) FoundStored(ctx context.Context, id segment.ID, size int64) error {
	p.db.mu.Lock()
	defer p.db.mu.Unlock()
	err := cmp.Or(ctx.Err(), p.admit())
	if row := p.db.segments[id]; err == nil && row != nil && row.State == segments.Sealed && row.Bytes <= size {
		row.State, row.Bytes, row.Copies, row.Holders = segments.Stored, size, 0, nil
	}
	return err
}

// A jumpStore stands in for a jumps.Store.
type jumpStore struct{ *process }

func (s jumpStore) All(ctx context.Context) ([]jumps.Jump, error) {
	return query(ctx, s.process, func(db *database) ([]jumps.Jump, error) { return slices.Clone(db.salvage.jumps), nil })
}

func (s jumpStore) Next(ctx context.Context) (jumps.Jump, error) {
	return query(ctx, s.process, func(db *database) (jumps.Jump, error) {
		j := jumps.Jump{
			Number: int64(len(db.salvage.jumps) + 1), At: time.Now().UnixMilli(), FirstPartition: ledger.PartitionID(len(partitions)),
			Known: map[segment.WriterID]bool{}, Writers: map[segment.WriterID]jumps.Writer{},
		}
		know := func(id segment.WriterID) jumps.Writer {
			if _, known := j.Writers[id]; !known {
				j.Writers[id] = jumps.Writer{Floor: db.floors[id], Deleted: db.deleted[id], Lengths: map[int64]int64{}}
			}
			return j.Writers[id]
		}
		for id := range db.floors {
			know(id)
			j.Known[id] = true
		}
		for id, row := range db.segments {
			if id.Number < segment.FirstSalvaged && !row.merged {
				know(id.Writer).Lengths[id.Number] = row.Bytes
			}
		}
		return j, nil
	})
}

func (s jumpStore) Record(ctx context.Context, j jumps.Jump) error {
	j.Known = nil
	return update(ctx, s.process, func(db *database) error {
		db.salvage.jumps, db.salvage.forgottenThrough = append(db.salvage.jumps, j), s.names.Load()
		deleted := false
		for id, row := range db.segments {
			s.seal(id)
			deleted = deleted || !row.merged && !row.deadSince.IsZero() && id.Number > db.floors[id.Writer]
		}
		for _, w := range j.Writers {
			deleted = deleted || w.Deleted > w.Floor
		}
		s.record(func(*history.History) { s.limits.deleted = s.limits.deleted || deleted })
		return nil
	})
}

func (s jumpStore) Aborts(ctx context.Context, from int64) ([]jumps.Abort, error) {
	return query(ctx, s.process, func(db *database) (all []jumps.Abort, _ error) {
		for _, a := range db.salvage.aborts {
			if a.jump >= from {
				all = append(all, a.Abort)
			}
		}
		return all, nil
	})
}

// read returns a copy of the salvage's tables.
func (s jumpStore) read(ctx context.Context) (salvageTables, error) {
	return query(ctx, s.process, func(db *database) (salvageTables, error) { return db.salvage.clone(), nil })
}

func (s jumpStore) Progress(ctx context.Context, writer segment.WriterID) ([]jumps.Run, []jumps.BatchID, error) {
	t, err := s.read(ctx)
	done := slices.DeleteFunc(slices.Clone(t.done), func(r jumps.Run) bool { return r.Writer != writer })
	slices.SortFunc(done, func(a, b jumps.Run) int { return cmp.Compare(a.First, b.First) })
	return done, slices.DeleteFunc(t.waiting, func(b jumps.BatchID) bool { return b.Chunk.Writer != writer }), err
}

func (s jumpStore) Searched(ctx context.Context, spool segment.SpoolID) (searched, newest int64, _ error) {
	t, err := s.read(ctx)
	return t.searched[spool], int64(len(t.jumps)), err
}

func (s jumpStore) Spools(ctx context.Context) (spools []segment.SpoolID, known bool, _ error) {
	t, err := query(ctx, s.process, func(db *database) (tables, error) { return db.clone(), nil })
	for _, l := range t.leases {
		spools = append(spools, l.Spool)
	}
	for _, row := range t.segments {
		spools = append(spools, row.Holders...)
	}
	slices.Sort(spools)
	return slices.Compact(spools), len(t.leases) > 0, err
}

func (s jumpStore) Finish(ctx context.Context, jump int64, spools []segment.SpoolID) error {
	return update(ctx, s.process, func(db *database) error {
		for i := range db.salvage.jumps[:jump] {
			db.salvage.jumps[i].Finished = true
		}
		for _, id := range spools {
			db.salvage.searched[id] = max(db.salvage.searched[id], jump)
		}
		return nil
	})
}

// A salvageJournal stands in for a journal.Salvage.
type salvageJournal struct{ *process }

func (salvageJournal) Homes(context.Context) (homes []journal.Home, _ error) {
	for _, p := range partitions {
		homes = append(homes, journal.Home{Partition: p.Partition, Topic: p.topic})
	}
	return homes, nil
}

func (salvageJournal) Shelter(context.Context, journal.NewTopic) (ledger.Partition, error) {
	panic("a batch is of an unknown partition, although the topics never change")
}

func (s salvageJournal) Jump(
	ctx context.Context, shard ledger.Shard, ids []ledger.PartitionID, width ledger.Offset, _ bool,
) ([]ledger.Append, error) {
	return query(ctx, s.process, func(db *database) ([]ledger.Append, error) {
		var keys []ledger.ProducerKey
		for _, id := range ids {
			keys = append(keys, ledger.ProducerKey{Partition: id})
		}
		e := ledger.Jump(s.scratch(keys...), ids, width, time.Now().UnixMilli())
		db.append(ledger.Entries{shard: e})
		return e.Appends, nil
	})
}

func (s salvageJournal) EachTransaction(ctx context.Context, visit func(map[string]*ledger.Transaction) error) error {
	t, err := query(ctx, s.process, func(db *database) (transactionRow, error) { return db.transaction.clone(), nil })
	if err != nil || t.version == 0 {
		return err
	}
	return visit(map[string]*ledger.Transaction{transactionalID: &t.Transaction})
}

func (s salvageJournal) Abort(_ context.Context, jump int64, id string) error {
	_, err := s.changeTransaction(func(t *ledger.Transaction, spare ledger.ProducerID) (*ledger.Ending, error) {
		if t.State == ledger.Ongoing {
			s.db.salvage.aborts = append(s.db.salvage.aborts, jumpAbort{jumps.Abort{Identity: t.Identity, ID: id}, jump})
		}
		return t.TimeOut(math.MaxInt64, spare), nil
	})
	return err
}

func (s salvageJournal) Fence(context.Context, []string) error {
	_, err := s.changeTransaction(func(t *ledger.Transaction, spare ledger.ProducerID) (*ledger.Ending, error) {
		if t.State == ledger.Ongoing {
			return nil, metadata.ErrConflict
		}
		t.Jump(spare)
		return nil, nil
	})
	return err
}

func (s salvageJournal) Load(ctx context.Context, batches []ledger.Batch) (*ledger.Scratch, error) {
	keys := keysOf(ledger.Chunk{Batches: batches})
	return query(ctx, s.process, func(*database) (*ledger.Scratch, error) { return s.scratch(keys...), nil })
}

func (s salvageJournal) Commit(ctx context.Context, step jumps.Step, chunk ledger.Chunk, lostAt int64) ([]ledger.Verdict, error) {
	return query(ctx, s.process, func(db *database) ([]ledger.Verdict, error) {
		newest := &db.salvage.jumps[len(db.salvage.jumps)-1]
		switch {
		case len(chunk.Batches) > 0 && !db.mayCommit(chunk.Segment):
			return nil, metadata.ErrTooLate
		case newest.Number != step.Jump || newest.Commits != step.Commits:
			return nil, metadata.ErrConflict
		}
		newest.Commits++
		scratch := s.scratch(keysOf(chunk)...)
		resumed := resumesProducer(scratch, chunk)
		decision, _ := ledger.Salvage(scratch, chunk, lostAt, time.Now().UnixMilli()) // No shard is ever full.
		s.remember(record{entries: decision.Entries, apply: func(db *database) {
			db.salvage.take(step)
			if len(chunk.Batches) > 0 {
				db.extend(rowsOf([]ledger.Chunk{chunk}, decision.Verdicts))
			}
		}})
		s.record(func(*history.History) {
			l := &s.limits
			l.resumed, l.late = l.resumed || resumed, l.late || len(decision.Entries) > 0 && (db.closed == nil || l.unsure)
		})
		return decision.Verdicts[0], nil
	})
}

// resumesProducer reports whether a producer that a partition does not know begins in the middle of its sequence.
func resumesProducer(scratch *ledger.Scratch, chunk ledger.Chunk) bool {
	seen := map[ledger.ProducerKey]bool{}
	return slices.ContainsFunc(chunk.Batches, func(b ledger.Batch) bool {
		key, sequenced := b.ProducerKey()
		first := sequenced && !seen[key] && !scratch.Producers[key].Known()
		seen[key] = true
		return first && b.Sequence > 0
	})
}

func (t *salvageTables) take(step jumps.Step) {
	t.done = append(t.done, step.Done...)
	t.waiting = slices.DeleteFunc(append(t.waiting, step.Waiting...), func(b jumps.BatchID) bool { return slices.Contains(step.Released, b) })
	for id, records := range step.LeftOut {
		t.aborts = append(t.aborts, jumpAbort{jumps.Abort{Identity: id, LeftOut: records}, step.Jump})
	}
}
