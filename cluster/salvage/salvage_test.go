package salvage_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/segments"
)

var firstOfOrders = salvage.Place{Topic: "orders"}

func TestNoOffsetOrIDThatWasGivenOutIsGivenAgain(t *testing.T) {
	r := newRig(t)
	r.commit(r.chunk(r.plain("a")))
	r.put(r.chunk(r.plain("b")))

	dry := r.run(salvage.Config{DryRun: true})
	r.wantLog("a")
	report := r.run(salvage.Config{})
	r.want("the dry run's report", dry, report)
	r.want("the report", report, salvage.Report{
		Gaps: []salvage.Gap{
			{Place: firstOfOrders, From: 1, To: 1 + ledger.Leap}, {Place: salvage.Place{Topic: "orders", Partition: 1}, To: ledger.Leap},
		},
		Recovered: []salvage.Recovered{{Place: firstOfOrders, Records: 1}},
	})
	r.want("the next offset", r.commit(r.chunk(r.plain("c"))).Offset, ledger.Offset(2+ledger.Leap))
	r.wantLog("a gap b c")

	producer, err := r.store.Producers.NewID(t.Context())
	r.ok(err)
	r.want("the next producer id", producer, ledger.ProducerID(ledger.Leap))
	r.want("the next partition id", r.createTopic("new", 1)[0].ID, ledger.PartitionID(2+ledger.Leap))
	claims, err := r.store.Groups.TakeOver(t.Context(), []ledger.Shard{3})
	r.ok(err)
	r.want("the next coordinator's epoch", claims[0].Epoch, int64(1+ledger.Leap))
}

func TestJumpAfterADamagedArchiveClearsAJumpThatWasLostWithIt(t *testing.T) {
	r := newRig(t)
	r.want("the gap's end", r.run(salvage.Config{PassedOver: true}).Gaps[0].To, ledger.Offset(100*ledger.Leap))
	producer, err := r.store.Producers.NewID(t.Context())
	r.ok(err)
	r.want("the next producer id", producer, ledger.ProducerID(100*ledger.Leap))
}

func TestCountersJumpAlone(t *testing.T) {
	r := newRig(t)
	r.put(r.chunk(r.plain("never acknowledged")))
	r.ok(salvage.JumpCounters(t.Context(), r.open()))
	r.wantLog("")
	producer, err := r.store.Producers.NewID(t.Context())
	r.ok(err)
	r.want("the next producer id", producer, ledger.ProducerID(ledger.Leap))
}

func TestProducersBatchesComeBackInOrderAndOnce(t *testing.T) {
	r := newRig(t)
	other := func(number int64, writes ...write) { r.put(chunkAs(segment.ID{Writer: 7, Number: number}, writes...)) }
	r.commit(r.chunk(r.sent(0, 0, "a")))
	other(1, r.sent(0, 0, "a"), r.sent(0, 2, "c")) // A retry, and a batch that overtook its predecessor.
	other(2, r.sent(1, 0, "e"))                    // A new epoch, whose timestamps went back.
	r.put(r.chunk(r.sent(0, 1, "b"), r.sent(0, 2, "c"), r.sent(0, 3, "d")))
	r.run(salvage.Config{})
	r.wantLog("a gap b c d e")
	r.want("a retry", r.commit(r.chunk(r.sent(1, 0, "e"))).Outcome, ledger.Duplicate)
	r.want("the next batch", r.commit(r.chunk(r.sent(1, 1, "f"))).Outcome, ledger.Stored)
}

func TestBatchesWithoutSequencesFollowTheirProducerFromGatewayToGateway(t *testing.T) {
	r := newRig(t)
	a, b := r.newHolder(), r.newHolder()
	s := r.openLost(a, b).append(r.chunk(r.plain("a")))
	r.put(chunkAs(segment.ID{Writer: 7, Number: 1}, r.plain("b")))
	s.append(r.chunk(r.plain("c")))
	r.run(given(r.stopped(a), r.stopped(b)))
	r.wantLog("gap a b c")
}

