package simulation

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/silt/silt/internal/testkit/history"
)

// longestRecovery is more than the other faults can hold a recovery up.
const longestRecovery = 90 * time.Second

// losePostgres loses Postgres up to twice, while the other faults strike, and returns once it is recovered.
func (w *world) losePostgres(schedule *rand.Rand) {
	for range schedule.IntN(3) {
		time.Sleep(upTo(schedule, 6*time.Second))
		lag := upTo(schedule, oneOf(schedule, []time.Duration{300 * time.Millisecond, 5 * time.Second}))
		oneOf(schedule, []func(time.Duration){w.rewind, w.rewind, w.destroy, w.runClone})(lag)
		for _, m := range w.casualties(schedule) {
			until := time.Now().Add(upTo(schedule, 6*time.Second))
			w.note("%s dies with it, until %v", m.name, until.Sub(w.began))
			m.crash(until)
		}
		if !w.awaitRecovery() {
			w.anomaly(history.Stuck, "the database is still closed after %v", longestRecovery)
			return
		}
		time.Sleep(500 * time.Millisecond) // Lets the producers go on in the recovered database.
	}
}

// casualties picks no gateway, one, or all of them.
func (w *world) casualties(schedule *rand.Rand) []*machine {
	return oneOf(schedule, [][]*machine{nil, {oneOf(schedule, w.gateways)}, w.gateways})
}

func (w *world) backUp() (backup tables, taken time.Time) {
	w.db.locked(func() { backup = w.db.clone() })
	backup.archive.holder, backup.archive.expires = nil, time.Time{} // A restart of Postgres ends the archiver's lease.
	return backup, time.Now()
}

// rewind stands for a backup that is put back, and for a standby that lags and is promoted.
func (w *world) rewind(lag time.Duration) {
	backup, taken := w.backUp()
	time.Sleep(lag)
	w.note("Postgres is rewound to %v", taken.Sub(w.began))
	w.replaceDatabase(backup, taken, false)
}

func (w *world) destroy(after time.Duration) {
	time.Sleep(after)
	w.note("Postgres is destroyed")
	w.replaceDatabase(newTables(), w.began, true)
}

// runClone runs a compactor on a copy of the database for a while. No roll call stops it, so only the archive stands between the
// two. If the clone gets to write an increment, the original is behind, and is restored from the clone's archive.
func (w *world) runClone(lasts time.Duration) {
	backup, taken := w.backUp()
	w.note("a clone of Postgres runs until %v", w.now()+lasts)
	// It deletes no orphans. A real compactor waits for them to grow old, and here they are the original's newest objects.
	m := &machine{world: w, name: "the clone's compactor", db: &database{tables: backup, forked: taken}}
	m.job = func(p *process) { p.compactAnd(p.deleteDead) }
	ctx, stop := context.WithTimeout(w.ctx, lasts)
	defer stop()
	m.supervise(ctx)

	// Whose archive it is shows at the original's next round.
	var before, now archiveRow
	w.db.locked(func() { before, w.db.archive.wanted = w.db.archive, true })
	for !now.Behind && now.Finished <= before.Started && sleep(w.ctx, pollInterval) {
		w.db.locked(func() { now = w.db.archive })
	}
	if now.Behind {
		w.note("the original is behind the clone")
		w.replaceDatabase(newTables(), w.began, true)
	}
}

// replaceDatabase closes the database, and gives it tables that have all that was committed by asOf.
func (w *world) replaceDatabase(t tables, asOf time.Time, restored bool) {
	w.bucket.mu.Lock()
	safe := max(asOf.Sub(w.began), w.bucket.newest().asOf.Sub(w.began))
	w.bucket.mu.Unlock()
	w.db.locked(func() {
		c := &closure{since: time.Now(), restored: restored}
		for _, l := range w.db.leases {
			if l.live() {
				c.silent = append(c.silent, l.Process)
			}
		}
		w.db.tables, w.db.closed, w.db.incarnation = t, c, w.db.incarnation+1
		// The fake clock lets a request begin and commit in the very instant of the loss.
		w.record(func(h *history.History) {
			h.Losses = append(h.Losses, history.Loss{Safe: safe, At: w.now() + 1, Quiet: w.now()})
		})
	})
}

// awaitRecovery is the operator, who restores the database unless gateways are left that can heal it.
func (w *world) awaitRecovery() bool {
	for deadline := time.Now().Add(longestRecovery); time.Now().Before(deadline); time.Sleep(upTo(w.luck, 2*time.Second)) {
		var open, healable bool
		w.db.locked(func() {
			open = w.db.closed == nil
			healable = slices.ContainsFunc(w.gateways, func(m *machine) bool {
				g := m.running.Load().serving.Load()
				return g != nil && g.canHeal()
			})
		})
		if open {
			return true
		}
		if !healable {
			w.restore()
		}
	}
	return false
}

// noteAnswer is called when a request ends. If the request began before a loss, its answer may be the lost database's.
func (w *world) noteAnswer(began time.Duration) {
	w.record(func(h *history.History) {
		for i, l := range h.Losses {
			if began < l.At {
				h.Losses[i].Quiet = w.now()
			}
		}
	})
}

func (w *world) hasLostCommits() (lost bool) {
	w.record(func(h *history.History) { lost = len(h.Losses) > 0 })
	return lost
}

// limits says which of a salvage's known limits a run has met.
type limits struct {
	unsure  bool // A salvage lacked spools or met damage, so it stored the batches that followed a hole.
	resumed bool // A salvage stored a producer's first batch in a partition, although that did not have sequence number 0.
	deleted bool // At a jump, a segment above its writer's floor was dead, or had been deleted.
	unread  bool // A salvage could not read a segment that has committed records.
	late    bool // Records were salvaged after a salvage that could not find them.
}

// check adds the anomalies of a history, and drops those that the limits explain.
// Nothing excuses a lost record, or an offset with two values.
func (l limits) check(h *history.History, found history.Anomalies) {
	if l.late || l.deleted || l.unread {
		for _, write := range h.Writes {
			write.Once = false // The segment that would show a chunk to be committed already may be deleted, or out of reach.
		}
	}
	h.Check(found)
	if l.unsure || l.resumed || l.late {
		delete(found, outOfSequence)
	}
	if l.late {
		delete(found, history.Reordered)
	}
	if l.late && (l.unsure || l.resumed) {
		delete(found, history.Duplicated)
	}
}
