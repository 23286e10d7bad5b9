package metadata

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/netfault"
)

// commitWithFault commits a chunk, and does the action to the bytes that carry its COMMIT.
func commitWithFault(p *process, proxy *netfault.Proxy, action netfault.Action, chunks []ledger.Chunk) ([][]ledger.Verdict, error) {
	// Only the round trip that commits has the size of the segment.
	const marker = 0x5151_5151_5151
	chunks[0].Bytes = marker
	var done atomic.Bool
	proxy.Intercept(func(toServer bool, data []byte) netfault.Action {
		if toServer && bytes.Contains(data, binary.BigEndian.AppendUint64(nil, marker)) && !done.Swap(true) {
			return action
		}
		return netfault.Forward
	})
	verdicts, err := p.Commit(p.Context(), chunks, func() {})
	if !done.Load() {
		p.Error("the fault never happened")
	}
	return verdicts, err
}

// commitLosingTheReply fails the test unless the commit is settled as one that happened.
func commitLosingTheReply(db *database, p *process, proxy *netfault.Proxy, chunks []ledger.Chunk) {
	// The commit is still in flight, with its rows written, when the writer comes to settle it.
	db.exec(`CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
		CREATE TRIGGER dawdle AFTER INSERT ON journal EXECUTE FUNCTION dawdle()`)
	var sent atomic.Bool
	go func() {
		db.awaitBackend(`wait_event = 'PgSleep'`)
		sent.Store(true)
		proxy.Cut()
		proxy.Heal()
	}()
	verdicts, err := p.Commit(p.Context(), chunks, func() {})
	check(p, err)
	wantEqual(p, "the connection was cut", sent.Load(), true)
	wantEqual(p, "verdict", verdicts[0][0].Outcome, ledger.Stored)
}

func TestLostCommitReplyIsSettledAsCommitted(t *testing.T) {
	db := newDatabase(t)
	p, proxy := db.startBehindProxy()
	orders := p.newPartition()
	commitLosingTheReply(db, p, proxy, p.chunk(plain(orders)))
	p.want(plain(orders), ledger.Stored, 1)
}

func TestCommitThatNeverArrivedIsVoid(t *testing.T) {
	p, proxy := newDatabase(t).startBehindProxy()
	orders := p.newPartition()
	if _, err := commitWithFault(p, proxy, netfault.DropAndCut, p.chunk(sequenced(orders, 0))); !errors.Is(err, ErrFenced) {
		t.Fatalf("got %v, want ErrFenced", err)
	}
	wantEqual(t, "head", p.confirmed(orders).Head, 0)
	p.want(sequenced(orders, 0), ledger.Stored, 0)
}

func TestVoidedChunkCannotCommitLate(t *testing.T) {
	p := newDatabase(t).start()
	orders := p.newPartition()
	chunks := p.chunk(plain(orders))
	if err := p.settle(t.Context(), chunks[0]); !errors.Is(err, ErrFenced) {
		t.Fatalf("settling: got %v, want ErrFenced", err)
	}
	if _, err := p.Commit(t.Context(), chunks, func() {}); !errors.Is(err, ErrFenced) {
		t.Fatalf("committing: got %v, want ErrFenced", err)
	}
	wantEqual(t, "head", p.confirmed(orders).Head, 0)
}

func TestCommitIsNeverCancelled(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders := p.newPartition()
	// This stands in for a standby that is slow to answer: the wait is inside COMMIT, and a cancel would end it.
	db.exec(`CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON journal INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle()`)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := p.Commit(ctx, p.chunk(plain(orders)), func() {})
		result <- err
	}()
	db.awaitBackend(`wait_event = 'PgSleep'`)
	cancel()
	if err := <-result; !errors.Is(err, ErrUnknown) {
		t.Fatalf("got %v, want ErrUnknown", err)
	}
	p.want(plain(orders), ledger.Stored, 1)
}