func TestChunkInTwoSegmentsIsStoredOnce(t *testing.T) {
	r := newRig(t)
	a, b := r.newHolder(), r.newHolder()
	failed, current := r.openSegment(a, b), r.openSegment(a, b)
	appendedAgain, alsoUploaded, alsoAppended := r.chunk(r.plain("a")), r.chunk(r.plain("b")), r.chunk(r.plain("c"))
	failed.append(appendedAgain)
	current.commit(appendedAgain).commit(r.put(alsoUploaded))
	r.commit(alsoAppended)
	lostTwice := r.put(r.chunk(r.plain("d")))
	current.append(alsoAppended).append(lostTwice)
	r.run(given(r.stopped(a)))
	r.wantLog("a b c gap d")
}

func TestOrphanBelowItsWritersFloorStaysOut(t *testing.T) {
	r := newRig(t)
	r.store.Segments.DoneThrough(r.put(r.chunk(r.plain("refused"))).id)
	r.ok(r.store.ExpireRows(t.Context()))
	r.put(r.chunk(r.plain("a")))
	r.run(salvage.Config{})
	r.wantLog("gap a")
}

func TestSpooledSegmentsEndUpReadableOrAreNamed(t *testing.T) {
	r := newRig(t)
	stopped, live, gone, alsoGone := r.newHolder(), r.newHolder(), r.newHolder(), r.newHolder()
	uploaded := r.openSegment(gone, alsoGone).commit(r.chunk(r.plain("a"))).append(r.chunk(r.plain("e"))).upload()
	torn := r.chunk(r.plain("torn"))
	torn.data = torn.data[:50]
	r.openSegment(stopped, gone).commit(r.chunk(r.plain("b"))).append(r.chunk(r.plain("f"))).append(torn)
	held := r.openSegment(live, gone).commit(r.chunk(r.plain("c")))
	lost := r.openSegment(gone, alsoGone).commit(r.chunk(r.plain("d")))

	report := r.run(given(r.stopped(stopped), live))
	r.wantLog("a b ? ? gap e f")
	r.want("the damage", report.Damaged, []string(nil))
	r.want("the lost segments", len(report.Lost), 1)
	r.want("the lost segment", report.Lost[0].Segment, lost.id)
	object, err := r.bucket.Get(t.Context(), uploaded.id.Key())
	r.ok(err)
	r.want("the object that was there", object, uploaded.data)
	rows, err := r.store.Segments.Spooled(t.Context(), 0)
	r.ok(err)
	r.want("the segments that are still spooled", []segment.ID{rows[0].ID, rows[1].ID}, []segment.ID{held.id, lost.id})
	r.want("their number", len(rows), 2)
}

func (r *rig) copyOf(h holder, id segment.ID) (path string) {
	paths, err := filepath.Glob(filepath.Join(h.dir, "*", id.String()))
	r.ok(err)
	return paths[0]
}

func (r *rig) damage(h holder, id segment.ID, value string) {
	path := r.copyOf(h, id)
	data, err := os.ReadFile(path)
	r.ok(err)
	r.ok(os.WriteFile(path, []byte(strings.Replace(string(data), value, strings.ToUpper(value), 1)), 0o600))
}

func TestDamagedChunkComesFromAnotherCopyOrIsNamed(t *testing.T) {
	r := newRig(t)
	a, b := r.newHolder(), r.newHolder()
	s := r.openLost(a, b)
	for _, value := range []string{"first", "second", "third", "fourth"} {
		s.append(r.chunk(r.plain(value)))
	}
	r.damage(a, s.id, "first")
	r.damage(b, s.id, "second")
	r.damage(a, s.id, "third")
	r.damage(b, s.id, "third")
	r.want("the damage", r.run(given(a, b)).Damaged, []string{s.id.Key()})
	r.wantLog("gap first second fourth")
}

