package archiver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/snapshot"
)

func TestAnIdleClusterMakesNoRequest(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	topic := r.createTopic("orders", 1)
	claims, err := r.store.Groups.TakeOver(ctx, []ledger.Shard{groups.SlotOf("billing")})
	check(t, err)
	var generation *int32
	commit := func(offset ledger.Offset, from, to int32) {
		write := groups.Write{ID: "billing", Generation: generation, Offsets: map[groups.TopicPartition]*groups.CommittedOffset{}}
		for p := from; p < to; p++ {
			write.Offsets[groups.TopicPartition{Topic: topic.ID, Partition: p}] = &groups.CommittedOffset{Offset: offset}
		}
		if generation == nil {
			write.State, generation = &groups.StoredGroup{Header: []byte{1}}, new(int32)
		}
		fenced, err := r.store.Groups.Write(ctx, claims, []groups.Write{write})
		if err != nil || len(fenced) > 0 {
			t.Fatal(fenced, err)
		}
	}
	idle := func(offset ledger.Offset) {
		// Two members share a block of offsets, and the second has a row too.
		commit(offset, 0, 31)
		commit(offset, 31, 33)
		_, gatewayErr := r.store.Leases.Renew(ctx, &leases.Lease{NodeID: 1, Process: 1, Addresses: []string{}})
		_, compactorErr := r.store.Leases.RenewCompactor(ctx, 2)
		_, claimsErr := r.store.Groups.RenewClaims(ctx, claims)
		_, sweepErr := r.store.Compaction.StartSweep(ctx, 0)
		check(t, errors.Join(gatewayErr, compactorErr, claimsErr, sweepErr, r.store.ExpireRows(ctx), r.fold(ctx)))
	}
	idle(5)
	r.flush()

	before := r.bucket.requests.Load()
	r.run()
	for range 3 {
		idle(5)
		r.settle()
	}
	if n := r.bucket.requests.Load() - before; n > 0 {
		t.Errorf("an idle cluster made %d requests", n)
	}
	idle(6)
	r.settle()
	r.wantArchiveEqualsDatabase()
}

func TestAnUnchangedOffsetIsArchivedWhileItOutranksAPendingOne(t *testing.T) {
	r := newRig(t)
	r.exec(`INSERT INTO group_offsets VALUES (1, 'g', gen_random_uuid(), 0, 5, '', now())`)
	r.exec(`INSERT INTO pending_offsets SELECT slot, group_id, topic_id, partition, 't', 9, '' FROM group_offsets`)
	r.flush()
	r.exec(`UPDATE group_offsets SET ordinal = 77`)
	r.flush()
	for _, offset := range r.archived()["group_offsets"] {
		if got := offset.integer("ordinal"); got != 77 {
			t.Errorf("the archive has ordinal %d", got)
		}
	}
}

func TestAGatewayCountsAsKnownOnlyOnceTheArchiveHasItsLease(t *testing.T) {
	r := newRig(t)
	wantKnown := func(when string, want bool) {
		t.Helper()
		if got, err := r.store.Snapshots.HasGateway(t.Context()); got != want || err != nil {
			t.Errorf("%s: got %v, %v", when, got, err)
		}
	}
	const join = `INSERT INTO gateways VALUES ($1, 1, 1, '{}', '', '', 0, false, now() + '1 hour')`
	r.flush()
	r.change()
	r.exec(join, 1)
	r.exec(join, 2)
	wantKnown("two have joined at once", false)
	r.flush()
	r.exec(join, 3)
	wantKnown("a third has joined them", true)
	r.exec(`UPDATE gateways SET draining = true WHERE node_id < 3`)
	wantKnown("the first two drain", false)
	r.exec(`DELETE FROM archive_changes; UPDATE archive SET broken = true`)
	wantKnown("the notes were given up", false)
}

