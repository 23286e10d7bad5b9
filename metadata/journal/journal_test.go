package journal_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/journal"
)

func TestResendThroughAnotherProcessIsADuplicateBeforeAndAfterAFold(t *testing.T) {
	db := dbtest.New(t)
	a := storetest.Start(db)
	orders := a.NewPartition()
	for i := range int32(5) {
		a.Want(storetest.Sequenced(orders, i), ledger.Stored, ledger.Offset(i))
	}
	for range 3 {
		for _, p := range []*storetest.Process{a, storetest.Start(db)} {
			for i := range int32(5) {
				p.Want(storetest.Sequenced(orders, i), ledger.Duplicate, ledger.Offset(i))
			}
		}
		_, err := a.Try(storetest.Plain(orders))
		dbtest.Check(t, err)
		foldShard(a, orders)
	}
}

func TestFoldChangesNothingThatAReaderSees(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders := p.NewPartition()
	for i := range ledger.Offset(138) {
		p.Want(storetest.Plain(orders), ledger.Stored, i)
	}
	before := p.Slices(orders)
	foldShard(p, orders)
	dbtest.WantEqual(t, "index rows", db.Number(`SELECT count(*) FROM slices`), 2)
	dbtest.WantEqual(t, "slices", p.Slices(orders), before)
	dbtest.WantEqual(t, "slices in a new view", storetest.Start(db).Slices(orders), before)
	dbtest.WantEqual(t, "folded slices left in the view", len(p.Confirmed(orders).Recent), 0)
}

func TestFoldedEntriesAreTrimmedButNeverTheNewest(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders := p.NewPartition()
	for i := range ledger.Offset(10) {
		p.Want(storetest.Plain(orders), ledger.Stored, i)
		foldShard(p, orders)
		foldShard(p, orders)
	}
	dbtest.WantEqual(t, "entries", db.Number(`SELECT count(*) FROM journal WHERE shard = $1`, orders.Shard), 2)
	storetest.Start(db).Want(storetest.Plain(orders), ledger.Stored, 10)
}

func TestViewBehindTheTrimmingIsRebuilt(t *testing.T) {
	db := dbtest.New(t)
	asleep, p := storetest.Start(db), storetest.Start(db)
	orders := p.NewPartition()
	asleep.Want(storetest.Sequenced(orders, 0), ledger.Stored, 0)
	asleep.Stop()
	for i := int32(1); i < 4; i++ {
		p.Want(storetest.Sequenced(orders, i), ledger.Stored, ledger.Offset(i))
		foldShard(p, orders)
	}
	asleep.Want(storetest.Sequenced(orders, 4), ledger.Stored, 4)
}

func TestViewOfAHistoryThatAFailoverEndedIsRebuilt(t *testing.T) {
	db := dbtest.New(t)
	old := storetest.Start(db)
	orders := old.NewPartition()
	old.Want(storetest.Plain(orders), ledger.Stored, 0)
	old.Stop()

	db.Exec(`DELETE FROM journal WHERE shard = $1 AND seq = 2`, orders.Shard)
	ten := storetest.Plain(orders)
	ten.Count = 10
	storetest.Start(db).Want(ten, ledger.Stored, 0)
	old.Want(storetest.Plain(orders), ledger.Stored, 10)
}

func TestUnknownEntryVersionStopsOnlyItsShard(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	partitions := p.CreateTopic("orders", 2).Partitions
	stopped, healthy := partitions[0], partitions[1]
	p.Want(storetest.Plain(stopped), ledger.Stored, 0)
	db.Exec(`INSERT INTO journal (shard, seq, id, entry) VALUES ($1, 3, 1, '\x02')`, stopped.Shard)

	verdicts, err := p.Try(storetest.Plain(stopped), storetest.Plain(healthy))
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "verdicts", verdicts[0], []ledger.Verdict{{Outcome: ledger.Dropped}, {Outcome: ledger.Stored}})
	dbtest.WantEqual(t, "reading the stopped shard", p.Confirmed(stopped).Err, metadata.ErrUnavailable)

	db.Exec(`UPDATE journal SET created_at = now() - interval '1 hour'`)
	if err := p.Index.FoldDue(t.Context(), everyShard); !errors.Is(err, ledger.ErrUnreadable) {
		t.Errorf("folding: got %v", err)
	}
	dbtest.WantEqual(t, "the stopped shard's mark", db.Number(`SELECT mark FROM folds WHERE shard = $1`, stopped.Shard), 0)
	dbtest.WantEqual(t, "the other's", db.Number(`SELECT mark FROM folds WHERE shard = $1`, healthy.Shard), 2)
}

func TestAnyProcessFoldsAnOverdueShard(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	p.Want(storetest.Plain(p.NewPartition()), ledger.Stored, 0)
	foldsAt := func(age time.Duration) int64 {
		db.Exec(`UPDATE journal SET created_at = now() - $1::interval`, age)
		dbtest.Check(t, p.Index.FoldDue(t.Context(), noShard))
		return db.Number(`SELECT count(*) FROM slices`)
	}
	dbtest.WantEqual(t, "rows while it is another's turn", foldsAt(journal.FoldAge+time.Second), 0)
	dbtest.WantEqual(t, "rows once it is overdue", foldsAt(journal.OverdueAge+time.Second), 1)
}

func TestStaleProcessCannotCommitToADeletedTopic(t *testing.T) {
	db := dbtest.New(t)
	stale, p := storetest.Start(db), storetest.Start(db)
	old := p.CreateTopic("orders", 1)
	stale.Want(storetest.Plain(old.Partitions[0]), ledger.Stored, 0)
	stale.Stop()

	p.DeleteTopic(old)
	if again := p.CreateTopic("orders", 1); again.ID == old.ID || again.Partitions[0].ID == old.Partitions[0].ID {
		t.Error("an id was reused")
	}
	stale.Want(storetest.Plain(old.Partitions[0]), ledger.Gone, 0)
	foldShard(p, old.Partitions[0])
	storetest.Start(db).Want(storetest.Plain(old.Partitions[0]), ledger.Gone, 0)
}