func TestHalfAnAppendToTheBucketIsNoDamageAndStaysUncommitted(t *testing.T) {
	r := newRig(t)
	s := r.openSegment().commit(r.chunk(r.plain("known")))
	committed := int64(len(s.data))
	half := r.chunk(r.plain("never acknowledged"))
	half.data = half.data[:len(half.data)/2]
	s.append(r.chunk(r.plain("lost"))).append(half).upload()
	r.openLost().append(r.chunk(r.plain("unknown"))).append(half).upload()

	r.want("the damage", len(r.run(salvage.Config{}).Damaged), 0)
	rows, err := r.store.Segments.Describe(t.Context(), s.id)
	r.ok(err)
	r.want("the segment", []any{rows[s.id].State, rows[s.id].Bytes}, []any{segments.Stored, committed})
	r.run(salvage.Config{})
	r.wantLog("known gap lost unknown gap")
}

func TestObjectThatNoAppendCanHaveLeftIsNamed(t *testing.T) {
	r := newRig(t)
	short, flipped := r.chunk(r.plain("short")), r.openLost().append(r.chunk(r.plain("flipped")))
	short.data = short.data[:len(short.data)-1]
	flipped.data[len(flipped.data)-1] ^= 1
	r.put(short)
	flipped.upload()
	r.want("the damaged objects", len(r.run(salvage.Config{}).Damaged), 2)
}

func TestDamagedLengthIsNotTakenForHalfAnAppend(t *testing.T) {
	r := newRig(t)
	damaged := r.chunk(r.plain("acknowledged"))
	damaged.data[9] ^= 1 // The chunk now seems to go on past the end of its object.
	s := r.openLost().append(damaged).append(r.chunk(r.plain("acknowledged too"))).upload()
	r.want("the damaged objects", r.run(salvage.Config{}).Damaged, []string{s.id.Key()})
}

func TestWhatAnExpiredWriterAppendedAndNeverCommittedStaysOut(t *testing.T) {
	r := newRig(t)
	s := r.openSegment().commit(r.chunk(r.plain("committed"))).append(r.chunk(r.plain("days old"))).upload()
	sealed, err := r.store.Segments.Seal(t.Context(), s.id)
	r.ok(err)
	r.ok(r.store.Segments.Finish(t.Context(), sealed, segments.Stored))
	r.exec("DELETE FROM writers")
	r.run(salvage.Config{})
	r.wantLog("committed gap")
}

func TestWhatASurvivorAppendedAndNeverAcknowledgedStaysOutOfALaterSalvage(t *testing.T) {
	r := newRig(t)
	s := r.openSegment().commit(r.chunk(r.plain("committed"))).append(r.chunk(r.plain("refused"))).upload()
	r.run(salvage.Config{Survivors: salvage.Survivors{Writers: []segment.WriterID{s.id.Writer}}})
	r.run(salvage.Config{})
	r.wantLog("committed gap gap")
}

func TestBatchPastAHoleIsStoredUnlessItCannotHaveBeenAcknowledged(t *testing.T) {
	for _, c := range []struct {
		missingSpools, batches int
		log                    string
	}{{1, 4, "0 gap"}, {1, 5, "0 gap 2 3 4 5 6"}, {2, 1, "0 gap 2"}} {
		t.Run(c.log, func(t *testing.T) {
			r := newRig(t)
			for range c.missingSpools {
				r.newHolder()
			}
			r.commit(r.chunk(r.sent(0, 0, "0")))
			for i := range int32(c.batches) {
				r.put(r.chunk(r.sent(0, 2+i, fmt.Sprint(2+i))))
			}
			r.run(salvage.Config{})
			r.wantLog(c.log)
			if outcome := r.commit(r.chunk(r.sent(0, 1, "1"))).Outcome; outcome != ledger.Stored && outcome != ledger.OutOfOrder {
				t.Errorf("the missing batch has the outcome %d", outcome)
			}
		})
	}
}

func TestBatchPastAHoleIsStoredIfOneCopyOfTheHoleIsDamagedAndTheOtherAway(t *testing.T) {
	r := newRig(t)
	present, away := r.newHolder(), r.newHolder()
	r.commit(r.chunk(r.sent(0, 0, "first")))
	s := r.openLost(present, away).append(r.chunk(r.sent(0, 1, "second")))
	r.put(r.chunk(r.sent(0, 2, "third")))
	r.damage(present, s.id, "second")
	r.run(given(present))
	r.wantLog("first gap third")
}

