package memory_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/redo"
	"github.com/silt/silt/metadata/internal/storetest"
)

func TestTheLossOfAnySingleCommitIsNoticedByItsGateway(t *testing.T) {
	r := newRig(t)
	orders, fence, tp := r.createTopic(r.a, "orders", 1), r.newGroup(r.a, "billing"), r.newProducer(r.a, "shop")
	open := r.a.OpenSegment()
	for name, commit := range map[string]func(){
		"a batch": func() { must(r.a.Try(storetest.Plain(orders.Partitions[0]))) },
		"an offset": func() {
			r.write(r.a, fence, groups.Write{ID: "billing", Generation: new(int32(1)), Offsets: offsetAt(orders, 0, 1)})
		},
		"a producer id": func() { must(r.a.Producers.NewID(t.Context())) },
		"an epoch":      func() { r.newProducer(r.a, tp.id) },
		"a seal":        func() { r.a.Seal(open) },
		"an ACL": func() {
			dbtest.Check(t, r.a.Policy.Change(t.Context(), func(*access.Policy) access.Change { return access.Change{Enforce: true} }))
		},
	} {
		before := r.backUp()
		commit()
		after := r.backUp()
		r.rewind(before)
		dbtest.WantEqual(t, name+" is missing", r.missing(r.a), true)
		dbtest.WantEqual(t, name+" is missed by a gateway that never saw it", r.missing(r.b), false)
		r.rewind(after)
		dbtest.WantEqual(t, name+" is missing from a database that has it", r.missing(r.a), false)
	}
}

func TestALostCommitThatAGatewayHasOnlyReadIsNoticed(t *testing.T) {
	r := newRig(t)
	orders := r.createTopic(r.a, "orders", 1).Partitions
	gone := r.start() // No roll call knows of this one.
	before := r.backUp()
	must(gone.Try(storetest.Plain(orders[0])))
	r.b.Views.Logs(orders)
	r.refresh(r.b)
	r.rewind(before)
	dbtest.WantEqual(t, "missing", r.missing(r.b), true)
	dbtest.WantEqual(t, "complete", r.heal(r.a, r.b, r.c).Complete, false)
}

// loseTheReply starts a commit, and cuts its connection while it is in flight. The commit has happened when it returns. Commit's
// result comes once the proxy is healed, or ctx ends.
func (r *rig) loseTheReply(ctx context.Context, p *storetest.Process, proxy *netfault.Proxy, b ledger.Batch) <-chan error {
	r.Exec(`CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
		CREATE TRIGGER linger AFTER INSERT ON journal EXECUTE FUNCTION linger();
		SELECT pg_advisory_lock(1)`)
	done := make(chan error, 1)
	go func() {
		_, err := p.Commits.Commit(ctx, p.Chunk(b), func() {})
		done <- err
	}()
	r.AwaitBackend(`wait_event = 'advisory'`)
	proxy.Cut()
	r.Exec(`SELECT pg_advisory_unlock(1)`)
	dbtest.Eventually(r, "it has committed", func() bool { return r.Number(`SELECT count(*) FROM segments`) == 1 })
	return done
}

func TestACommitThatWasSettledIsReplayed(t *testing.T) {
	r := newRig(t)
	orders := r.createTopic(r.a, "orders", 1).Partitions[0]
	p, proxy := storetest.StartBehindProxy(r.Database)
	p.Stop()
	before := r.backUp()
	done := r.loseTheReply(t.Context(), p, proxy, storetest.Plain(orders))
	proxy.Heal()
	dbtest.Check(t, <-done)
	want := r.state()
	r.rewind(before)
	// The view would prove the commit by itself. It is dropped when it finds that the journal lacks its tip.
	p.Views.Logs([]ledger.Partition{orders})
	r.refresh(p)

	dbtest.WantEqual(t, "missing", r.missing(p), true)
	r.heal(p, r.a, r.b)
	r.wantState(want)
}

