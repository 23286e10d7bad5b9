package journal_test

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
	"github.com/silt/silt/metadata/internal/storetest"
)

// A loneWriter has committed offset 0 of a partition, and so will presume in its next commit. Only its commits update its views.
type loneWriter struct {
	*storetest.Process
	db     *dbtest.Database
	proxy  *netfault.Proxy
	orders ledger.Partition
}

func newLoneWriter(t *testing.T) *loneWriter {
	w := &loneWriter{db: dbtest.New(t)}
	w.Process, w.proxy = storetest.StartBehindProxy(w.db)
	w.Views.SetContentionTerm(0)
	w.orders = w.NewPartition()
	w.Stop()
	w.Want(storetest.Sequenced(w.orders, 0), ledger.Stored, 0)
	return w
}

// presuming reports, from inside a commit's admit, whether that commit has yet to send anything.
func (w *loneWriter) presuming() bool {
	return w.db.Number(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`) == 0
}

// commitAfter commits chunks, and calls meanwhile after the commit has looked at the views and before it sends anything.
func (w *loneWriter) commitAfter(chunks []ledger.Chunk, meanwhile func()) (v ledger.Verdict, tries int, _ error) {
	w.Helper()
	verdicts, err := w.Commits.Commit(w.Context(), chunks, func() {
		if tries++; tries == 1 {
			dbtest.WantEqual(w, "the first try presumes", w.presuming(), true)
			meanwhile()
		}
	})
	if err == nil {
		v = verdicts[0][0]
	}
	return v, tries, err
}

// wantSecondTry fails the test unless meanwhile makes the batch's commit decide again, with the given result.
func (w *loneWriter) wantSecondTry(b ledger.Batch, meanwhile func(), outcome ledger.Outcome, offset ledger.Offset) {
	w.Helper()
	v, tries, err := w.commitAfter(w.Chunk(b), meanwhile)
	dbtest.Check(w, err)
	dbtest.WantEqual(w, "tries, outcome and offset", []any{tries, v.Outcome, v.Offset}, []any{2, outcome, offset})
}

func (w *loneWriter) wantLockedFirst(b ledger.Batch) {
	w.Helper()
	_, err := w.Commits.Commit(w.Context(), w.Chunk(b), func() { dbtest.WantEqual(w, "presuming", w.presuming(), false) })
	dbtest.Check(w, err)
}

func (w *loneWriter) loseNextCommitReply(lost *atomic.Bool) {
	w.proxy.Intercept(func(toServer bool, data []byte) netfault.Action {
		if !toServer && bytes.Contains(data, []byte("COMMIT")) && !lost.Swap(true) {
			return netfault.DropAndCut
		}
		return netfault.Forward
	})
}

func (w *loneWriter) countSends() *atomic.Int64 {
	var sends atomic.Int64
	w.proxy.Intercept(func(toServer bool, _ []byte) netfault.Action {
		if toServer {
			sends.Add(1)
		}
		return netfault.Forward
	})
	return &sends
}

func TestALoneWriterNeedsOneRoundTripForEachStep(t *testing.T) {
	w := newLoneWriter(t)
	id, length, sequence := w.OpenSegment(), int64(0), int32(0)
	newProducer(w.Process, "uses up the producer id of the other batches")
	pr := newProducer(w.Process, "t")
	sends := w.countSends()
	steps := []func(){
		func() {
			sequence++
			_, err := w.Try(storetest.Sequenced(w.orders, sequence))
			dbtest.Check(t, err)
		},
		func() {
			length += storetest.BatchBytes
			dbtest.Check(t, w.TrySpooled(id, length, storetest.Plain(w.orders)))
		},
		func() {
			dbtest.Check(t, w.Transactions.Enrol(t.Context(), pr.id, pr.Identity, []ledger.Partition{w.orders}, nil))
		},
		func() {
			_, err := w.Try(pr.batch(w.orders))
			dbtest.Check(t, err)
		},
		func() { end(w.Process, pr, true) },
	}
	// The first round also prepares the statements.
	dbtest.Eventually(t, "each step is one round trip", func() bool {
		sends.Store(0)
		for _, step := range steps {
			step()
		}
		return sends.Load() == int64(len(steps))
	})
}

func TestFalsePresumptionLeavesTheStatementsPrepared(t *testing.T) {
	w := newLoneWriter(t)
	other := storetest.Start(w.db)
	other.Stop()
	sends := w.countSends()
	commit := func(p *storetest.Process) {
		_, err := p.Try(storetest.Plain(w.orders))
		dbtest.Check(t, err)
	}
	// These are the presumed try, its rollback, two for the second try, and one for the next commit.
	dbtest.Eventually(t, "a false presumption and the next commit are five round trips", func() bool {
		commit(other)
		sends.Store(0)
		commit(w.Process)
		commit(w.Process)
		return sends.Load() == 5
	})
}

func TestPresumedCommitChecksEachOfItsShards(t *testing.T) {
	w := newLoneWriter(t)
	other := storetest.Start(w.db)
	partitions := other.CreateTopic("wide", 2).Partitions
	other.Stop()
	both := func() []ledger.Chunk { return w.Chunk(storetest.Plain(partitions[0]), storetest.Plain(partitions[1])) }
	_, err := w.Commits.Commit(t.Context(), both(), func() {})
	dbtest.Check(t, err)
	w.db.Exec(`UPDATE journal SET id = id + 1, entry = '\x01000000000000' WHERE shard = $1 AND seq = 2`, partitions[0].Shard)
	v, tries, err := w.commitAfter(both(), func() {})
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "tries and offset", []any{tries, v.Offset}, []any{2, ledger.Offset(0)})
}

func TestPresumedCommitDropsFoldedSlicesFromTheView(t *testing.T) {
	w := newLoneWriter(t)
	foldShard(w.Process, w.orders)
	_, _, err := w.commitAfter(w.Chunk(storetest.Plain(w.orders)), func() {})
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "slices in the view", len(w.Views.Logs([]ledger.Partition{w.orders})[0].Recent), 1)
}

func TestPresumedCommitYieldsToAnEntryThatItHasNotSeen(t *testing.T) {
	w := newLoneWriter(t)
	other, retried := storetest.Start(w.db), storetest.Sequenced(w.orders, 1)
	other.Stop()
	w.wantSecondTry(retried, func() { other.Want(retried, ledger.Stored, 1) }, ledger.Duplicate, 1)
}

func TestPresumedRefusalIsCheckedToo(t *testing.T) {
	w := newLoneWriter(t)
	other := storetest.Start(w.db)
	other.Stop()
	closeTheGap := func() { other.Want(storetest.Sequenced(w.orders, 1), ledger.Stored, 1) }
	w.wantSecondTry(storetest.Sequenced(w.orders, 2), closeTheGap, ledger.Stored, 2)
}

func TestPresumedCommitDoesNotFillAPlaceThatWasTrimmedAway(t *testing.T) {
	w := newLoneWriter(t)
	other := storetest.Start(w.db)
	other.Stop()
	for offset := range ledger.Offset(3) {
		other.Want(storetest.Plain(w.orders), ledger.Stored, 1+offset)
		foldShard(other, w.orders)
	}
	w.wantSecondTry(storetest.Plain(w.orders), func() {}, ledger.Stored, 4)
}

func TestPresumedCommitDoesNotFollowAnEntryOfAnotherHistory(t *testing.T) {
	w := newLoneWriter(t)
	w.db.Exec(`UPDATE journal SET id = id + 1, entry = '\x01000000000000' WHERE shard = $1 AND seq = 2`, w.orders.Shard)
	w.wantSecondTry(storetest.Plain(w.orders), func() {}, ledger.Stored, 0)
}

// If it waited, a batch could be withdrawn meanwhile and commit all the same.
func TestPresumedCommitDoesNotWaitForALockedShard(t *testing.T) {
	w := newLoneWriter(t)
	holder := w.db.Connect()
	var releasing sync.WaitGroup
	defer releasing.Wait()
	w.wantSecondTry(storetest.Plain(w.orders), func() {
		_, err := holder.Exec(t.Context(), `BEGIN; SELECT FROM shards FOR NO KEY UPDATE`)
		dbtest.Check(t, err)
		releasing.Go(func() {
			w.db.AwaitBackend(`wait_event_type = 'Lock'`)
			_ = holder.Close(t.Context())
		})
	}, ledger.Stored, 1)
}

func TestPresumedCommitThatWasHeldUpIsDecidedAgain(t *testing.T) {
	w := newLoneWriter(t)
	w.wantSecondTry(storetest.Plain(w.orders), func() { w.db.Exec(`SELECT pg_sleep(1.5)`) }, ledger.Stored, 1)
}

func TestPresumedCommitRespectsEachFence(t *testing.T) {
	for _, c := range []struct {
		fence   string
		spooled bool
		want    error
	}{
		{`UPDATE writers SET floor = 100`, false, metadata.ErrTooLate},
		{`UPDATE segments SET state = 'sealed' WHERE state = 'open'`, true, metadata.ErrSealed},
		{`UPDATE incarnation SET pass = pass + 1`, false, metadata.ErrClosed},
	} {
		t.Run(c.want.Error(), func(t *testing.T) {
			w := newLoneWriter(t)
			chunks := w.Chunk(storetest.Plain(w.orders))
			if c.spooled {
				chunks = storetest.SpooledChunk(w.OpenSegment(), 200, storetest.Plain(w.orders))
			}
			_, _, err := w.commitAfter(chunks, func() { w.db.Exec(c.fence) })
			dbtest.WantError(t, "the commit", err, c.want)
			dbtest.WantEqual(t, "the newest entry", w.db.Number(`SELECT max(seq) FROM journal`), 2)
		})
	}
}

func TestCommitThatWasPresumedBeforeARecoveryIsRefusedAfterIt(t *testing.T) {
	w := newLoneWriter(t)
	_, _, err := w.commitAfter(w.Chunk(storetest.Plain(w.orders)), func() {
		w.db.Exec(`UPDATE incarnation SET pass = pass + 1, written_by = pg_current_xact_id()::xid`)
		found, err := w.Incarnation.Read(t.Context())
		dbtest.Check(t, err)
		w.Incarnation.Enter(found)
	})
	dbtest.WantError(t, "the commit", err, metadata.ErrClosed)
	w.Want(storetest.Plain(w.orders), ledger.Stored, 1)
}

func TestPresumedBatchOfAFencedProducerIsRefused(t *testing.T) {
	w := newLoneWriter(t)
	other := storetest.Start(w.db)
	other.Stop()
	newProducer(w.Process, "uses up the producer id of the other batch")
	pr := newProducer(w.Process, "t")
	w.Want(pr.batch(w.orders), ledger.Stored, 1)
	end(w.Process, pr, true)
	// The fence adds no entry, since no transaction is open. It leaves the stamp as it is, as the first release would.
	w.wantSecondTry(pr.batch(w.orders), func() {
		stamp := w.db.Number(`SELECT stamp FROM transactions WHERE id = 't'`)
		newProducer(other, "t")
		w.db.Exec(`UPDATE transactions SET stamp = $1`, stamp)
	}, ledger.StaleEpoch, 0)
}

func TestEndMarksAPartitionThatAnotherProcessHasEnrolled(t *testing.T) {
	db := dbtest.New(t)
	ender, other := storetest.Start(db), storetest.Start(db)
	partitions, pr := ender.CreateTopic("orders", 2).Partitions, newProducer(ender, "t")
	ender.Want(pr.batch(partitions[0]), ledger.Stored, 0)
	other.Want(pr.batch(partitions[1]), ledger.Stored, 0)
	end(ender, pr, true)
	wantStable(other, partitions[1], 2)
}

func TestLostReplyToAPresumedCommitIsSettled(t *testing.T) {
	w := newLoneWriter(t)
	var lost atomic.Bool
	v, _, err := w.commitAfter(w.Chunk(storetest.Plain(w.orders)), func() { w.loseNextCommitReply(&lost) })
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "the reply was lost, and the offset", []any{lost.Load(), v.Offset}, []any{true, ledger.Offset(1)})
	w.Want(storetest.Plain(w.orders), ledger.Stored, 2)
}

func TestPresumedCommitOnADeadConnectionIsMadeAgain(t *testing.T) {
	w := newLoneWriter(t)
	w.wantSecondTry(storetest.Plain(w.orders), func() { w.proxy.Cut(); w.proxy.Heal() }, ledger.Stored, 1)
	dbtest.WantEqual(t, "void chunks", w.db.Number(`SELECT count(*) FROM chunks WHERE NOT committed`), 0)
	w.Want(storetest.Plain(w.orders), ledger.Stored, 2)
}

// commitTwice commits a batch whose first try finds its connection dead, and calls meanwhile before the second try sends its COMMIT.
func (w *loneWriter) commitTwice(meanwhile func()) {
	w.Helper()
	var tries int
	verdicts, err := w.Commits.Commit(w.Context(), w.Chunk(storetest.Plain(w.orders)), func() {
		if tries++; tries > 1 {
			meanwhile()
			return
		}
		w.proxy.Cut()
		w.proxy.Heal()
	})
	dbtest.Check(w, err)
	dbtest.WantEqual(w, "tries and offset", []any{tries, verdicts[0][0].Offset}, []any{2, ledger.Offset(1)})
	w.Want(storetest.Plain(w.orders), ledger.Stored, 2)
}

// The first try may still be on its way. If it landed, the second try's offsets would be taken for the ones that were stored.
func TestFirstTryStaysVoidUntilTheSecondCommits(t *testing.T) {
	w := newLoneWriter(t)
	w.commitTwice(func() {
		dbtest.WantEqual(t, "void chunks", w.db.Number(`SELECT count(*) FROM chunks WHERE NOT committed`), 1)
	})
}

func TestLostReplyToTheSecondTryIsSettled(t *testing.T) {
	w := newLoneWriter(t)
	var lost atomic.Bool
	w.commitTwice(func() { w.loseNextCommitReply(&lost) })
	dbtest.WantEqual(t, "the reply was lost", lost.Load(), true)
}

func TestLogAppendTimeIsReadUnderTheLock(t *testing.T) {
	w := newLoneWriter(t)
	b := storetest.Plain(w.orders)
	b.LogAppendTime = true
	w.wantLockedFirst(b)
}

func TestContendedShardIsLockedFirst(t *testing.T) {
	w := newLoneWriter(t)
	w.Views.SetContentionTerm(time.Hour)
	other := storetest.Start(w.db)
	other.Stop()
	other.Want(storetest.Plain(w.orders), ledger.Stored, 1)
	w.wantSecondTry(storetest.Plain(w.orders), func() {}, ledger.Stored, 2)
	w.wantLockedFirst(storetest.Plain(w.orders))
}

// A spare stamp could be below that of the other process's entry, and a replay would then take the two in the wrong order.
func TestEntryThatOnlyARefreshHasSeenIsNotPresumed(t *testing.T) {
	w := newLoneWriter(t)
	other := storetest.Start(w.db)
	other.Stop()
	other.Want(storetest.Plain(w.orders), ledger.Stored, 1)
	dbtest.Check(t, w.Views.Refresh(t.Context()))
	w.wantLockedFirst(storetest.Plain(w.orders))
}

func TestSpareStampsLieBetweenTwoDraws(t *testing.T) {
	db := dbtest.New(t)
	pool, err := pg.Connect(t.Context(), pg.Config{URL: db.URL})
	dbtest.Check(t, err)
	defer pool.Close()
	pool.Keeper = redo.NewKeeper(redo.MaxBytes)
	draw := func() int64 {
		var d *redo.Draft
		dbtest.Check(t, pool.Work.Transact(t.Context(), func(tx *pg.Pipeline) error {
			tx.QueueStamp()
			d = tx.Draft()
			return nil
		}))
		return d.Stamp
	}
	stamps := []int64{draw()}
	for spare := pool.Keeper.SpareStamp(); spare != 0; spare = pool.Keeper.SpareStamp() {
		stamps = append(stamps, spare)
	}
	stamps = append(stamps, draw())
	if len(stamps) == 2 || !slices.IsSorted(stamps) || len(slices.Compact(slices.Clone(stamps))) != len(stamps) {
		t.Errorf("got stamps %v, want some spare ones, and all rising", stamps)
	}
	pool.Keeper.Forget()
	dbtest.WantEqual(t, "a spare stamp after a recovery", pool.Keeper.SpareStamp(), 0)
}
