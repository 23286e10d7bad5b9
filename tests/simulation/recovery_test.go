package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/segmenter/spool"
)

// This file is the model of packages heal, recovery and restore, around the real salvage.

const pollInterval = 200 * time.Millisecond

// A closure is the state of a database between a loss and the end of its recovery.
type closure struct {
	since    time.Time
	restored bool // Only a restore may recover it.

	silent    []int64 // The gateways that had a live lease, and have not deposited their records.
	deposited []*gateway
	replayed  *replayOutcome

	recovery  *process // The only one whose transactions are taken.
	heldUntil time.Time
}

// admit fails unless the database takes the process's transactions. The caller holds the database's lock.
func (p *process) admit() error {
	switch db := p.db; {
	case db.closed == nil && !db.archive.Behind && p.entered.Load() == db.incarnation:
		return nil
	case db.closed != nil && db.closed.recovery == p:
		db.closed.heldUntil = time.Now().Add(metadata.LeaseTerm)
		return nil
	}
	select {
	case p.refused <- struct{}{}:
	default:
	}
	return metadata.ErrClosed
}

// watch brings the process through each loss of Postgres.
func (p *process) watch() {
	for p.ctx.Err() == nil {
		select {
		case <-p.refused:
			p.join()
		case <-p.ctx.Done():
		}
	}
}

// join returns once the process has entered an open database, and reports false if the process ends first.
// Until then a gateway that was serving takes part in healing it.
func (p *process) join() bool {
	for {
		open, _ := queryUnchecked(p.ctx, p, func(db *database) (bool, error) { // An error is like a closed database.
			open := db.closed == nil && !db.archive.Behind
			if open && p.entered.Load() != db.incarnation {
				p.enter()
			}
			return open, nil
		})
		if open {
			return true
		}
		if g := p.serving.Load(); g != nil {
			g.heal()
		}
		if !sleep(p.ctx, pollInterval) {
			return false
		}
	}
}

// enter makes the process a new writer, with new views. The caller holds the database's lock.
func (p *process) enter() {
	p.entered.Store(p.db.incarnation)
	p.forgottenThrough.Store(p.db.salvage.forgottenThrough)
	p.writer.Store(int64(p.register()))
	p.viewing.Lock()
	defer p.viewing.Unlock()
	clear(p.views[:])
}

func (p *process) register() segment.WriterID {
	id := segment.WriterID(p.names.Add(1))
	p.remember(record{apply: func(db *database) { db.floors[id] = 0 }})
	return id
}

// canHeal reports whether the gateway has deposited its records, or still may. The caller holds the database's lock.
func (g *gateway) canHeal() bool {
	c := g.db.closed
	if c == nil || c.restored || g.ctx.Err() != nil {
		return false
	}
	return slices.Contains(c.deposited, g) || c.recovery == nil && g.entered.Load() == g.db.incarnation-1
}

// heal deposits the gateway's records, and recovers the database if no more are to be expected and nobody else is at work.
func (g *gateway) heal() {
	r := g.newProcess(g.ctx)
	defer r.kill()
	spools, _ := queryUnchecked(g.ctx, g.process, func(db *database) (spools []salvage.Copies, _ error) {
		if !g.canHeal() {
			return nil, nil
		}
		c := db.closed
		if !slices.Contains(c.deposited, g) {
			c.deposited, c.silent = append(c.deposited, g), slices.DeleteFunc(c.silent, func(id int64) bool { return id == g.id })
		}
		if len(c.silent) > 0 && time.Since(c.since) < metadata.LeaseTerm || time.Now().Before(c.heldUntil) {
			return nil, nil
		}
		c.recovery, c.heldUntil = r, time.Now().Add(metadata.LeaseTerm)
		for _, other := range c.deposited {
			spools = append(spools, remote{r, other.machine, other.folder.ID()})
		}
		return spools, nil
	})
	if spools == nil {
		return
	}
	if g.luck.IntN(5) == 0 {
		defer time.AfterFunc(upTo(g.luck, 500*time.Millisecond), g.kill).Stop()
	}
	if err := r.recover(spools, true); err != nil {
		if !errors.Is(err, errLost) {
			g.note("%s has not healed the database: %v", g.name, err)
		}
		_ = update(g.ctx, r, func(db *database) error { // If this fails, the hold runs out.
			db.closed.heldUntil = time.Now()
			return nil
		})
	}
}