func TestThePeersSecretIsNotArchived(t *testing.T) {
	r := newRig(t)
	r.flush()
	r.createTopic("orders", 1)
	r.flush()
	secret, err := r.store.Binding.PeerSecret(t.Context())
	check(t, err)
	for column, value := range r.archived()["cluster"]["[01]"] {
		if bytes.Contains([]byte(value), secret) {
			t.Errorf("%s holds the secret", column)
		}
	}
}

func TestANewTopicIsArchivedAtOnceButABurstIsNot(t *testing.T) {
	r := newRig(t)
	r.flush()
	r.limits.interval, r.limits.incrementRate = time.Hour, 1e-6
	r.run()
	r.eventually("the first round is over", func() bool { p := r.progress(); return p.Leased && p.Finished == p.Started })
	before := r.bucket.creates.Load()
	for i := range r.limits.incrementBurst {
		r.createTopic(fmt.Sprint("early", i), 1)
		r.eventually("the topic is archived", func() bool { return r.number(`SELECT count(*) FROM archive_changes`) == 0 })
	}
	r.wantArchiveEqualsDatabase()
	for i := range 30 {
		r.createTopic(fmt.Sprint("late", i), 1)
	}
	if n := r.bucket.creates.Load() - before; n != int64(r.limits.incrementBurst) {
		t.Errorf("%d increments were written", n)
	}
}

func TestTheDefaultPaceIsWithinItsBudget(t *testing.T) {
	l := limitsFor(defaultInterval)
	if perSecond := float64(l.incrementRate) + 1/l.partPause.Seconds(); perSecond > 0.6001 {
		t.Errorf("the archiver may make %v PUTs a second", perSecond)
	}
}

func TestAwaitReturnsOnlyOnceTheBucketHasANewIncrement(t *testing.T) {
	r := newRig(t)
	r.flush()
	r.run()
	r.bucket.down.Store(true)
	var returned atomic.Bool
	r.background(func(ctx context.Context) error {
		returned.Store(r.store.Snapshots.Await(ctx) == nil)
		return nil
	})
	before := r.bucket.requests.Load()
	r.eventually("several rounds have failed", func() bool { return returned.Load() || r.bucket.requests.Load() > before+3 })
	if returned.Load() {
		t.Fatal("Await returned while the bucket was down")
	}
	r.bucket.down.Store(false)
	r.eventually("Await returns", returned.Load)
	if got := r.listing().Newest(); got != 2 {
		t.Errorf("the newest increment is %d", got)
	}
}

func TestAChangeThatCommitsDuringARoundIsInTheNext(t *testing.T) {
	r := newRig(t)
	r.flush()
	tx, err := r.db.Begin(t.Context())
	check(t, err)
	_, err = tx.Exec(t.Context(), `INSERT INTO admin_passwords VALUES ('slow')`)
	check(t, err)
	r.change()
	r.bucket.onIncrement(func(create func() error) error { return errors.Join(tx.Commit(t.Context()), create()) })
	r.flush()
	r.bucket.onIncrement(nil)
	r.flush()
	r.wantArchiveEqualsDatabase()
}

func TestAnIncrementWhoseWriteSeemedToFailIsAdopted(t *testing.T) {
	r := newRig(t)
	r.flush()
	r.change()
	var late func() error
	r.bucket.onIncrement(func(create func() error) error {
		late = create
		return errInjected
	})
	r.wantError(r.tryFlush(), errInjected.Error())

	// The first write lands just before the second, which has a change that the first lacks.
	r.change()
	land := sync.OnceValue(late)
	r.bucket.onIncrement(func(create func() error) error {
		check(t, land())
		r.wantStanding(Level)
		return create()
	})
	r.flush()
	r.wantArchiveEqualsDatabase()
	if h := r.header(3); h.Previous != r.header(2).ID {
		t.Errorf("the chain did not go on: %+v", h)
	}
}

