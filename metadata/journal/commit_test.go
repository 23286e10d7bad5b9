package journal_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
)

// commitWithFault commits a chunk, and has the proxy apply the action to the bytes that carry its COMMIT.
func commitWithFault(p *storetest.Process, proxy *netfault.Proxy, action netfault.Action, chunks []ledger.Chunk) ([][]ledger.Verdict, error) {
	// The segment's size is sent only in the round trip that commits, so an unusual size identifies that round trip.
	const marker = 0x5151_5151_5151
	chunks[0].Bytes = marker
	var done atomic.Bool
	proxy.Intercept(func(toServer bool, data []byte) netfault.Action {
		if toServer && bytes.Contains(data, binary.BigEndian.AppendUint64(nil, marker)) && !done.Swap(true) {
			return action
		}
		return netfault.Forward
	})
	verdicts, err := p.Commits.Commit(p.Context(), chunks, func() {})
	if !done.Load() {
		p.Error("the fault never happened")
	}
	return verdicts, err
}

// commitLosingTheReply cuts the connection during a commit. It fails the test unless Commit then learns that the commit happened.
func commitLosingTheReply(db *dbtest.Database, p *storetest.Process, proxy *netfault.Proxy, chunks []ledger.Chunk) {
	// The trigger keeps the commit in flight, with its rows written, until after the writer has begun to settle it.
	db.Exec(`CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
		CREATE TRIGGER dawdle AFTER INSERT ON journal EXECUTE FUNCTION dawdle()`)
	var sent atomic.Bool
	go func() {
		db.AwaitBackend(`wait_event = 'PgSleep'`)
		sent.Store(true)
		proxy.Cut()
		proxy.Heal()
	}()
	verdicts, err := p.Commits.Commit(p.Context(), chunks, func() {})
	dbtest.Check(p, err)
	dbtest.WantEqual(p, "the connection was cut", sent.Load(), true)
	dbtest.WantEqual(p, "verdict", verdicts[0][0].Outcome, ledger.Stored)
}

func TestLostCommitReplyIsSettledAsCommitted(t *testing.T) {
	db := dbtest.New(t)
	p, proxy := storetest.StartBehindProxy(db)
	orders := p.NewPartition()
	commitLosingTheReply(db, p, proxy, p.Chunk(storetest.Plain(orders)))
	p.Want(storetest.Plain(orders), ledger.Stored, 1)
}

func TestCommitThatNeverArrivedIsVoid(t *testing.T) {
	p, proxy := storetest.StartBehindProxy(dbtest.New(t))
	orders := p.NewPartition()
	if _, err := commitWithFault(p, proxy, netfault.DropAndCut, p.Chunk(storetest.Sequenced(orders, 0))); !errors.Is(err, metadata.ErrTooLate) {
		t.Fatalf("got %v, want ErrTooLate", err)
	}
	dbtest.WantEqual(t, "head", p.Confirmed(orders).Head, 0)
	p.Want(storetest.Sequenced(orders, 0), ledger.Stored, 0)
}

func TestVoidedChunkCannotCommitLate(t *testing.T) {
	p := storetest.Start(dbtest.New(t))
	orders := p.NewPartition()
	chunks := p.Chunk(storetest.Plain(orders))
	if err := p.Commits.Settle(t.Context(), chunks[0]); !errors.Is(err, metadata.ErrTooLate) {
		t.Fatalf("settling: got %v, want ErrTooLate", err)
	}
	if _, err := p.Commits.Commit(t.Context(), chunks, func() {}); !errors.Is(err, metadata.ErrTooLate) {
		t.Fatalf("committing: got %v, want ErrTooLate", err)
	}
	dbtest.WantEqual(t, "head", p.Confirmed(orders).Head, 0)
}

func TestCommitIsNeverCancelled(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders := p.NewPartition()
	// This stands in for a standby that is slow to answer: the wait is inside COMMIT, and a cancel would end it.
	db.Exec(`CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON journal INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle()`)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := p.Commits.Commit(ctx, p.Chunk(storetest.Plain(orders)), func() {})
		result <- err
	}()
	db.AwaitBackend(`wait_event = 'PgSleep'`)
	cancel()
	if err := <-result; !errors.Is(err, metadata.ErrUnknown) {
		t.Fatalf("got %v, want ErrUnknown", err)
	}
	p.Want(storetest.Plain(orders), ledger.Stored, 1)
}

func TestCommitSeesTheEntryOfTheWriterThatItWaitedFor(t *testing.T) {
	db := dbtest.New(t)
	// Silt must choose its own isolation level, whatever the database's default is.
	db.Exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = ''repeatable read''', current_database()); END $$`)
	a, b := storetest.Start(db), storetest.Start(db)
	orders := a.NewPartition()
	b.Want(storetest.Sequenced(orders, 0), ledger.Stored, 0)

	var second sync.WaitGroup
	var verdicts [][]ledger.Verdict
	var waitedErr error
	_, err := a.Commits.Commit(t.Context(), a.Chunk(storetest.Sequenced(orders, 1)), func() {
		second.Go(func() { verdicts, waitedErr = b.Try(storetest.Sequenced(orders, 1), storetest.Plain(orders)) })
		db.AwaitBackend(`wait_event_type = 'Lock'`)
	})
	second.Wait()
	dbtest.Check(t, errors.Join(err, waitedErr))
	dbtest.WantEqual(t, "verdicts", verdicts[0], []ledger.Verdict{{Outcome: ledger.Duplicate, Offset: 1}, {Outcome: ledger.Stored, Offset: 2}})
}

func TestChunkAtOrBelowTheFloorCannotCommit(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders := p.NewPartition()
	db.Exec(`UPDATE writers SET floor = 1`)
	if _, err := p.Try(storetest.Plain(orders)); !errors.Is(err, metadata.ErrTooLate) {
		t.Fatalf("got %v, want ErrTooLate", err)
	}
	p.Want(storetest.Plain(orders), ledger.Stored, 0)
}

func TestLiveBytesCountOnlyWhatWasStored(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders := p.NewPartition()
	_, err := p.Try(storetest.Sequenced(orders, 0), storetest.Sequenced(orders, 0), storetest.Plain(orders))
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "live bytes", db.Number(`SELECT live_bytes FROM segments`), 2*storetest.BatchBytes)
}

// Several writers commit to every shard while folds and topic changes run. They would deadlock if they took their locks in different
// orders.
func TestConcurrentWritersLeaveNoGapAndNeverDeadlock(t *testing.T) {
	const writers, commits = 3, 30
	db := dbtest.New(t)
	admin := storetest.Start(db)
	partitions := admin.CreateTopic("orders", ledger.Shards).Partitions
	var wg sync.WaitGroup
	for producer := range ledger.ProducerID(writers) {
		p := storetest.Start(db)
		wg.Go(func() {
			for sequence := range int32(commits) {
				var batches []ledger.Batch
				for _, partition := range partitions {
					batches = append(batches, storetest.Sequenced(partition, sequence))
					batches[len(batches)-1].Producer = producer
				}
				_, err := p.Try(batches...)
				if err = errors.Join(err, p.Index.FoldShard(t.Context(), ledger.Shard(sequence%3)), p.ExpireRows(t.Context())); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 5 {
		admin.DeleteTopic(admin.CreateTopic("passing", ledger.Shards))
	}
	wg.Wait()
	for _, partition := range partitions {
		dbtest.WantEqual(t, "slices", len(admin.Slices(partition)), writers*commits)
	}
}
