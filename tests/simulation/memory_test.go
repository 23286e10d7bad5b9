package simulation

import (
	"slices"

	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
)

// This file is the model of package memory: what processes remember of their transactions, and its replay.

// A record is a transaction that its process remembers.
type record struct {
	entries ledger.Entries
	fits    func(*database) bool // Reports whether the rows that it read are as it found them. It may be nil.
	apply   func(*database)      // Makes its changes outside the journal. It may be nil.

	by    *process
	stamp int64
	tips  [shards]int // The length of each journal before it.
}

// remember commits a transaction, and keeps its record. The caller holds the database's lock.
func (p *process) remember(r record) {
	db := p.db
	r.by, r.stamp = p, p.names.Add(1)
	for i, s := range db.shards {
		r.tips[i] = len(s.journal)
	}
	db.redo(r)
	if db.closed == nil {
		db.records = append(db.records, r)
	}
}

// rememberIf is remember for a statement with a condition, which a replay tests again. It fails with ErrConflict if that does not hold.
func (p *process) rememberIf(condition func(*database) bool, change func(*database)) error {
	if !condition(p.db) {
		return metadata.ErrConflict
	}
	p.remember(record{apply: func(db *database) {
		if condition(db) {
			change(db)
		}
	}})
	return nil
}

func (db *database) redo(r record) {
	db.append(r.entries)
	if r.apply != nil {
		r.apply(db)
	}
	db.stamp = r.stamp
}

func (r record) follows(db *database) bool {
	for shard := range r.entries {
		if len(db.shards[shard].journal) != r.tips[shard] {
			return false
		}
	}
	return r.fits == nil || r.fits(db)
}

// A replayOutcome says what a replay has brought back.
type replayOutcome struct {
	salvage.Survivors
	complete bool
}

// replay rolls the database forward by the records of the gateways that have deposited them. A compactor's records count as
// deposited, since real gateways remember the trims that they have read.
func (db *database) replay() *replayOutcome {
	c, has := db.closed, db.stamp
	outcome := &replayOutcome{complete: len(c.silent) == 0}
	for _, g := range c.deposited {
		outcome.Writers = append(outcome.Writers, g.Writer())
	}
	for _, r := range db.records {
		deposited := slices.ContainsFunc(c.deposited, func(g *gateway) bool { return g.process == r.by })
		switch {
		case r.stamp <= has:
		case !deposited && slices.Contains(r.by.gateways, r.by.machine):
			outcome.complete = false
		case r.follows(db):
			db.redo(r)
		default:
			outcome.complete, outcome.Acknowledged = false, append(outcome.Acknowledged, r.ranges()...)
		}
	}
	return outcome
}

// ranges returns where the batches lie that the record stored.
func (r record) ranges() (all []segment.Range) {
	for _, e := range r.entries {
		for _, a := range e.Appends {
			if s := a.Slice; s.InSegment() {
				all = append(all, segment.Range{Segment: s.Segment, Position: s.Position, Length: s.Length})
			}
		}
	}
	return all
}