func TestBatchPastAHoleIsStoredIfACopyLacksCommittedChunksAndTheOtherIsAway(t *testing.T) {
	for _, stopped := range []bool{false, true} {
		t.Run(fmt.Sprint("stopped=", stopped), func(t *testing.T) {
			r := newRig(t)
			present, away := r.newHolder(), r.newHolder()
			s := r.openSegment(present, away).commit(r.chunk(r.sent(0, 0, "first"))).append(r.chunk(r.sent(0, 1, "second")))
			r.put(r.chunk(r.sent(0, 2, "third")))
			r.ok(os.Truncate(r.copyOf(present, s.id), segment.OpeningSize))
			if stopped {
				r.run(given(r.stopped(present)))
			} else {
				r.run(given(present))
			}
			r.wantLog("? gap third")
		})
	}
}

func TestTransactionWhoseEndIsUnknownIsAbortedWholeAndNamed(t *testing.T) {
	r := newRig(t)
	begin := func(id string) ledger.Identity {
		producer, err := r.store.Transactions.Init(t.Context(), id, ledger.Nobody, 60_000)
		r.ok(err)
		return producer
	}
	begin("takes producer id 0")
	open, later := begin("open"), begin("later")
	later.Epoch += 2
	r.commit(r.chunk(r.sent(0, 0, "a").in("open", open)))
	r.put(r.chunk(r.sent(0, 1, "b").in("open", open), r.sent(0, 0, "c").in("later", later), r.plain("d")))

	r.want("the aborted transactions", r.run(salvage.Config{}).Aborted, []salvage.Aborted{
		{Identity: later, TransactionalID: "later", LeftOut: 1}, {Identity: open, TransactionalID: "open", Open: true, LeftOut: 1},
	})
	r.wantLog("a gap abort d")
	log := r.confirmed(r.orders[0])
	r.want("the stable offset", log.Stable(), log.Head)
	for id, producer := range map[string]ledger.Identity{"open": open, "later": later} {
		_, err := r.store.Transactions.End(t.Context(), id, ledger.Sender{Identity: producer, Implicit: true}, true)
		r.want("the commit of "+id, err, ledger.ErrLost)
	}
}

func TestRunThatCouldNotReportAnAbortLeavesThatToTheNext(t *testing.T) {
	r := newRig(t)
	_, err := r.store.Transactions.Init(t.Context(), "takes producer id 0", ledger.Nobody, 60_000)
	r.ok(err)
	producer, err := r.store.Transactions.Init(t.Context(), "open", ledger.Nobody, 60_000)
	r.ok(err)
	r.commit(r.chunk(r.sent(0, 0, "a").in("open", producer)))

	_, err = r.try(salvage.Config{Reported: func(salvage.Report) error { return context.Canceled }})
	r.want("the run has failed", errors.Is(err, context.Canceled), true)
	r.want("the aborted transactions", r.run(salvage.Config{}).Aborted, []salvage.Aborted{{Identity: producer, TransactionalID: "open", Open: true}})
}

func TestRecordsOfALostPartitionGetATopicAndThoseOfADeletedOneDoNot(t *testing.T) {
	r := newRig(t)
	r.ok(r.store.Topics.SetUndeleteWindow(t.Context(), 0))
	deleted := r.createTopic("deleted", 1)[0]
	changes := []journal.TopicChange{journal.Deletion(r.store.Topics.ByName("deleted").ID)}
	r.store.Topics.Change(t.Context(), changes, false)
	r.ok(changes[0].Err)
	r.put(r.chunk(r.plain("gone").to(deleted), r.plain("a").to(ledger.Partition{ID: 9}), r.sent(0, 4, "b").to(ledger.Partition{ID: 9})))

	dry, report := r.run(salvage.Config{DryRun: true}), r.run(salvage.Config{})
	r.want("the dry run's report", dry, report)
	r.want("the new topics", report.NewTopics, []string{"recovered-partition-9"})
	r.ok(r.store.Topics.Confirm(t.Context(), time.Now()))
	r.want("its log", r.read(r.store.Topics.ByName("recovered-partition-9").Partitions[0]), []string{"a", "b"})
}

