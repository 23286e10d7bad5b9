package journal_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/journal"
)

// A producer is a transactional producer that follows KIP-890.
type producer struct {
	id string
	ledger.Identity
	sequences map[ledger.PartitionID]int32
}

func newProducer(p *storetest.Process, id string) *producer {
	identity, err := p.Transactions.Init(p.Context(), id, ledger.Nobody, 60_000)
	dbtest.Check(p, err)
	return &producer{id: id, Identity: identity, sequences: map[ledger.PartitionID]int32{}}
}

func (pr *producer) batch(partition ledger.Partition) ledger.Batch {
	b := storetest.Sequenced(partition, pr.sequences[partition.ID])
	b.Producer, b.Epoch, b.Transaction = pr.Producer, pr.Epoch, &ledger.Membership{ID: pr.id, Implicit: true}
	pr.sequences[partition.ID]++
	return b
}

func (pr *producer) sender() ledger.Sender {
	return ledger.Sender{Identity: pr.Identity, Implicit: true}
}

func end(p *storetest.Process, pr *producer, commit bool) {
	p.Helper()
	var err error
	pr.Identity, err = p.Transactions.End(p.Context(), pr.id, pr.sender(), commit)
	dbtest.Check(p, err)
	clear(pr.sequences)
}

func wantStable(p *storetest.Process, partition ledger.Partition, want ledger.Offset) {
	p.Helper()
	dbtest.WantEqual(p, "stable offset", p.Confirmed(partition).Stable(), want)
}

const group = "billing"

var committedTo = groups.TopicPartition{Topic: [16]byte{1}}

// newGroup stores a group at generation 1, as its coordinator would.
func newGroup(p *storetest.Process) groups.Fence {
	claims, err := p.Groups.TakeOver(p.Context(), []ledger.Shard{groups.SlotOf(group)})
	dbtest.Check(p, err)
	_, err = p.Groups.Write(p.Context(), claims, []groups.Write{{ID: group, State: &groups.StoredGroup{Generation: 1, Header: []byte{1}}}})
	dbtest.Check(p, err)
	return groups.Fence{Group: group, Claim: claims[0], Generation: 1}
}

func commitOffset(p *storetest.Process, pr *producer, fence groups.Fence, offset ledger.Offset) error {
	return p.Transactions.CommitOffsets(p.Context(), pr.id, pr.sender(), fence, map[groups.TopicPartition]*groups.CommittedOffset{committedTo: {Offset: offset}})
}

func wantGroupOffset(p *storetest.Process, committed ledger.Offset, pending bool) {
	p.Helper()
	offsets, err := p.Groups.Offsets(p.Context(), group, []groups.TopicPartition{committedTo})
	dbtest.Check(p, err)
	dbtest.WantEqual(p, "committed offset", offsets.Committed[committedTo].Offset, committed)
	dbtest.WantEqual(p, "pending", offsets.Pending[committedTo], pending)
}

func TestTransactionSpansProcessesAndEndsThroughOneThatSawNoneOfIt(t *testing.T) {
	db := dbtest.New(t)
	a, b := storetest.Start(db), storetest.Start(db)
	partitions, pr := a.CreateTopic("orders", 2).Partitions, newProducer(a, "t")
	a.Want(pr.batch(partitions[0]), ledger.Stored, 0)
	b.Want(pr.batch(partitions[1]), ledger.Stored, 0)
	dbtest.Check(t, commitOffset(b, pr, newGroup(b), 5))
	foldShard(a, partitions[0])

	stranger := storetest.Start(db)
	wantStable(stranger, partitions[0], 0)
	wantGroupOffset(stranger, 0, true)
	end(stranger, pr, true)
	wantStable(a, partitions[0], 2)
	wantStable(a, partitions[1], 2)
	wantGroupOffset(a, 5, false)
}