func TestCommitSeesTheEntryOfTheWriterThatItWaitedFor(t *testing.T) {
	db := newDatabase(t)
	// The level must be Silt's choice, not the database's.
	db.exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = ''repeatable read''', current_database()); END $$`)
	a, b := db.start(), db.start()
	orders := a.newPartition()
	b.want(sequenced(orders, 0), ledger.Stored, 0)

	var second sync.WaitGroup
	var verdicts [][]ledger.Verdict
	var waitedErr error
	_, err := a.Commit(t.Context(), a.chunk(sequenced(orders, 1)), func() {
		second.Go(func() { verdicts, waitedErr = b.try(sequenced(orders, 1), plain(orders)) })
		db.awaitBackend(`wait_event_type = 'Lock'`)
	})
	second.Wait()
	check(t, errors.Join(err, waitedErr))
	wantEqual(t, "verdicts", verdicts[0], []ledger.Verdict{{Outcome: ledger.Duplicate, Offset: 1}, {Outcome: ledger.Stored, Offset: 2}})
}

func TestStalledWriterLosesItsLocks(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders := p.newPartition()
	// No timeout of its own will end this one, as with a process that stops half way through a pipeline.
	stalled := db.connect()
	_, err := stalled.Exec(t.Context(), `SET application_name = silt; BEGIN; SELECT FROM shards FOR UPDATE`)
	check(t, err)
	eventually(t, "a commit gets through", func() bool {
		_, err := p.try(plain(orders))
		return err == nil
	})
	if _, err := stalled.Exec(t.Context(), `COMMIT`); err == nil {
		t.Error("the stalled transaction could still commit")
	}
}

func TestChunkAtOrBelowTheFloorCannotCommit(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders := p.newPartition()
	db.exec(`UPDATE writers SET floor = 1`)
	if _, err := p.try(plain(orders)); !errors.Is(err, ErrFenced) {
		t.Fatalf("got %v, want ErrFenced", err)
	}
	p.want(plain(orders), ledger.Stored, 0)
}

func TestChunkRowsAndSilentWritersExpire(t *testing.T) {
	db := newDatabase(t)
	silent, p := db.start(), db.start()
	orders := p.newPartition()
	silent.want(plain(orders), ledger.Stored, 0)
	p.want(plain(orders), ledger.Stored, 1)
	p.Settled(p.NextSegment())
	db.exec(`UPDATE writers SET seen_at = now() - interval '25 hours'`)
	check(t, p.expireRows(t.Context()))
	wantEqual(t, "writers", db.number(`SELECT count(*) FROM writers`), 1)
	wantEqual(t, "chunks", db.number(`SELECT count(*) FROM chunks`), 0)

	if _, err := silent.try(plain(orders)); !errors.Is(err, ErrFenced) {
		t.Fatalf("an expired writer got %v, want ErrFenced", err)
	}
	check(t, silent.expireRows(t.Context()))
	silent.want(plain(orders), ledger.Stored, 2)
}

func TestSegmentNamesAreNeverShared(t *testing.T) {
	db := newDatabase(t)
	keys := map[string]segment.ID{}
	for _, p := range []*process{db.start(), db.start()} {
		for range 100 {
			id := p.NextSegment()
			keys[id.Key()] = id
		}
	}
	wantEqual(t, "keys", len(keys), 200)
}

func TestLiveBytesCountOnlyWhatWasStored(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders := p.newPartition()
	_, err := p.try(sequenced(orders, 0), sequenced(orders, 0), plain(orders))
	check(t, err)
	wantEqual(t, "live bytes", db.number(`SELECT live_bytes FROM segments`), 2*batchBytes)
}

func TestSynchronousCommitIsRaisedAndNeverLowered(t *testing.T) {
	db := newDatabase(t)
	for setting, want := range map[string]string{"off": "on", "local": "on", "remote_apply": "remote_apply"} {
		db.exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET synchronous_commit = ` + setting + `', current_database()); END $$`)
		var got string
		check(t, transact(t.Context(), db.start().work, func(tx *session) error {
			scanRow(tx.queue(`SHOW synchronous_commit`), &got)
			return nil
		}))
		wantEqual(t, "synchronous_commit", got, want)
	}
}

// Writers that cross on every shard, with folds and topic changes between them, would deadlock in any other lock order.
func TestConcurrentWritersLeaveNoGapAndNeverDeadlock(t *testing.T) {
	const writers, commits = 3, 30
	db := newDatabase(t)
	admin := db.start()
	partitions := admin.createTopic("orders", ledger.Shards).Partitions
	var wg sync.WaitGroup
	for producer := range ledger.ProducerID(writers) {
		p := db.start()
		wg.Go(func() {
			for sequence := range int32(commits) {
				var batches []ledger.Batch
				for _, partition := range partitions {
					batches = append(batches, sequenced(partition, sequence))
					batches[len(batches)-1].Producer = producer
				}
				_, err := p.try(batches...)
				if err = errors.Join(err, p.fold(t.Context(), ledger.Shard(sequence%3)), p.expireRows(t.Context())); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 5 {
		admin.deleteTopic(admin.createTopic("passing", ledger.Shards))
	}
	wg.Wait()
	for _, partition := range partitions {
		wantEqual(t, "slices", len(admin.slices(partition)), writers*commits)
	}
}
