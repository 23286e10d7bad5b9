package heal

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/incarnation"
	"github.com/silt/silt/metadata/leases"
)

const errEmpty = Refusal("the database is empty, is another cluster's, or is still being loaded from a dump; " +
	"if the cluster's database is lost, run `silt restore`, and this process will go on afterwards")

var errSplit = errors.New("other gateways are serving from another copy of this database; " +
	"stop the old primary if there was a failover, or else check --postgres")

var errStraggler = errors.New("a gateway is running and has yet to reach this database; waiting for what it remembers")

// A Process is what a Watcher needs of the gateway or compactor that it runs in.
type Process struct {
	Cluster   [16]byte
	Compactor int64 // The id under which a compactor or a mirror holds its lease. It is 0 in a gateway.
	// Recover rolls the database forward through the given store, after the roll call with the given id. It is nil in a compactor,
	// which has no say in a roll call.
	Recover func(ctx context.Context, store *metadata.Store, roll int64, gateways []incarnation.Attendee) error
	// Reset drops whatever the process has read from a database that may have lost commits since. Until it has returned, only
	// transactions under its context can succeed.
	Reset   func(context.Context) error
	Metrics prometheus.Registerer
}

// A Watcher brings a running process through each restart or replacement of Postgres.
type Watcher struct {
	*clerk
	process Process
	store   *metadata.Store

	answered, deposited int64 // The latest roll call in which this process has done each.
	// split says that a gateway was serving from another copy of the database at the last call, and splitAt is when one last was.
	split   bool
	splitAt time.Time

	closed   prometheus.Gauge
	healings prometheus.Counter
}

// NewWatcher returns a Watcher that is not yet running.
func NewWatcher(cfg Config, p Process) *Watcher {
	with := promauto.With(p.Metrics)
	return &Watcher{
		clerk: newClerk(cfg), process: p, store: cfg.Store,
		closed: with.NewGauge(prometheus.GaugeOpts{
			Name: "silt_database_closed", Help: "1 while this process waits for a restarted or replaced database to be checked or recovered.",
		}),
		healings: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_healings_total", Help: "Times that this process went on after the database had lost commits and was recovered.",
		}),
	}
}

// Run acts whenever the database refuses one of the process's transactions, until ctx ends. It fails only if the database is behind
// the archive for good. The store's chores must be running, since it is their transactions that notice a change.
func (w *Watcher) Run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-w.store.Incarnation.Refused():
		}
		if err := w.rejoin(ctx); err != nil {
			return err
		}
	}
}

// rejoin takes steps until the process is in an open incarnation again.
func (w *Watcher) rejoin(ctx context.Context) error {
	w.closed.Set(1)
	defer w.closed.Set(0)
	defer w.explain(ctx, slog.LevelInfo, "")
	for delay := time.Duration(0); pause.For(ctx, delay); {
		done, err := w.step(ctx)
		delay = pollInterval
		switch {
		case done:
			return err
		case errors.Is(err, ErrNeedsRestore):
			w.explain(ctx, slog.LevelError, err.Error())
			delay = retryInterval
		case err != nil && !errors.Is(err, metadata.ErrConflict) && !errors.Is(err, metadata.ErrClosed) && ctx.Err() == nil:
			w.explain(ctx, slog.LevelWarn, "cannot check or recover the database, and will try again: "+err.Error())
			delay = retryInterval
		}
	}
	return nil
}

func (w *Watcher) step(ctx context.Context) (done bool, _ error) {
	st, err := w.store.Incarnation.Read(ctx)
	own := w.store.Incarnation.Entered()
	switch {
	case errors.Is(err, incarnation.ErrNoSchema):
		return false, errEmpty
	case err != nil:
		return false, err
	case st.State == incarnation.Restoring:
		w.explain(ctx, slog.LevelWarn, explanations[st.State])
		return false, nil
	case st.Cluster != w.process.Cluster:
		return false, errEmpty
	case st.State == incarnation.Behind:
		return true, archiver.ErrBehind
	case st.Serving() && st.Is(own):
		// The process may be back from another copy of the database. What it has said there will not cover its next commits.
		w.answered, w.deposited = 0, 0
		w.store.Incarnation.Enter(own)
		return true, nil
	}

	w.store.Incarnation.Leave()
	switch {
	case needsRollCall(st):
		return false, w.store.Incarnation.Close(ctx, st, false)
	case st.Serving():
		err := w.enter(ctx, st, own)
		return err == nil, err
	}

	// A process that slept through a recovery remembers a history that has been settled without it.
	if st.RecoveredAt <= own.RecoveredAt {
		if acted, err := w.testify(ctx, st, own); acted {
			return false, err
		}
	}
	if st.State == incarnation.Calling {
		err = w.advance(ctx, st)
	} else if w.deposited == st.Roll && w.process.Recover != nil {
		var due bool
		if due, err = w.healingIsDue(ctx, st); due {
			return false, w.heal(ctx, st)
		}
	}
	if err == nil {
		w.explain(ctx, slog.LevelWarn, explanations[st.State])
	}
	return false, err
}