func TestEndThatFailsLeavesAllOfTheTransactionOpen(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders, pr := p.NewPartition(), newProducer(p, "t")
	p.Want(pr.batch(orders), ledger.Stored, 0)
	dbtest.Check(t, commitOffset(p, pr, newGroup(p), 5))
	db.Exec(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''refused''; END';
		CREATE TRIGGER refuse AFTER INSERT ON journal EXECUTE FUNCTION refuse()`)
	if _, err := p.Transactions.End(t.Context(), pr.id, pr.sender(), true); !errors.Is(err, metadata.ErrUnknown) {
		t.Fatalf("got %v, want ErrUnknown", err)
	}
	wantStable(p, orders, 0)
	wantGroupOffset(p, 0, true)
	db.Exec(`DROP TRIGGER refuse ON journal`)
	end(p, pr, false)
	wantStable(p, orders, 2)
	wantGroupOffset(p, 0, false)
}

func TestEndWaitsForABatchThatIsCommittingAndRefusesTheNext(t *testing.T) {
	db := dbtest.New(t)
	writer, ender := storetest.Start(db), storetest.Start(db)
	partitions, pr := writer.CreateTopic("orders", 2).Partitions, newProducer(writer, "t")
	writer.Want(pr.batch(partitions[0]), ledger.Stored, 0)
	racing, late := pr.batch(partitions[1]), pr.batch(partitions[1])

	var ending sync.WaitGroup
	_, err := writer.Commits.Commit(t.Context(), writer.Chunk(racing), func() {
		ending.Go(func() { end(ender, pr, false) })
		db.AwaitBackend(`wait_event_type = 'Lock'`)
	})
	ending.Wait()
	dbtest.Check(t, err)
	writer.Want(late, ledger.StaleEpoch, 0)
	wantStable(writer, partitions[1], 2)
}

func TestOffsetsOfAGenerationThatHasEndedAreRefused(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	pr, fence := newProducer(p, "t"), newGroup(p)
	for _, moveOn := range []string{`UPDATE groups SET generation = 2`, `UPDATE groups SET generation = 1; UPDATE coordinators SET epoch = 9`} {
		db.Exec(moveOn)
		if err := commitOffset(p, pr, fence, 5); !errors.Is(err, metadata.ErrConflict) {
			t.Errorf("got %v, want ErrConflict", err)
		}
	}
	wantGroupOffset(p, 0, false)
}

func TestAnyProcessAbortsAnOverdueTransaction(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders := p.NewPartition()
	identity, err := p.Transactions.Init(t.Context(), "t", ledger.Nobody, 1)
	dbtest.Check(t, err)
	pr := &producer{id: "t", Identity: identity, sequences: map[ledger.PartitionID]int32{}}
	p.Want(pr.batch(orders), ledger.Stored, 0)
	dbtest.Eventually(t, "the transaction is aborted", func() bool {
		dbtest.Check(t, p.Transactions.AbortTimedOut(t.Context(), noShard))
		return p.Confirmed(orders).Stable() == 2
	})
	p.Want(pr.batch(orders), ledger.StaleEpoch, 0)
}

func TestNothingWithATransactionOpenExpires(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders, open := p.NewPartition(), newProducer(p, "open")
	newProducer(p, "idle")
	p.Want(open.batch(orders), ledger.Stored, 0)
	foldShard(p, orders)
	db.Exec(`UPDATE transactions SET updated_at = now() - interval '8 days'`)
	dbtest.Check(t, errors.Join(p.Transactions.ExpireIdle(t.Context()), p.Producers.ExpireIdle(t.Context(), everyShard, -time.Second)))
	dbtest.WantEqual(t, "transactional ids", db.Number(`SELECT count(*) FROM transactions`), 1)
	wantStable(p, orders, 0)
	end(p, open, true)
	dbtest.WantEqual(t, "the epoch of an id that expired", newProducer(p, "idle").Epoch, 0)
}

func TestProducerGoesOnPastItsLastEpoch(t *testing.T) {
	p := storetest.Start(dbtest.New(t))
	orders, pr := p.NewPartition(), newProducer(p, "t")
	var err error
	pr.Identity, err = p.Transactions.SetEpoch(t.Context(), pr.id, math.MaxInt16-1)
	dbtest.Check(t, err)
	p.Want(pr.batch(orders), ledger.Stored, 0)
	retry := *pr
	end(p, pr, true)
	if pr.Producer == retry.Producer || pr.Epoch != 0 {
		t.Errorf("%+v is followed by %+v", retry.Identity, pr.Identity)
	}
	retry.sequences = nil
	end(p, &retry, true)
	dbtest.WantEqual(t, "the retry's identity", retry.Identity, pr.Identity)
	p.Want(pr.batch(orders), ledger.Stored, 2)
	wantStable(p, orders, 2)
}

func TestNewStartSurvivesAFoldAndNeverGoesBack(t *testing.T) {
	db := dbtest.New(t)
	p := storetest.Start(db)
	orders := p.NewPartition()
	ten := storetest.Plain(orders)
	ten.Count = 10
	p.Want(ten, ledger.Stored, 0)
	verdicts, err := p.Topics.Trim(t.Context(), []journal.Trim{{Partition: orders, Before: 7}, {Partition: orders, Before: 3}, {Partition: orders, Before: 11}})
	dbtest.Check(t, err)
	dbtest.WantEqual(t, "verdicts", verdicts, []ledger.Verdict{{Outcome: ledger.Stored, Start: 7}, {Outcome: ledger.Stored, Start: 7}, {Outcome: ledger.Early}})
	foldShard(p, orders)
	p.Want(ten, ledger.Stored, 10)
	foldShard(p, orders)
	dbtest.WantEqual(t, "start", storetest.Start(db).Confirmed(orders).Start, 7)
}

// This runs interleaved transactions with folds between them, and compares the answers with a model of which offsets were aborted.
func TestEveryRangeGetsExactlyTheAbortedTransactionsThatOverlapIt(t *testing.T) {
	const seed, steps = 1, 150
	db := dbtest.New(t)
	p, r := storetest.Start(db), rand.New(rand.NewPCG(seed, 0))
	orders := p.NewPartition()
	producers := []*producer{newProducer(p, "a"), newProducer(p, "b"), newProducer(p, "c")}
	first := map[*producer]ledger.Offset{}
	var aborted [][3]int64 // The producer, its first offset and its marker's.
	for head := range ledger.Offset(steps) {
		pr := producers[r.IntN(len(producers))]
		if _, open := first[pr]; !open || r.IntN(2) == 0 {
			p.Want(pr.batch(orders), ledger.Stored, head)
			if !open {
				first[pr] = head
			}
		} else {
			commit := r.IntN(3) == 0
			end(p, pr, commit)
			if !commit {
				aborted = append(aborted, [3]int64{int64(pr.Producer), int64(first[pr]), int64(head)})
			}
			delete(first, pr)
		}
		if head < steps-20 && r.IntN(15) == 0 {
			foldShard(p, orders)
		}
	}

	stale, fresh := p.Confirmed(orders).Decided(), storetest.Start(db)
	foldShard(p, orders)
	for _, log := range []ledger.Log{stale, fresh.Confirmed(orders).Decided()} {
		dbtest.WantEqual(t, "stable offset", log.Head, stale.Head)
		for from := range log.Head {
			to := min(log.Head, from+1+ledger.Offset(r.IntN(30)))
			found, err := p.Index.Aborted(t.Context(), []journal.Range{{Partition: orders.ID, Log: log, From: from, To: to}})
			dbtest.Check(t, err)
			var got, want [][3]int64
			for _, a := range found[0] {
				got = append(got, [3]int64{int64(a.Producer), int64(a.First), int64(a.Marker)})
			}
			for _, a := range aborted {
				if a[1] < int64(to) && a[2] >= int64(from) {
					want = append(want, a)
				}
			}
			dbtest.WantEqual(t, "aborted transactions", got, want)
		}
	}
}
