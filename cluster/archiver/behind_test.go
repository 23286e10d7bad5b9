package archiver

import (
	"context"
	"errors"
	"testing"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/snapshot"
)

func (r *rig) wantBehind(err error) {
	r.Helper()
	r.wantError(err, "silt restore")
	if _, err := r.store.Producers.NewID(r.Context()); !errors.Is(err, metadata.ErrClosed) {
		r.Errorf("a commit to a database that is behind gave %v", err)
	}
}

func TestOfTwoDatabasesOnOneBucketTheOneThatIsBehindStops(t *testing.T) {
	r := newRig(t)
	r.wantStanding(NoArchive)
	r.flush()
	clone := r.twin()
	clone.wantStanding(Level)

	// The original takes the key just after the clone has found it free.
	clone.bucket.onIncrement(func(create func() error) error {
		r.flush()
		return create()
	})
	clone.change()
	clone.wantBehind(clone.archiver().Run(t.Context()))
	if err := clone.store.Snapshots.Await(t.Context()); err == nil {
		t.Error("the clone may delete")
	}

	r.change()
	r.flush()
	r.wantStanding(Level)
	r.wantArchiveEqualsDatabase()
}

func TestADatabaseIsBehindEvenIfTheIncrementAfterItsOwnWasDeleted(t *testing.T) {
	r := newRig(t)
	r.flush()
	clone := r.twin()
	r.flush()
	r.flush()
	_, err := r.bucket.Delete(t.Context(), []string{archive.Number(2).Key()})
	check(t, err)
	clone.wantStanding(Behind)
	clone.wantBehind(clone.tryFlush())
	if n := clone.bucket.creates.Load(); n > 0 {
		t.Errorf("the clone wrote %d objects", n)
	}
}

func TestAWriteThatOutlastsTheDeletionOfItsKeyProvesNothing(t *testing.T) {
	r := newRig(t)
	r.flush()
	clone := r.twin()
	clone.limits.trust = 0
	clone.bucket.onIncrement(func(create func() error) error {
		r.flush()
		r.flush()
		_, err := r.bucket.Delete(t.Context(), []string{archive.Number(2).Key()})
		return errors.Join(err, create())
	})
	clone.wantBehind(clone.tryFlush())
}

func TestAnEmptyDatabaseIsBehindAnArchive(t *testing.T) {
	r := newRig(t)
	r.flush()
	empty := rigOn(t, r.bucket.Bucket)
	empty.wantStanding(Behind)
	empty.wantBehind(empty.tryFlush())
	if n := empty.bucket.creates.Load(); n > 0 {
		t.Errorf("the empty database wrote %d objects", n)
	}
}

func TestADatabaseThatSupersedesAnIncarnationGoesOnAfterItsIncrements(t *testing.T) {
	r := newRig(t)
	r.flush()
	standby := r.twin()
	r.flush()
	standby.exec(`UPDATE archive SET supersedes = $1`, r.store.Incarnation.ID())
	standby.wantStanding(Level)
	standby.flush()
	standby.wantArchiveEqualsDatabase()
	r.wantBehind(r.tryFlush())
}

func TestARecoveryEndsTheLeaseAndEveryWaitOfTheIncarnationBefore(t *testing.T) {
	r := newRig(t)
	r.flush()
	old, err := r.store.Snapshots.Lease(t.Context())
	check(t, err)
	r.exec(`UPDATE archive SET expires_at = 'infinity'`)
	before := r.progress()

	recovering := r.store.ForRecovery()
	check(t, recovering.Incarnation.Restore(t.Context(), func(ctx context.Context) error {
		if p, err := recovering.Snapshots.Progress(ctx); err != nil || p.Leased {
			t.Fatalf("the recovery would wait for the old lease: %+v, %v", p, err)
		}
		return nil
	}))
	r.store.Incarnation.Enter(recovering.Incarnation.Entered())
	if _, err := old.Begin(t.Context()); !errors.Is(err, snapshot.ErrLeaseLost) {
		t.Errorf("a round under the old lease gave %v", err)
	}
	check(t, recovering.Incarnation.Restore(t.Context(), New(Config{Store: recovering, Bucket: r.bucket}).Flush))
	r.store.Incarnation.Enter(recovering.Incarnation.Entered())
	if _, err := r.progress().Covers(before); !errors.Is(err, metadata.ErrClosed) {
		t.Errorf("a wait from before the recovery gave %v", err)
	}
}

func TestWhatTheNewestIncrementMeans(t *testing.T) {
	at7 := snapshot.Progress{Number: 7, ID: 70, Attempts: []int64{80, 81}, Supersedes: 5}
	for name, c := range map[string]struct {
		database snapshot.Progress
		newest   archive.Header
		want     verdict
	}{
		"both are new":                 {snapshot.Progress{Broken: true}, archive.Header{}, expected},
		"the recorded one":             {at7, archive.Header{Number: 7, ID: 70}, expected},
		"another with its number":      {at7, archive.Header{Number: 7, ID: 71}, foreign},
		"the recorded one, damaged":    {at7, archive.Header{Number: 7}, lost},
		"an older one":                 {at7, archive.Header{Number: 6, ID: 60}, lost},
		"one that was restored past":   {snapshot.Progress{Number: 7, Broken: true}, archive.Header{Number: 7, ID: 70}, expected},
		"an earlier attempt":           {at7, archive.Header{Number: 8, ID: 81}, unconfirmed},
		"another's next":               {at7, archive.Header{Number: 8, ID: 82}, foreign},
		"the next, damaged":            {at7, archive.Header{Number: 8}, foreign},
		"the superseded incarnation's": {at7, archive.Header{Number: 9, ID: 90, Incarnation: 5}, superseded},
		"another incarnation's":        {at7, archive.Header{Number: 9, ID: 90, Incarnation: 6}, foreign},
	} {
		if got := judge(c.database, c.newest); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