func TestACommitInFlightAtTheDepositIsNotAcknowledgedOnTheOldServersWord(t *testing.T) {
	r := newRig(t)
	tp := r.newProducer(r.a, "shop")
	blocker := r.Connect()
	must(blocker.Exec(t.Context(), `BEGIN; LOCK receipts IN SHARE MODE`))
	done := make(chan error)
	go func() {
		_, err := r.a.Transactions.End(t.Context(), tp.id, tp.Sender, false)
		done <- err
	}()
	r.AwaitBackend(`wait_event = 'relation'`)
	dbtest.Check(t, r.a.Memory.Deposit(t.Context(), roll))
	must(blocker.Exec(t.Context(), `COMMIT`))
	dbtest.WantError(t, "the end of the transaction", <-done, metadata.ErrUnknown)
}

func TestACommitWhoseReplyNeverCameIsReplayedOnlyIfAnotherBuildsOnIt(t *testing.T) {
	r := newRig(t)
	orders := r.createTopic(r.a, "orders", 1).Partitions[0]
	p, proxy := storetest.StartBehindProxy(r.Database)
	p.Stop()
	before := r.backUp()
	ctx, giveUp := context.WithCancel(t.Context())
	done := r.loseTheReply(ctx, p, proxy, storetest.Plain(orders))
	giveUp()
	dbtest.WantError(t, "the commit", <-done, metadata.ErrUnknown)
	proxy.Heal()
	dbtest.Eventually(t, "the gateway has a connection", func() bool { return p.Memory.Release(t.Context()) == nil })
	r.b.Want(storetest.Plain(orders), ledger.Stored, 1)
	want := r.state()

	r.rewind(before)
	r.heal(p, r.a)
	dbtest.WantEqual(t, "slices without the gateway that built on it", len(r.logs()[orders.ID]), 0)

	r.rewind(before)
	dbtest.WantEqual(t, "complete", r.heal(p, r.a, r.b).Complete, true)
	r.wantState(want)
}

func TestACommitIsRememberedUntilARoundThatBeganAfterItHasFinished(t *testing.T) {
	r := newRig(t)
	orders := r.createTopic(r.a, "orders", 1).Partitions[0]
	before := r.backUp()
	replayed := func() int {
		now := r.backUp()
		defer r.rewind(now)
		r.rewind(before)
		return r.heal(r.c).Replayed
	}
	progress := func(started, finished int) {
		r.Exec(`UPDATE archive SET started = $1, finished = $2`, started, finished)
		dbtest.Check(t, r.c.Memory.Release(t.Context()))
	}
	r.c.Memory.Forget()
	must(r.c.Try(storetest.Plain(orders)))
	progress(5, 4)
	progress(6, 5)
	must(r.c.Try(storetest.Plain(orders)))
	dbtest.WantEqual(t, "replayed once the round that was running has finished", replayed(), 2)
	before = r.backUp()
	must(r.c.Try(storetest.Plain(orders)))
	progress(7, 6)
	dbtest.WantEqual(t, "replayed of what came after the first commit's round began", replayed(), 1)
	progress(8, 8)
	dbtest.WantEqual(t, "replayed once the archive has everything", replayed(), 0)
}

func TestOnlyTheNewestOffsetIsKeptAndAGatewayThatHadToForgetCountsAsSilent(t *testing.T) {
	r := newRig(t)
	orders, fence := r.createTopic(r.b, "orders", 1), r.newGroup(r.b, "billing")
	const size = redo.MaxBytes / 8
	commit := func(partition int) {
		offsets := offsetAt(orders, partition, 1)
		for _, o := range offsets {
			o.Metadata = strings.Repeat("x", size)
		}
		r.write(r.a, fence, groups.Write{ID: "billing", Generation: new(int32(1)), Offsets: offsets})
	}
	for range 9 {
		commit(0)
	}
	dbtest.WantEqual(t, "complete after one key was written again and again", r.heal(r.a, r.b, r.c).Complete, true)
	for partition := range 8 {
		commit(partition)
	}
	outcome := r.heal(r.a, r.b, r.c)
	dbtest.WantEqual(t, "complete", outcome.Complete, false)
	slices.Sort(outcome.Writers)
	dbtest.WantEqual(t, "writers", outcome.Writers, slices.Sorted(slices.Values([]segment.WriterID{r.b.Segments.Writer(), r.c.Segments.Writer()})))
}