func TestAPausedArchiverCannotUndoItsSuccessorsWork(t *testing.T) {
	r := newRig(t)
	r.flush()
	r.change()
	r.bucket.onIncrement(func(create func() error) error {
		err := create()
		r.bucket.onIncrement(nil)
		r.exec(`UPDATE archive SET holder = 1, expires_at = '-infinity'`)
		r.change()
		r.flush()
		return err
	})
	r.flush()
	if p := r.progress(); p.Number != r.listing().Newest() || p.Behind {
		t.Errorf("the database has %+v", p)
	}
	r.wantArchiveEqualsDatabase()
}

func TestTheLeaseIsFreeOnceItsHolderStopsOrKeepsFailing(t *testing.T) {
	r := newRig(t)
	stop := r.run()
	r.settle()
	check(t, stop())
	if r.progress().Leased {
		t.Fatal("an archiver that has stopped still holds the lease")
	}

	r.bucket.down.Store(true)
	r.run()
	r.eventually("the lease is taken", func() bool { return r.progress().Leased })
	other := r.archiver()
	other.cfg.Bucket = r.bucket.Bucket
	r.background(other.Run)
	r.change()
	r.settle()
	r.wantArchiveEqualsDatabase()
}

func TestALongOutageBoundsTheNotesAndEndsWithACheckpoint(t *testing.T) {
	r := newRig(t)
	r.limits.backlog = 50
	topic := r.createTopic("orders", 1)
	r.flush()
	r.bucket.down.Store(true)
	r.run()
	for range 2 {
		r.exec(`INSERT INTO admin_passwords SELECT uuid_send(gen_random_uuid()) FROM generate_series(0, 50)`)
		r.eventually("the notes are given up", func() bool { return r.number(`SELECT count(*) FROM archive_changes`) == 0 })
		check(t, errors.Join(r.commit(t.Context(), topic.Partitions[0], -1), r.fold(t.Context())))
	}
	check(t, r.commit(t.Context(), topic.Partitions[0], -1))
	r.bucket.down.Store(false)
	r.settle()
	r.wantArchiveEqualsDatabase()
	if h := r.header(2); h.Previous != 0 || h.Checkpoint == nil {
		t.Errorf("the increment after the outage is %+v", h)
	}
}

func TestOnlyALargeBacklogIsGivenUpWhenPostgresKeepsFailingToReadIt(t *testing.T) {
	r := newRig(t)
	r.limits.largeBacklog = 50
	r.flush()
	// Reading this note fails as a statement that times out does: in every round, and until the note is gone.
	r.exec(`INSERT INTO archive_changes (name, count, keys) VALUES ('admin_passwords', 50, '{unreadable}')`)
	r.run()
	began := r.progress().Started
	r.eventually("several rounds have begun", func() bool { return r.progress().Started > began+4 })
	if p := r.progress(); p.Broken || p.Number != 1 {
		t.Fatalf("a small backlog was given up: %+v", p)
	}
	r.change()
	r.settle()
	r.wantArchiveEqualsDatabase()
}

func TestTheNotesOfALargeIncrementAreDeletedInShortTransactions(t *testing.T) {
	r := newRig(t)
	r.flush()
	r.exec(`CREATE FUNCTION time_out() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN IF (SELECT count(*) > 50000 FROM gone) THEN RAISE query_canceled; END IF; RETURN NULL; END';
		CREATE TRIGGER time_out AFTER DELETE ON archive_changes REFERENCING OLD TABLE AS gone EXECUTE FUNCTION time_out()`)
	r.exec(`INSERT INTO archive_changes (name, count, keys) SELECT 'folds', 1, '{"{0}"}' FROM generate_series(0, 50000)`)
	r.change()
	r.flush()
	if left := r.number(`SELECT count(*) FROM archive_changes`); left > 0 {
		t.Errorf("%d notes are left", left)
	}
	r.wantArchiveEqualsDatabase()
}