func TestOnlyTheAcknowledgedBatchesOfASurvivorAreSalvaged(t *testing.T) {
	r := newRig(t)
	a, b := r.newHolder(), r.newHolder()
	s := r.openSegment(a, b)
	notReplayed := r.chunk(r.plain("b"), r.plain("withdrawn"))
	stored := segment.Range{Segment: s.id, Position: int64(len(s.data)) + notReplayed.batches[0].Position, Length: notReplayed.batches[0].Length}
	s.append(notReplayed).commit(r.chunk(r.plain("a"))).append(r.chunk(r.plain("in flight"))).upload()
	r.put(r.chunk(r.plain("in flight too")))
	r.run(salvage.Config{
		Spools: []salvage.Copies{a, b}, Survivors: salvage.Survivors{Writers: []segment.WriterID{s.id.Writer}, Acknowledged: []segment.Range{stored}},
	})
	r.wantLog("a gap b")
}

// A failingBucket stores objects, and reports a failure for each after the first few.
type failingBucket struct {
	bucket.Bucket
	puts int
}

var errKilled = errors.New("killed")

func (b *failingBucket) Put(ctx context.Context, key string, body []byte) error {
	err := b.Bucket.Put(ctx, key, body)
	if b.puts--; b.puts < 0 {
		return errKilled
	}
	return err
}

func TestRunThatIsKilledAndRepeatedAddsNoDuplicate(t *testing.T) {
	r := newRig(t)
	large := strings.Repeat(".", 5<<20) // Two of these fill a step.
	r.put(r.chunk(r.sent(0, 1, "second"), r.plain("a"+large)))
	r.put(r.chunk(r.plain("b" + large)))
	r.put(r.chunk(r.plain("c"), r.sent(0, 0, "first")))
	_, err := r.try(salvage.Config{Bucket: &failingBucket{Bucket: r.bucket, puts: 1}})
	r.want("the failure", errors.Is(err, errKilled), true)
	r.wantLog("gap a b")
	r.run(salvage.Config{})
	r.wantLog("gap a b gap c first second")
	r.run(salvage.Config{})
	r.wantLog("gap a b gap c first second gap")

	// A database that knows nothing of those runs does not take their copies for lost chunks either.
	t.Run("on another database", func(t *testing.T) {
		fresh := newRig(t)
		fresh.bucket = r.bucket
		fresh.run(salvage.Config{})
		fresh.wantLog("gap a b c first second")
	})
}

// searchLate searches a spool while an archiver runs.
func (r *rig) searchLate(spools ...holder) {
	r.background(archiver.New(archiver.Config{Store: r.store, Bucket: r.bucket}).Run)
	errs := make(chan error)
	for _, h := range spools {
		searched, err := salvage.Searched(r.Context(), salvage.StoreOf(r.store), h.ID())
		r.ok(err)
		r.want("searched before", searched, false)
		go func() {
			err := metadata.ErrConflict
			for errors.Is(err, metadata.ErrConflict) {
				_, err = salvage.SearchLate(r.Context(), salvage.StoreOf(r.store), r.bucket, h)
			}
			errs <- err
		}()
	}
	for range spools {
		r.ok(<-errs)
	}
	for _, h := range spools {
		searched, err := salvage.Searched(r.Context(), salvage.StoreOf(r.store), h.ID())
		r.ok(err)
		r.want("searched afterwards", searched, true)
	}
}

func TestSpoolsThatReturnLateAddWhatOnlyTheyHad(t *testing.T) {
	r := newRig(t)
	a, b := r.newHolder(), r.newHolder()
	r.openSegment(a, b).commit(r.chunk(r.sent(0, 0, "0"))).upload().append(r.chunk(r.sent(0, 1, "1"), r.plain("a")))
	r.openLost(a, b).append(r.chunk(r.plain("b"))).upload()
	r.openLost(a, b).append(r.chunk(r.plain("c")))
	r.put(r.chunk(r.sent(0, 2, "2")))
	r.run(salvage.Config{})
	r.wantLog("0 gap b 2")

	// The writer goes on: its floor passes the lost chunks, and it has a chunk in flight.
	r.store.Segments.DoneThrough(r.store.Segments.NextSegment())
	r.ok(r.store.ExpireRows(t.Context()))
	r.openSegment(a, b).append(r.chunk(r.plain("in flight")))
	r.searchLate(a, b)
	r.wantLog("0 gap b 2 1 a c")
	r.want("the producer's next batch", r.commit(r.chunk(r.sent(0, 3, "3"))).Outcome, ledger.Stored)
}

