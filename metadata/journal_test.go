package metadata

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
)

func TestResendThroughAnotherProcessIsADuplicateBeforeAndAfterAFold(t *testing.T) {
	db := newDatabase(t)
	a := db.start()
	orders := a.newPartition()
	for i := range int32(5) {
		a.want(sequenced(orders, i), ledger.Stored, ledger.Offset(i))
	}
	for range 3 {
		for _, p := range []*process{a, db.start()} {
			for i := range int32(5) {
				p.want(sequenced(orders, i), ledger.Duplicate, ledger.Offset(i))
			}
		}
		_, err := a.try(plain(orders))
		check(t, err)
		a.foldShard(orders)
	}
}

func TestFoldChangesNothingThatAReaderSees(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders := p.newPartition()
	for i := range ledger.Offset(138) {
		p.want(plain(orders), ledger.Stored, i)
	}
	before := p.slices(orders)
	p.foldShard(orders)
	wantEqual(t, "index rows", db.number(`SELECT count(*) FROM slices`), 2)
	wantEqual(t, "slices", p.slices(orders), before)
	wantEqual(t, "slices in a new view", db.start().slices(orders), before)
	wantEqual(t, "folded slices left in the view", len(p.confirmed(orders).Recent), 0)
}

func TestFoldedEntriesAreTrimmedButNeverTheNewest(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders := p.newPartition()
	for i := range ledger.Offset(10) {
		p.want(plain(orders), ledger.Stored, i)
		p.foldShard(orders)
		p.foldShard(orders)
	}
	wantEqual(t, "entries", db.number(`SELECT count(*) FROM journal WHERE shard = $1`, orders.Shard), 2)
	db.start().want(plain(orders), ledger.Stored, 10)
}

func TestViewBehindTheTrimmingIsRebuilt(t *testing.T) {
	db := newDatabase(t)
	asleep, p := db.start(), db.start()
	orders := p.newPartition()
	asleep.want(sequenced(orders, 0), ledger.Stored, 0)
	asleep.stop()
	for i := int32(1); i < 4; i++ {
		p.want(sequenced(orders, i), ledger.Stored, ledger.Offset(i))
		p.foldShard(orders)
	}
	asleep.want(sequenced(orders, 4), ledger.Stored, 4)
}

func TestViewOfAHistoryThatAFailoverEndedIsRebuilt(t *testing.T) {
	db := newDatabase(t)
	old := db.start()
	orders := old.newPartition()
	old.want(plain(orders), ledger.Stored, 0)
	old.stop()

	db.exec(`DELETE FROM journal WHERE shard = $1 AND seq = 2`, orders.Shard)
	ten := plain(orders)
	ten.Count = 10
	db.start().want(ten, ledger.Stored, 0)
	old.want(plain(orders), ledger.Stored, 10)
}

func TestUnknownEntryVersionStopsOnlyItsShard(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	partitions := p.createTopic("orders", 2).Partitions
	stopped, healthy := partitions[0], partitions[1]
	p.want(plain(stopped), ledger.Stored, 0)
	db.exec(`INSERT INTO journal (shard, seq, id, entry) VALUES ($1, 3, 1, '\x02')`, stopped.Shard)

	verdicts, err := p.try(plain(stopped), plain(healthy))
	check(t, err)
	wantEqual(t, "verdicts", verdicts[0], []ledger.Verdict{{Outcome: ledger.Dropped}, {Outcome: ledger.Stored}})
	wantEqual(t, "reading the stopped shard", p.confirmed(stopped).Err, ErrUnavailable)

	db.exec(`UPDATE journal SET created_at = now() - interval '1 hour'`)
	if err := p.foldDue(t.Context(), everyShard); !errors.Is(err, ledger.ErrUnreadable) {
		t.Errorf("folding: got %v", err)
	}
	wantEqual(t, "the stopped shard's mark", db.number(`SELECT mark FROM folds WHERE shard = $1`, stopped.Shard), 0)
	wantEqual(t, "the other's", db.number(`SELECT mark FROM folds WHERE shard = $1`, healthy.Shard), 2)
}

func TestAnyProcessFoldsAnOverdueShard(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	p.want(plain(p.newPartition()), ledger.Stored, 0)
	foldsAt := func(age time.Duration) int64 {
		db.exec(`UPDATE journal SET created_at = now() - $1::interval`, age)
		check(t, p.foldDue(t.Context(), noShard))
		return db.number(`SELECT count(*) FROM slices`)
	}
	wantEqual(t, "rows while it is another's turn", foldsAt(foldAge+time.Second), 0)
	wantEqual(t, "rows once it is overdue", foldsAt(overdueAge+time.Second), 1)
}