func TestProducerExpiresInEveryViewUnlessItHasWrittenSince(t *testing.T) {
	db := dbtest.New(t)
	p, other := storetest.Start(db), storetest.Start(db)
	orders := p.NewPartition()
	id, err := p.Producers.NewID(t.Context())
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "the first producer id", id, 0)
	other.Want(storetest.Sequenced(orders, 0), ledger.Stored, 0)
	foldShard(p, orders)

	db.Exec(`UPDATE producers SET written_at = 0`)
	other.Want(storetest.Sequenced(orders, 1), ledger.Stored, 1)
	dbtest.Check(t, p.Producers.ExpireIdle(t.Context(), everyShard, time.Hour))
	other.Want(storetest.Sequenced(orders, 1), ledger.Duplicate, 1)

	dbtest.Check(t, p.Producers.ExpireIdle(t.Context(), everyShard, -time.Second))
	other.Want(storetest.Sequenced(orders, 2), ledger.Early, ledger.NoOffset)
	other.Confirmed(orders)
	dbtest.Eventually(t, "the producer counts as forgotten", func() bool { return other.Commits.MayHaveForgotten(id) })
	dbtest.WantEqual(t, "a later producer counts as forgotten", other.Commits.MayHaveForgotten(id+1), false)
	foldShard(p, orders)
	dbtest.WantEqual(t, "producer rows", db.Number(`SELECT count(*) FROM producers`), 0)
}

func TestStaleViewIsNeverCalledConfirmed(t *testing.T) {
	db := dbtest.New(t)
	p, proxy := storetest.StartBehindProxy(db)
	orders := p.NewPartition()
	p.Confirmed(orders)
	proxy.Cut()
	ctx, cancel := context.WithTimeout(t.Context(), 3*journal.PollInterval)
	defer cancel()
	if _, err := p.Views.ConfirmedLogs(ctx, []ledger.Partition{orders}, time.Now()); !errors.Is(err, metadata.ErrUnavailable) {
		t.Errorf("logs: got %v, want ErrUnavailable", err)
	}
	if err := p.Topics.Confirm(ctx, time.Now()); !errors.Is(err, metadata.ErrUnavailable) {
		t.Errorf("topics: got %v, want ErrUnavailable", err)
	}
	storetest.Start(db).Want(storetest.Plain(orders), ledger.Stored, 0)
	proxy.Heal()
	dbtest.WantEqual(t, "head", p.Confirmed(orders).Head, 1)
}

func TestLookupReadsOnlyTheRowsThatItNeeds(t *testing.T) {
	p := storetest.Start(dbtest.New(t))
	orders := p.NewPartition()
	for i := range ledger.Offset(20) {
		p.Want(storetest.Plain(orders), ledger.Stored, i)
		foldShard(p, orders)
	}
	runs, err := p.Index.Locate(t.Context(), []journal.Lookup{{Partition: orders.ID, Log: p.Confirmed(orders).Log, Offset: 5, Bytes: 2 * storetest.BatchBytes}})
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "slices", runs[0], p.Slices(orders)[5:8])
}

func TestLookupThatIsCutShortLeavesOutTheRecentSlicesToo(t *testing.T) {
	p := storetest.Start(dbtest.New(t))
	orders := p.NewPartition()
	for i := range ledger.Offset(8) {
		p.Want(storetest.Plain(orders), ledger.Stored, i)
		if i == 4 {
			foldShard(p, orders)
		}
	}
	all, log := p.Slices(orders), p.Confirmed(orders).Log
	log.Recent = all[5:]
	runs, err := p.Index.Locate(t.Context(), []journal.Lookup{
		{Partition: orders.ID, Log: log, Offset: 1, Bytes: 1 << 20, MaxSlices: 2},
		{Partition: orders.ID, Log: log, Offset: 3, Bytes: 1 << 20, MaxSlices: 3},
	})
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "runs", runs, [][]ledger.Slice{all[1:3], all[3:6]})
}

func TestEmptiedSlicesDoNotCountTowardsALookupsLimit(t *testing.T) {
	row := []ledger.Slice{{Start: 0, End: 5, Vacant: 5}, {Start: 5, End: 9, Vacant: 4}, {Start: 9, End: 10}, {Start: 10, End: 11}}
	wanted, _ := journal.WantedOf(row, 0, 1)
	dbtest.WantEqual(t, "slices", wanted, row[:3])
}

func TestProcessThatMissedAPurgedDeletionReadsAllTopicsAgain(t *testing.T) {
	db := dbtest.New(t)
	asleep, p := storetest.Start(db), storetest.Start(db)
	doomed := asleep.CreateTopic("doomed", 1)
	asleep.Stop()
	p.DeleteTopic(doomed)
	wantChange(p, purgeOf(p, doomed), nil)
	db.Exec(`UPDATE topics SET deleted_at = now() - interval '2 hours'`)
	dbtest.Check(t, p.ExpireRows(t.Context()))
	dbtest.WantEqual(t, "topic rows", db.Number(`SELECT count(*) FROM topics`), 0)

	asleep.Views.SetTopicsConfirmed(time.Now().Add(-2 * time.Hour))
	dbtest.Check(t, asleep.Views.Refresh(t.Context()))
	dbtest.WantEqual(t, "topics", len(asleep.Topics.All()), 0)
}