func TestSurvivorsChunkThatIsDamagedInOneSpoolComesFromAnotherThatReturnsLate(t *testing.T) {
	r := newRig(t)
	present, away := r.newHolder(), r.newHolder()
	s := r.openLost(present, away).append(r.chunk(r.plain("acknowledged")))
	r.put(r.chunk(r.plain("never committed")))
	r.damage(present, s.id, "acknowledged")
	cfg := given(present)
	cfg.Survivors = salvage.Survivors{
		Writers: []segment.WriterID{s.id.Writer}, Acknowledged: []segment.Range{{Segment: s.id, Length: int64(len(s.data))}},
	}
	r.run(cfg)
	r.wantLog("gap")
	r.searchLate(away)
	r.wantLog("gap acknowledged")
}

func TestSpoolThatReturnsLateStoresWhatItWasHandedInTheLostCommits(t *testing.T) {
	r := newRig(t)
	drained, successor := r.newHolder(), r.newHolder()
	handed := r.openSegment(drained, successor).commit(r.chunk(r.plain("a")))
	r.exec(`UPDATE spooled SET holders = ARRAY[$1::bigint]`, drained.ID())
	r.want("the lost segment", r.run(salvage.Config{}).Lost[0].Segment, handed.id)
	r.searchLate(successor)
	r.wantLog("a gap")
}

func TestOldCopiesOfDeletedSegmentsAreNotTakenForLost(t *testing.T) {
	r := newRig(t)
	away := r.newHolder()
	r.openSegment(away).commit(r.chunk(r.plain("a"))).merge()
	r.openLost(away).append(r.chunk(r.plain("b")))
	r.run(given(r.stopped(away)))
	r.wantLog("? gap b")
}

func TestOldCopiesOfAnExpiredWriterAreNotTakenForLost(t *testing.T) {
	r := newRig(t)
	away := r.newHolder()
	r.openSegment(away).commit(r.chunk(r.plain("a"))).merge()
	r.exec("DELETE FROM writers")
	r.run(salvage.Config{})
	r.searchLate(away)
	r.wantLog("? gap")
}

func TestLateSearchLeavesAloneWhatWasWrittenAfterTheJump(t *testing.T) {
	r := newRig(t)
	returned := r.newHolder()
	r.run(salvage.Config{})
	r.ok(r.store.Segments.ReplaceWriter(t.Context()))
	appendedTwice := r.chunk(r.plain("a"))
	r.openSegment(returned).append(appendedTwice).merge()
	r.openSegment(returned).commit(appendedTwice)
	r.searchLate(returned)
	r.wantLog("gap ?")
}

func TestRetryOfAProducerThatOnceResumedIsStoredOnce(t *testing.T) {
	r := newRig(t)
	resumed := r.chunk(r.sent(0, 10, "10"))
	resumed.batches[0].Resume = true
	r.commit(resumed)
	for sequence := int32(11); sequence < 18; sequence++ {
		r.put(r.chunk(r.sent(0, sequence, fmt.Sprint(sequence))))
	}
	r.put(r.chunk(r.sent(0, 11, "11")))
	r.run(salvage.Config{})
	r.wantLog("10 gap 11 12 13 14 15 16 17")
}

func TestSalvageAfterADamagedArchiveExpectsHolesAndLostJumps(t *testing.T) {
	r := newRig(t)
	r.newHolder()
	r.commit(r.chunk(r.sent(0, 0, "0")))
	r.put(r.chunk(r.sent(0, 2, "2"), r.plain("a").to(ledger.Partition{ID: 5 + ledger.Leap})))
	r.want("the new topics", r.run(salvage.Config{PassedOver: true}).NewTopics, []string{"recovered-partition-1000000000005"})
	r.wantLog("0 gap 2")
}
