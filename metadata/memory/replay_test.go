package memory_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/journal"
)

// In each story the gateway c dies with its commits, and a transaction that the gateway a has committed depends on them.
func TestATransactionThatDependsOnALostCommitIsNotReplayedAsCommitted(t *testing.T) {
	r := newRig(t)
	input, output := r.createTopic(r.a, "input", 1), r.createTopic(r.a, "output", 2)
	for group, story := range map[string]func(fence groups.Fence, first, second *producer){
		"its input": func(fence groups.Fence, _, tp *producer) {
			head := must(r.c.Try(storetest.Plain(input.Partitions[0])))[0][0].Offset + 1
			tp.commitOffsets(r.a, fence, input, 0, head)
		},
		"the end of its input's transaction": func(fence groups.Fence, upstream, tp *producer) {
			head := must(r.a.Try(upstream.batch(input.Partitions[0])))[0][0].Offset + 1
			upstream.end(r.c, true)
			tp.commitOffsets(r.a, fence, input, 0, head)
		},
		"its offsets": func(fence groups.Fence, _, tp *producer) {
			dbtest.Check(t, r.a.Transactions.Enrol(t.Context(), tp.id, tp.Identity, nil, []string{fence.Group}))
			tp.commitOffsets(r.c, fence, input, 0, 0)
		},
		"the transaction of its partition's last owner": func(fence groups.Fence, last, tp *producer) {
			must(r.a.Try(last.batch(output.Partitions[1])))
			last.commitOffsets(r.a, fence, input, 0, 0)
			last.end(r.c, true)
			tp.commitOffsets(r.a, fence, input, 0, 0)
		},
	} {
		fence, other, tp := r.newGroup(r.a, group), r.newProducer(r.a, "other"), r.newProducer(r.a, "stage")
		before := r.backUp()
		must(r.a.Try(tp.batch(output.Partitions[0])))
		story(fence, other, tp)
		tp.end(r.a, true)
		after := r.backUp()

		r.rewind(before)
		r.heal(r.a, r.b)
		state := must(r.a.Transactions.ByID(t.Context(), []string{tp.id}))[tp.id].State
		dbtest.WantEqual(t, "the state without "+group, state, ledger.Ongoing)
		dbtest.WantEqual(t, "offsets without "+group, len(must(r.a.Groups.Offsets(t.Context(), group, nil)).Committed), 0)
		r.rewind(after)
	}
}

func TestAnOffsetBeyondTheHeadIsReplayedIfNothingWasLost(t *testing.T) {
	r := newRig(t)
	input, fence, tp := r.createTopic(r.a, "input", 1), r.newGroup(r.a, "billing"), r.newProducer(r.a, "stage")
	before := r.backUp()
	tp.commitOffsets(r.a, fence, input, 0, 1000)
	tp.end(r.a, true)
	want := r.state()
	r.rewind(before)
	dbtest.WantEqual(t, "complete", r.heal(r.a, r.b, r.c).Complete, true)
	r.wantState(want)
}

func TestAHoleIsNoticedAndItsOutcomeOutlastsTheRestOfTheRecovery(t *testing.T) {
	r := newRig(t)
	orders := r.createTopic(r.a, "orders", 2).Partitions
	gone := r.start() // No roll call knows of this one.
	before := r.backUp()
	must(gone.Try(storetest.Plain(orders[0])))
	behindTheHole := r.a.Chunk(storetest.Plain(orders[0]))
	must(r.a.Commits.Commit(t.Context(), behindTheHole, func() {}))
	must(r.a.Try(storetest.Plain(orders[1])))
	r.rewind(before)

	outcome := r.heal(r.a, r.b, r.c)
	dbtest.WantEqual(t, "complete", outcome.Complete, false)
	dbtest.WantEqual(t, "lost", outcome.Lost, []segment.Range{{Segment: behindTheHole[0].Segment, Length: storetest.BatchBytes}})
	dbtest.WantEqual(t, "slices of the other shard", len(r.logs()[orders[1].ID]), 1)

	// These entries take the places of those that were lost, as a salvage's do.
	for range 3 {
		must(r.start().Try(storetest.Plain(orders[0])))
	}
	dbtest.WantEqual(t, "the second outcome", r.heal(r.a, r.b, r.c), outcome)
}

func TestAReplayThatALoadOfTheArchiveHasUndoneIsDoneAgain(t *testing.T) {
	r := newRig(t)
	orders := r.createTopic(r.a, "orders", 1).Partitions[0]
	archived := r.backUp()
	delete(archived.tables, "replays") // A load leaves this table alone.
	must(r.a.Try(storetest.Plain(orders)))
	for range 2 {
		r.rewind(archived)
		dbtest.Check(t, r.healer.Segments.RegisterWriter(t.Context()))
		r.heal(r.a, r.b)
		dbtest.WantEqual(t, "slices", len(r.logs()[orders.ID]), 1)
	}
}

