package journal_test

import (
	"errors"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/journal"
)

func wantChange(p *storetest.Process, change journal.TopicChange, want error) {
	p.Helper()
	if err := p.Topics.ChangeOne(p.Context(), change); !errors.Is(err, want) {
		p.Fatalf("got %v, want %v", err, want)
	}
	dbtest.Check(p, p.Topics.Confirm(p.Context(), time.Now()))
}

func purgeOf(p *storetest.Process, t *journal.Topic) journal.TopicChange {
	return journal.Purge(t.ID, p.Topics.LiveOrKept(t.ID).KeptSince)
}

func TestUndeletedPartitionGoesOnInEveryViewWhateverWasFolded(t *testing.T) {
	db := dbtest.New(t)
	p, other := storetest.Start(db), storetest.Start(db)
	topic := p.CreateTopic("orders", 1)
	orders := topic.Partitions[0]
	var head ledger.Offset
	for _, folds := range []struct{ hiding, revival bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
		first := storetest.Sequenced(orders, 0)
		first.Producer, first.MaxTimestamp = ledger.ProducerID(head), 1
		other.Want(first, ledger.Stored, head)
		p.DeleteTopic(topic)
		if folds.hiding {
			foldShard(p, orders)
		}
		for _, q := range []*storetest.Process{other, storetest.Start(db)} {
			q.Want(storetest.Plain(orders), ledger.Gone, 0)
			dbtest.WantEqual(t, "a hidden partition", q.Confirmed(orders).Err, metadata.ErrNotFound)
		}
		verdicts, err := p.Topics.Trim(t.Context(), []journal.Trim{{Partition: orders, Before: ledger.NoOffset}})
		dbtest.Check(t, err)
		dbtest.WantEqual(t, "a trim", verdicts[0].Outcome, ledger.Gone)

		wantChange(p, journal.Undeletion(topic.ID, "orders"), nil)
		if folds.revival {
			foldShard(p, orders)
		}
		first.MaxTimestamp = 2 // The producer counts from 0 again.
		storetest.Start(db).Want(first, ledger.Stored, head+1)
		head += 2
		dbtest.WantEqual(t, "slices", len(other.Slices(orders)), int(head))
	}
}

func TestTopicIsEitherUndeletedOrPurged(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	topic := p.CreateTopic("orders", 2)
	wantChange(p, journal.Purge(topic.ID, 0), metadata.ErrNotFound)
	wantChange(p, journal.Undeletion(topic.ID, "other"), metadata.ErrNotFound)
	p.DeleteTopic(topic)
	wantChange(p, journal.Growth(topic.ID, 3), metadata.ErrNotFound)
	wantChange(p, journal.Deletion(topic.ID), metadata.ErrNotFound)

	db.Exec(`UPDATE topics SET kept_since = kept_since - interval '1 day'`)
	late := purgeOf(storetest.Start(db), topic)
	wantChange(p, journal.Undeletion(topic.ID, "orders"), nil)
	wantChange(p, late, metadata.ErrNotFound)
	p.DeleteTopic(topic)
	wantChange(p, late, metadata.ErrNotFound) // The second deletion has a window of its own.

	wantChange(p, purgeOf(p, topic), nil)
	wantChange(p, journal.Undeletion(topic.ID, "orders"), metadata.ErrNotFound)
	dbtest.WantEqual(t, "live partitions", db.Number(`SELECT live_partitions FROM cluster`), 0)
}

func TestUndeletionNeedsAFreeNameAndRoomForItsPartitions(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	topic := p.CreateTopic("a.b", 2)
	p.DeleteTopic(topic)
	p.CreateTopic("a_b", 1)
	wantChange(p, journal.Undeletion(topic.ID, "a.b"), journal.ErrNameCollides)
	wantChange(p, journal.Undeletion(topic.ID, "a_b"), journal.ErrTopicExists)
	db.Exec(`UPDATE cluster SET live_partitions = $1`, journal.MaxClusterPartitions-1)
	wantChange(p, journal.Undeletion(topic.ID, "c"), journal.ErrTooManyPartitions)
	db.Exec(`UPDATE cluster SET live_partitions = $1`, journal.MaxClusterPartitions-2)
	wantChange(p, journal.Undeletion(topic.ID, "c"), nil)
	dbtest.WantEqual(t, "live partitions", db.Number(`SELECT live_partitions FROM cluster`), journal.MaxClusterPartitions)
}

func TestProcessThatMissedADeletionEndsUpWithTheRightNames(t *testing.T) {
	db := dbtest.New(t)
	asleep, p := storetest.Start(db), storetest.Start(db)
	purged, renamed := asleep.CreateTopic("reused", 1), asleep.CreateTopic("before", 1)
	asleep.Stop()
	p.DeleteTopic(purged)
	p.DeleteTopic(renamed)
	successor := p.CreateTopic("reused", 1)
	wantChange(p, purgeOf(p, purged), nil)
	wantChange(p, journal.Undeletion(renamed.ID, "after"), nil)

	dbtest.Check(t, asleep.Views.Refresh(t.Context()))
	dbtest.WantEqual(t, "the reused name", asleep.Topics.ByName("reused"), successor)
	dbtest.WantEqual(t, "the old name", asleep.Topics.ByName("before"), nil)
	dbtest.WantEqual(t, "the new name", asleep.Topics.ByName("after").ID, renamed.ID)
}

func TestNothingIsKeptWhileAnOlderReleaseMayRun(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	db.Exec(`UPDATE version_gate SET version = 1`)
	topic := p.CreateTopic("orders", 1)
	p.DeleteTopic(topic)
	wantChange(p, journal.Undeletion(topic.ID, "orders"), metadata.ErrNotFound)
	dbtest.WantEqual(t, "entries of a newer version", db.Number(`SELECT count(*) FROM journal WHERE get_byte(entry, 0) > 1`), 0)
}

func TestWindowOfZeroKeepsNothing(t *testing.T) {
	p := storetest.Start(dbtest.New(t))
	topic := p.CreateTopic("orders", 1)
	dbtest.Check(t, p.Topics.SetUndeleteWindow(t.Context(), 0))
	p.DeleteTopic(topic)
	wantChange(p, journal.Undeletion(topic.ID, "orders"), metadata.ErrNotFound)
}