func TestStaleProcessCannotCommitToADeletedTopic(t *testing.T) {
	db := newDatabase(t)
	stale, p := db.start(), db.start()
	old := p.createTopic("orders", 1)
	stale.want(plain(old.Partitions[0]), ledger.Stored, 0)
	stale.stop()

	p.deleteTopic(old)
	if again := p.createTopic("orders", 1); again.ID == old.ID || again.Partitions[0].ID == old.Partitions[0].ID {
		t.Error("an id was reused")
	}
	stale.want(plain(old.Partitions[0]), ledger.Gone, 0)
	p.foldShard(old.Partitions[0])
	db.start().want(plain(old.Partitions[0]), ledger.Gone, 0)
}

func TestProducerExpiresInEveryViewUnlessItHasWrittenSince(t *testing.T) {
	db := newDatabase(t)
	p, other := db.start(), db.start()
	orders := p.newPartition()
	id, err := p.NewProducerID(t.Context())
	check(t, err)
	wantEqual(t, "the first producer id", id, 0)
	other.want(sequenced(orders, 0), ledger.Stored, 0)
	p.foldShard(orders)

	db.exec(`UPDATE producers SET written_at = 0`)
	other.want(sequenced(orders, 1), ledger.Stored, 1)
	check(t, p.expireProducers(t.Context(), everyShard, time.Hour))
	other.want(sequenced(orders, 1), ledger.Duplicate, 1)

	check(t, p.expireProducers(t.Context(), everyShard, -time.Second))
	other.want(sequenced(orders, 2), ledger.Early, ledger.NoOffset)
	other.confirmed(orders)
	eventually(t, "the producer counts as forgotten", func() bool { return other.MayHaveForgotten(id) })
	wantEqual(t, "a later producer counts as forgotten", other.MayHaveForgotten(id+1), false)
	p.foldShard(orders)
	wantEqual(t, "producer rows", db.number(`SELECT count(*) FROM producers`), 0)
}

func TestStaleViewIsNeverCalledConfirmed(t *testing.T) {
	db := newDatabase(t)
	p, proxy := db.startBehindProxy()
	orders := p.newPartition()
	p.confirmed(orders)
	proxy.Cut()
	ctx, cancel := context.WithTimeout(t.Context(), 3*pollInterval)
	defer cancel()
	if _, err := p.ConfirmedLogs(ctx, []ledger.Partition{orders}, time.Now()); !errors.Is(err, ErrUnavailable) {
		t.Errorf("logs: got %v, want ErrUnavailable", err)
	}
	if err := p.ConfirmTopics(ctx, time.Now()); !errors.Is(err, ErrUnavailable) {
		t.Errorf("topics: got %v, want ErrUnavailable", err)
	}
	db.start().want(plain(orders), ledger.Stored, 0)
	proxy.Heal()
	wantEqual(t, "head", p.confirmed(orders).Head, 1)
}

func TestLookupReadsOnlyTheRowsThatItNeeds(t *testing.T) {
	p := newDatabase(t).start()
	orders := p.newPartition()
	for i := range ledger.Offset(20) {
		p.want(plain(orders), ledger.Stored, i)
		p.foldShard(orders)
	}
	runs, err := p.Locate(t.Context(), []Lookup{{Partition: orders.ID, Log: p.confirmed(orders).Log, Offset: 5, Bytes: 2 * batchBytes}})
	check(t, err)
	wantEqual(t, "slices", runs[0], p.slices(orders)[5:8])
}

func TestProcessThatMissedAPurgedDeletionReadsAllTopicsAgain(t *testing.T) {
	db := newDatabase(t)
	asleep, p := db.start(), db.start()
	doomed := asleep.createTopic("doomed", 1)
	asleep.stop()
	p.deleteTopic(doomed)
	db.exec(`UPDATE topics SET deleted_at = now() - interval '2 hours'`)
	check(t, p.expireRows(t.Context()))
	wantEqual(t, "topic rows", db.number(`SELECT count(*) FROM topics`), 0)

	asleep.catalog.confirmed = time.Now().Add(-2 * time.Hour)
	check(t, asleep.look(t.Context()))
	wantEqual(t, "topics", len(asleep.Topics()), 0)
}