// testify answers the roll call, or deposits the process's memory. It reports false if neither is due.
func (w *Watcher) testify(ctx context.Context, st, own incarnation.Status) (acted bool, _ error) {
	renewal, isGateway := w.store.Leases.LastRenewal()
	switch {
	case st.State == incarnation.Healing:
		return false, nil
	case isGateway && w.answered != st.Roll:
		missing, err := w.findLoss(ctx, st, own, renewal)
		if err == nil {
			err = w.store.Incarnation.Answer(ctx, st, renewal, missing)
		}
		if err == nil {
			w.answered = st.Roll
			w.cfg.Logger.Info("answered the roll call", "commits_missing", missing, "replaced", st.Replaced)
		}
		return true, err
	case st.State == incarnation.Collecting && w.deposited != st.Roll:
		err := w.store.Memory.Deposit(st.Admit(ctx), st.Roll)
		if err == nil {
			err = w.store.Incarnation.Deposited(ctx, st, cmp.Or(w.process.Compactor, renewal.Own.Process))
		}
		if err == nil {
			w.deposited = st.Roll
		}
		return true, err
	}
	return false, nil
}

// findLoss reports whether the database lacks anything that this gateway knows it to have had.
func (w *Watcher) findLoss(ctx context.Context, st, own incarnation.Status, renewal leases.Renewal) (bool, error) {
	lostRenewal, err := w.store.Incarnation.LostRenewal(ctx, renewal)
	if err != nil {
		return false, err
	}
	missing, err := w.store.Memory.Missing(st.Admit(ctx))
	return missing || lostRenewal || st.RecoveredAt < own.RecoveredAt, err
}

// heal recovers the database, unless another gateway comes first.
func (w *Watcher) heal(ctx context.Context, st incarnation.Status) error {
	store := w.store.ForRecovery()
	return store.Incarnation.Heal(ctx, st, func(ctx context.Context) error {
		// No gateway can deposit any more, so this list is final.
		gateways, err := store.Incarnation.Attendees(ctx)
		if err != nil {
			return err
		}
		gateways = slices.DeleteFunc(gateways, func(g incarnation.Attendee) bool { return !g.Expected })
		w.explain(ctx, slog.LevelWarn, "postgres has lost commits; this gateway is rolling it forward")
		if needless, err := w.precedesArchive(ctx, store); needless || err != nil {
			return err
		}
		return w.process.Recover(ctx, store, st.Roll, gateways)
	})
}

// healingIsDue is mayHeal, but fails for as long as a gateway serves from another copy of the database. A recovery would take the
// archive from that copy, and would miss whatever the gateway acknowledges until it notices. It also fails for a while if a gateway
// is running and has not deposited, since going on without it would make a gap and abort transactions.
func (w *Watcher) healingIsDue(ctx context.Context, st incarnation.Status) (bool, error) {
	gateways, err := w.store.Incarnation.Attendees(ctx)
	if err != nil {
		return false, err
	}
	// A gateway that has left the other copy needs time to find this one.
	st.ClosedFor = min(st.ClosedFor, time.Since(w.splitAt))
	due := mayHeal(st, gateways)
	if !due && !w.split {
		return false, nil
	}
	peers, err := w.callPeers(ctx, st, gateways)
	if err != nil {
		return false, err
	}
	w.split = peers == elsewhere
	if w.split {
		w.splitAt = time.Now()
		return false, errSplit
	}
	if peers == stillWaiting && st.State == incarnation.Collecting && st.ClosedFor < stragglerTime {
		return false, errStraggler
	}
	return due, nil
}

// precedesArchive reports whether archiving has never begun. Processes of the previous release may then be committing to the
// database even now, so it cannot be rolled forward.
func (w *Watcher) precedesArchive(ctx context.Context, store *metadata.Store) (bool, error) {
	progress, err := store.Snapshots.Progress(ctx)
	if err != nil || progress.Begun {
		return false, err
	}
	found, err := w.cfg.Compare(ctx, store)
	if err != nil || found == archiver.Behind {
		return false, err
	}
	w.cfg.Logger.Error("postgres has lost commits before archiving began, and they cannot be recovered; run `silt check`")
	return true, nil
}

// enter makes the process go on in an open incarnation that is not yet its own.
func (w *Watcher) enter(ctx context.Context, st, own incarnation.Status) error {
	recovered := st.RecoveredAt > own.RecoveredAt
	// The database was opened without this gateway's answer, so the gateway has yet to look for its commits.
	if renewal, isGateway := w.store.Leases.LastRenewal(); isGateway && !recovered && w.answered != st.Roll {
		missing, err := w.findLoss(ctx, st, own, renewal)
		if err != nil {
			return err
		}
		if missing {
			w.cfg.Logger.Error("the database was opened although it lacks commits that this gateway remembers; closing it again")
			return errors.Join(w.store.Incarnation.Close(ctx, st, true), metadata.ErrClosed)
		}
	}
	if recovered || st.Replaced || !st.Follows(own) {
		admitted := st.Admit(ctx)
		if err := w.store.Reset(admitted, recovered); err != nil {
			return err
		}
		if err := w.process.Reset(admitted); err != nil {
			return err
		}
	}
	w.store.Incarnation.Enter(st)
	if recovered {
		w.healings.Inc()
	}
	w.cfg.Logger.Info("the database is open again", "recovered", recovered)
	return nil
}