func TestChangesTooLargeForAnIncrementBecomeACheckpointInParts(t *testing.T) {
	r := newRig(t)
	r.limits.incrementBytes, r.limits.partBytes = 20_000, 20_000
	r.flush()
	r.exec(`INSERT INTO groups SELECT 1, int4send(i), 0, convert_to(repeat('x', 5000), 'UTF8') FROM generate_series(1, 20) AS i`)
	r.flush()
	r.wantArchiveEqualsDatabase()
	if c := r.header(2).Checkpoint; c == nil || c.Parts < 5 {
		t.Errorf("the checkpoint is %+v", c)
	}
}

func TestACheckpointThatChangesHaveOutrunLeavesNoParts(t *testing.T) {
	r := newRig(t)
	r.limits.incrementBytes = 20_000
	var outrun atomic.Int64
	r.bucket.around.Store(new(func(key string, create func() error) error {
		if name, _ := archive.ParseKey(key); name.Number == 0 && outrun.Add(1) <= 3 {
			r.exec(`INSERT INTO groups VALUES (1, uuid_send(gen_random_uuid()), 0, convert_to(repeat('x', 30000), 'UTF8'))`)
		}
		return create()
	}))
	r.flush()
	r.wantArchiveEqualsDatabase()
	if parts := r.listing().Parts; len(parts) != 1 {
		t.Errorf("the bucket has the parts %v", parts)
	}
}

func TestACheckpointIsKeptIfTheIncrementThatNamesItSeemedToFail(t *testing.T) {
	r := newRig(t)
	r.bucket.onIncrement(func(create func() error) error { return errors.Join(create(), errInjected) })
	r.wantError(r.tryFlush(), errInjected.Error())
	r.wantArchiveEqualsDatabase()
}

func TestOldObjectsAreDeletedAndTwoCheckpointsKept(t *testing.T) {
	r := newRig(t)
	r.limits.trust = testInterval
	r.limits.checkpointDue = func(b archive.Backlog) bool { return b.Increments > 2 }
	stop := r.run()
	r.eventually("old objects are deleted", func() bool {
		r.change()
		r.settle()
		l := r.listing()
		return l.Increments[0].Number > 3 && l.Parts[0].Base > 0
	})
	check(t, stop())
	r.flush()
	r.wantArchiveEqualsDatabase()

	survey, err := archive.NewSurvey(t.Context(), r.bucket)
	check(t, err)
	_, err = r.bucket.Delete(t.Context(), []string{survey.Checkpoints[0].Part(0).Key()})
	check(t, err)
	if plan, err := archive.NewPlan(t.Context(), r.bucket); err != nil || plan.Stale() {
		t.Errorf("the older checkpoint does not stand in for the newer: %v", err)
	}
}

func TestAnArchiveThatWasDeletedIsWrittenAgain(t *testing.T) {
	r := newRig(t)
	r.flush()
	r.flush()
	_, err := r.bucket.Delete(t.Context(), []string{archive.Number(1).Key(), archive.Number(2).Key()})
	check(t, err)
	r.wantStanding(NoArchive)
	r.limits.trust = 0 // Every step lists the archive again.
	r.flush()
	r.wantArchiveEqualsDatabase()
}

func TestOnlyAnIncrementThatADeletionAwaitsMakesRoomInAFullBucket(t *testing.T) {
	r := newRig(t)
	r.flush()
	var refused, madeRoom atomic.Int64
	r.bucket.onIncrement(func(create func() error) error {
		if madeRoom.Load() == 0 {
			refused.Add(1)
			return errInjected
		}
		return create()
	})
	a := r.archiver()
	a.cfg.MakeRoom = func(_ context.Context, write func() error) error {
		madeRoom.Add(1)
		return write()
	}
	r.change()
	_, err := r.store.Snapshots.Request(t.Context(), snapshot.ToKeep) // As a gateway does when it starts or stops.
	check(t, err)
	r.background(a.Run)
	r.eventually("the bucket has refused two increments", func() bool { return refused.Load() > 1 || madeRoom.Load() > 0 })
	if madeRoom.Load() > 0 {
		t.Error("an increment that frees nothing spent the reserve")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, r.store.Snapshots.AwaitToDelete(ctx))
	r.wantArchiveEqualsDatabase()
}
