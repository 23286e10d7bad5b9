package simulation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/snapshot"
)

// This file is the model of the archive, and of package archiver.

const roundInterval = 2 * time.Second

// An increment is an object of the archive. Unlike a real one, it has the whole database.
type increment struct {
	tables
	id   int64
	asOf time.Time // It has all that the original database had committed by then.
}

type archiveRow struct {
	snapshot.Progress
	holder         *process
	expires, began time.Time // Of the lease, and of the last round.
	wanted         bool
}

// beginArchive archives the database as it is before the first process starts.
func (w *world) beginArchive() {
	w.bucket.archive = []*increment{{tables: w.db.clone(), asOf: time.Now()}}
	w.db.archive.Number = 1
}

func (o *objects) newest() *increment { return o.archive[len(o.archive)-1] }

func (p *process) keepArchiving() {
	for wait := upTo(p.luck, time.Second); sleep(p.ctx, wait); {
		wait = roundInterval / 5
		if p.archiveRound() != nil {
			wait = roundInterval
		}
	}
}

// archiveRound writes an increment if one is due. It fails with ErrConflict if another process has the lease.
func (p *process) archiveRound() error {
	next, err := query(p.ctx, p, func(db *database) (*increment, error) {
		a, now := &db.archive, time.Now()
		if a.holder != p && now.Before(a.expires) {
			return nil, metadata.ErrConflict
		}
		a.holder, a.expires = p, now.Add(metadata.LeaseTerm)
		if !a.wanted && now.Sub(a.began) < roundInterval {
			return nil, nil
		}
		id := p.names.Add(1)
		a.Started, a.began, a.wanted, a.Attempts = a.Started+1, now, false, append(a.Attempts, id)
		return &increment{tables: db.clone(), id: id, asOf: cmp.Or(db.forked, now)}, nil
	})
	if next == nil {
		return err
	}
	previous := next.archive.Number
	written, err := request(p.ctx, p, func(o *objects) (*increment, error) {
		if len(o.archive) == int(previous) {
			o.archive = append(o.archive, next)
		}
		return o.archive[previous], nil
	})
	if err != nil {
		return err
	}
	return update(p.ctx, p, func(db *database) error {
		a := &db.archive
		switch {
		case a.holder != p || a.Number != previous:
			return metadata.ErrConflict
		case written == next:
			a.Finished = next.archive.Started
		case slices.Contains(a.Attempts, written.id):
			a.wanted = true
		default:
			a.Behind = true
			return snapshot.ErrBehind
		}
		a.Number, a.Attempts = previous+1, nil
		return nil
	})
}

// loadIfBehind replaces the tables by the archive's newest increment, unless they have all that it has.
func (p *process) loadIfBehind() error {
	newest, err := request(p.ctx, p, func(o *objects) (*increment, error) { return o.newest(), nil })
	if err != nil {
		return err
	}
	return update(p.ctx, p, func(db *database) error {
		number := newest.archive.Number + 1
		if db.archive.Number < number && !slices.Contains(db.archive.Attempts, newest.id) {
			p.note("%s loads increment %d, of %v", p.name, number, newest.asOf.Sub(p.began))
			db.tables, db.closed.replayed = newest.clone(), nil
			db.archive.Number, db.archive.Attempts = number, nil
		}
		return nil
	})
}

// flush returns once the archive has all that a recovery has done.
func (p *process) flush() error {
	before, err := query(p.ctx, p, func(db *database) (snapshot.Progress, error) {
		db.archive.holder, db.archive.wanted = p, true
		return db.progress(), nil
	})
	for done := false; err == nil && !done; {
		if err = p.archiveRound(); err == nil {
			done, err = p.covers(p.ctx, before)
		}
	}
	return err
}

func (db *database) progress() snapshot.Progress {
	p := db.archive.Progress
	p.Begun, p.Incarnation = true, db.incarnation
	return p
}

func (p *process) Archive(ctx context.Context) (snapshot.Progress, error) {
	return query(ctx, p, func(db *database) (snapshot.Progress, error) { return db.progress(), nil })
}

func (p *process) covers(ctx context.Context, before snapshot.Progress) (bool, error) {
	now, err := p.Archive(ctx)
	if err != nil {
		return false, err
	}
	return now.Covers(before)
}

// Await returns once the archive has all that was committed before the call.
func (p *process) Await(ctx context.Context) error {
	before, err := query(ctx, p, func(db *database) (snapshot.Progress, error) {
		db.archive.wanted = true
		return db.progress(), nil
	})
	for done := false; err == nil && !done; done, err = p.covers(ctx, before) {
		if !sleep(ctx, roundInterval/5) {
			return ctx.Err()
		}
	}
	return err
}