// restore is one run of `silt restore`. It is given only some of the spools, and is often killed.
func (w *world) restore() {
	r := (&machine{world: w, name: "a restore", db: w.db}).newProcess(w.ctx)
	defer r.kill()
	w.db.locked(func() {
		if c := w.db.closed; c != nil {
			c.restored, c.recovery = true, r
		}
	})
	var spools []salvage.Copies
	var given []string
	for _, m := range w.gateways {
		if folder, err := spool.ReadFolder(m.disk.Load(), spoolDir, clusterID); err == nil && w.luck.IntN(4) > 0 {
			spools, given = append(spools, folder), append(given, m.name)
		}
	}
	if w.luck.IntN(2) == 0 {
		defer time.AfterFunc(upTo(w.luck, 500*time.Millisecond), r.kill).Stop()
	}
	w.note("a restore with the spools of %v ends: %v", given, r.recover(spools, false))
}

// recover takes the steps of recovery.Recover, and opens the database.
func (p *process) recover(spools []salvage.Copies, replay bool) error {
	if err := p.loadIfBehind(); err != nil {
		return err
	}
	outcome, err := query(p.ctx, p, func(db *database) (*replayOutcome, error) {
		if !replay {
			return &replayOutcome{}, nil
		}
		if db.closed.replayed == nil {
			db.closed.replayed = db.replay()
		}
		return db.closed.replayed, nil
	})
	if err != nil {
		return err
	}
	if !outcome.complete {
		if err := p.salvage(spools, outcome.Survivors); err != nil {
			return err
		}
	}
	if err := p.flush(); err != nil {
		return err
	}
	return update(p.ctx, p, func(db *database) error {
		if !replay {
			db.leases = nil
		}
		db.closed, db.records, db.archive.expires = nil, nil, time.Now()
		p.record(func(h *history.History) { h.Losses[len(h.Losses)-1].Remembered = outcome.complete })
		p.note("%s opens the database; exact: %t", p.name, outcome.complete)
		return nil
	})
}

func (p *process) salvage(spools []salvage.Copies, survivors salvage.Survivors) error {
	listed, known, err := jumpStore{p}.Spools(p.ctx)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(listed, func(id segment.SpoolID) bool {
		return slices.ContainsFunc(spools, func(s salvage.Copies) bool { return s.ID() == id })
	})
	report, err := salvage.Run(p.ctx, salvage.Config{
		Store: p.salvageStore(), Bucket: p.reachBucket(), Spools: spools, Survivors: survivors,
		Reported: func(r salvage.Report) error {
			p.noteReport(r)
			return nil
		},
	})
	p.record(func(*history.History) {
		away := len(missing) + int(p.unanswered.Load())
		p.limits.unsure = p.limits.unsure || !known || away > 1 || away > 0 && report.Torn || len(report.Damaged) > 0
	})
	return err
}

// noteReport tells the checker which transactions a salvage has named.
func (p *process) noteReport(r salvage.Report) {
	p.note("%s has salvaged %v; aborted: %v, lost: %v, damaged: %v", p.name, r.Recovered, r.Aborted, r.Lost, r.Damaged)
	p.record(func(h *history.History) {
		p.limits.unread = p.limits.unread || len(r.Lost) > 0
		for i := range h.Losses {
			for _, a := range r.Aborted {
				h.Losses[i].Aborted = append(h.Losses[i].Aborted, identityOf(a.Identity))
			}
		}
	})
}

func identityOf(id ledger.Identity) history.Identity {
	return history.Identity{Producer: int64(id.Producer), Epoch: id.Epoch}
}

// A salvager implements spool.Salvager, as package gateway does.
type salvager struct{ *gateway }

func (s salvager) Searched(ctx context.Context) (bool, error) {
	return salvage.Searched(ctx, s.salvageStore(), s.folder.ID())
}

func (s salvager) Search(ctx context.Context) error {
	report, err := salvage.SearchLate(ctx, s.salvageStore(), s.reachBucket(), s.folder)
	if len(report.Recovered)+len(report.Aborted) > 0 {
		s.noteReport(report)
	}
	return err
}