func TestCommitsThatFollowedARecoveryAreReplayedIfItsEndIsLost(t *testing.T) {
	r := newRig(t)
	orders := r.createTopic(r.a, "orders", 1).Partitions[0]
	r.heal(r.a, r.b, r.c)
	midway := r.backUp()
	r.a.Memory.Forget() // Only this gateway has found the database open again.
	must(r.a.Try(storetest.Plain(orders)))
	want := r.state()

	r.rewind(midway)
	dbtest.WantEqual(t, "complete without that gateway", r.heal(r.b, r.c).Complete, false)
	r.rewind(midway)
	dbtest.WantEqual(t, "complete with it", r.heal(r.a, r.b, r.c).Complete, true)
	r.wantState(want)
}

func TestARecordThatPostgresRejectsDoesNotStopTheOthers(t *testing.T) {
	r := newRig(t)
	orders := r.createTopic(r.a, "orders", 1).Partitions[0]
	before := r.backUp()
	must(r.a.Try(storetest.Plain(orders)))
	r.createTopic(r.a, "rejected", 1)
	must(r.a.Try(storetest.Plain(orders)))
	r.rewind(before)
	r.Exec(`ALTER TABLE topics ADD CHECK (name <> 'rejected')`)
	outcome := r.heal(r.a, r.b, r.c)
	dbtest.WantEqual(t, "complete", outcome.Complete, false)
	dbtest.WantEqual(t, "refused", outcome.Refused, 1)
	dbtest.WantEqual(t, "slices", len(r.logs()[orders.ID]), 2)
}

func TestAnUnreadableDepositCountsAsASilentGateway(t *testing.T) {
	r := newRig(t)
	r.Exec(`INSERT INTO deposits (roll, life, part, packed) VALUES ($1, 1, 0, '\x02')`, roll)
	dbtest.WantEqual(t, "complete", r.heal(r.a, r.b, r.c).Complete, false)
}

func TestAnOffsetThatALaterCoordinatorDeletedStaysDeleted(t *testing.T) {
	r := newRig(t)
	orders, fence := r.createTopic(r.a, "orders", 1), r.newGroup(r.a, "billing")
	offsets := offsetAt(orders, 0, 1)
	r.write(r.a, fence, groups.Write{ID: "billing", Generation: new(int32(1)), Offsets: offsets})
	dbtest.Check(t, r.a.Groups.ReleaseClaims(t.Context(), []groups.Claim{fence.Claim}))
	fence.Claim = must(r.c.Groups.TakeOver(t.Context(), []ledger.Shard{fence.Claim.Slot}))[0]
	for key := range offsets {
		offsets[key] = nil
	}
	r.write(r.c, fence, groups.Write{ID: "billing", Generation: new(int32(1)), Offsets: offsets})
	r.heal(r.a, r.b)
	dbtest.WantEqual(t, "offsets", r.Number(`SELECT count(*) FROM group_offsets`), 0)
}

// contend has the gateways commit to the same partitions at the same time, each in its own spooled segments.
func (r *rig) contend(topic *journal.Topic, commitsEach int) {
	var wg sync.WaitGroup
	for _, p := range []*storetest.Process{r.a, r.b, r.c} {
		wg.Go(func() {
			var id segment.ID
			for i := range commitsEach {
				if i%1000 == 0 {
					id = p.OpenSegment()
				}
				b := storetest.Plain(topic.Partitions[i%len(topic.Partitions)])
				dbtest.Check(r, p.TrySpooled(id, int64(i%1000+1)*storetest.BatchBytes, b))
			}
		})
	}
	wg.Wait()
}

func TestAReplayThatWasCutOffGoesOnWhereItStopped(t *testing.T) {
	r := newRig(t)
	orders := r.createTopic(r.a, "orders", 2)
	before := r.backUp()
	r.contend(orders, 150)
	r.createTopic(r.a, "last", 1)
	want := r.state()
	r.rewind(before)

	for _, p := range []*storetest.Process{r.a, r.b, r.c} {
		dbtest.Check(t, p.Memory.Deposit(t.Context(), roll))
	}
	r.Exec(`CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); END';
		CREATE TRIGGER die AFTER INSERT ON topics EXECUTE FUNCTION die()`)
	if _, err := r.healer.Memory.Replay(t.Context(), roll, false); err == nil {
		t.Fatal("the replay was not cut off")
	}
	if n := len(slices.Concat(r.logs()[0], r.logs()[1])); n == 0 || n == 450 {
		t.Fatalf("the replay was cut off after %d commits, and not in the middle", n)
	}
	r.Exec(`DROP TRIGGER die ON topics`)
	dbtest.WantEqual(t, "complete", r.heal(r.a, r.b, r.c).Complete, true)
	r.wantState(want)
}

// BenchmarkReplay times the deposits and the replay of 30,000 commits.
func BenchmarkReplay(b *testing.B) {
	r := newRig(b)
	orders := r.createTopic(r.a, "orders", ledger.Shards)
	before := r.backUp()
	r.contend(orders, 10_000)
	for b.Loop() {
		b.StopTimer()
		r.rewind(before)
		r.Exec(`VACUUM`)
		b.StartTimer()
		dbtest.WantEqual(b, "complete", r.heal(r.a, r.b, r.c).Complete, true)
	}
}
