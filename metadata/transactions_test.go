package metadata

import (
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// A producer is a transactional one under KIP-890.
type producer struct {
	id string
	ledger.Identity
	sequences map[ledger.PartitionID]int32
}

func (p *process) newProducer(id string) *producer {
	identity, err := p.InitTransactional(p.Context(), id, ledger.Nobody, 60_000)
	check(p, err)
	return &producer{id: id, Identity: identity, sequences: map[ledger.PartitionID]int32{}}
}

func (pr *producer) batch(partition ledger.Partition) ledger.Batch {
	b := sequenced(partition, pr.sequences[partition.ID])
	b.Producer, b.Epoch, b.Transaction = pr.Producer, pr.Epoch, &ledger.Membership{ID: pr.id, Implicit: true}
	pr.sequences[partition.ID]++
	return b
}

func (pr *producer) sender() ledger.Sender {
	return ledger.Sender{Identity: pr.Identity, Implicit: true}
}

func (p *process) end(pr *producer, commit bool) {
	p.Helper()
	var err error
	pr.Identity, err = p.EndTransaction(p.Context(), pr.id, pr.sender(), commit)
	check(p, err)
	clear(pr.sequences)
}

func (p *process) wantStable(partition ledger.Partition, want ledger.Offset) {
	p.Helper()
	wantEqual(p, "stable offset", p.confirmed(partition).Stable(), want)
}

const group = "billing"

var committedTo = TopicPartition{Topic: [16]byte{1}}

// newGroup stores a group at generation 1, as its coordinator would.
func (p *process) newGroup() GroupFence {
	claims, err := p.TakeOver(p.Context(), []ledger.Shard{SlotOf(group)})
	check(p, err)
	_, err = p.WriteGroups(p.Context(), claims, []GroupWrite{{ID: group, State: &StoredGroup{Generation: 1, Header: []byte{1}}}})
	check(p, err)
	return GroupFence{Group: group, Claim: claims[0], Generation: 1}
}

func (p *process) commitOffset(pr *producer, fence GroupFence, offset ledger.Offset) error {
	return p.CommitInTransaction(p.Context(), pr.id, pr.sender(), fence, map[TopicPartition]*CommittedOffset{committedTo: {Offset: offset}})
}

func (p *process) wantGroupOffset(committed ledger.Offset, pending bool) {
	p.Helper()
	offsets, err := p.Offsets(p.Context(), group, []TopicPartition{committedTo})
	check(p, err)
	wantEqual(p, "committed offset", offsets.Committed[committedTo].Offset, committed)
	wantEqual(p, "pending", offsets.Pending[committedTo], pending)
}

func TestTransactionSpansProcessesAndEndsThroughOneThatSawNoneOfIt(t *testing.T) {
	db := newDatabase(t)
	a, b := db.start(), db.start()
	partitions, pr := a.createTopic("orders", 2).Partitions, a.newProducer("t")
	a.want(pr.batch(partitions[0]), ledger.Stored, 0)
	b.want(pr.batch(partitions[1]), ledger.Stored, 0)
	check(t, b.commitOffset(pr, b.newGroup(), 5))
	a.foldShard(partitions[0])

	stranger := db.start()
	stranger.wantStable(partitions[0], 0)
	stranger.wantGroupOffset(0, true)
	stranger.end(pr, true)
	a.wantStable(partitions[0], 2)
	a.wantStable(partitions[1], 2)
	a.wantGroupOffset(5, false)
}

func TestEndThatFailsLeavesAllOfTheTransactionOpen(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders, pr := p.newPartition(), p.newProducer("t")
	p.want(pr.batch(orders), ledger.Stored, 0)
	check(t, p.commitOffset(pr, p.newGroup(), 5))
	db.exec(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''refused''; END';
		CREATE TRIGGER refuse AFTER INSERT ON journal EXECUTE FUNCTION refuse()`)
	if _, err := p.EndTransaction(t.Context(), pr.id, pr.sender(), true); !errors.Is(err, ErrUnknown) {
		t.Fatalf("got %v, want ErrUnknown", err)
	}
	p.wantStable(orders, 0)
	p.wantGroupOffset(0, true)
	db.exec(`DROP TRIGGER refuse ON journal`)
	p.end(pr, false)
	p.wantStable(orders, 2)
	p.wantGroupOffset(0, false)
}

func TestEndWaitsForABatchThatIsCommittingAndRefusesTheNext(t *testing.T) {
	db := newDatabase(t)
	writer, ender := db.start(), db.start()
	partitions, pr := writer.createTopic("orders", 2).Partitions, writer.newProducer("t")
	writer.want(pr.batch(partitions[0]), ledger.Stored, 0)
	racing, late := pr.batch(partitions[1]), pr.batch(partitions[1])

	var ending sync.WaitGroup
	_, err := writer.Commit(t.Context(), writer.chunk(racing), func() {
		ending.Go(func() { ender.end(pr, false) })
		db.awaitBackend(`wait_event_type = 'Lock'`)
	})
	ending.Wait()
	check(t, err)
	writer.want(late, ledger.StaleEpoch, 0)
	writer.wantStable(partitions[1], 2)
}

func TestOffsetsOfAGenerationThatHasEndedAreRefused(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	pr, fence := p.newProducer("t"), p.newGroup()
	for _, moveOn := range []string{`UPDATE groups SET generation = 2`, `UPDATE groups SET generation = 1; UPDATE coordinators SET epoch = 9`} {
		db.exec(moveOn)
		if err := p.commitOffset(pr, fence, 5); !errors.Is(err, ErrFenced) {
			t.Errorf("got %v, want ErrFenced", err)
		}
	}
	p.wantGroupOffset(0, false)
}

func TestAnyProcessAbortsAnOverdueTransaction(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders := p.newPartition()
	identity, err := p.InitTransactional(t.Context(), "t", ledger.Nobody, 1)
	check(t, err)
	pr := &producer{id: "t", Identity: identity, sequences: map[ledger.PartitionID]int32{}}
	p.want(pr.batch(orders), ledger.Stored, 0)
	eventually(t, "the transaction is aborted", func() bool {
		check(t, p.abortTimedOut(t.Context(), noShard))
		return p.confirmed(orders).Stable() == 2
	})
	p.want(pr.batch(orders), ledger.StaleEpoch, 0)
}

func TestNothingWithATransactionOpenExpires(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders, open := p.newPartition(), p.newProducer("open")
	p.newProducer("idle")
	p.want(open.batch(orders), ledger.Stored, 0)
	p.foldShard(orders)
	db.exec(`UPDATE transactions SET updated_at = now() - interval '8 days'`)
	check(t, errors.Join(p.expireTransactions(t.Context()), p.expireProducers(t.Context(), everyShard, -time.Second)))
	wantEqual(t, "transactional ids", db.number(`SELECT count(*) FROM transactions`), 1)
	p.wantStable(orders, 0)
	p.end(open, true)
	wantEqual(t, "the epoch of an id that expired", p.newProducer("idle").Epoch, 0)
}

func TestProducerGoesOnPastItsLastEpoch(t *testing.T) {
	p := newDatabase(t).start()
	orders, pr := p.newPartition(), p.newProducer("t")
	var err error
	pr.Identity, err = p.changeTransaction(t.Context(), pr.id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		c.Epoch = math.MaxInt16 - 1
		return nil, nil
	})
	check(t, err)
	p.want(pr.batch(orders), ledger.Stored, 0)
	retry := *pr
	p.end(pr, true)
	if pr.Producer == retry.Producer || pr.Epoch != 0 {
		t.Errorf("%+v is followed by %+v", retry.Identity, pr.Identity)
	}
	retry.sequences = nil
	p.end(&retry, true)
	wantEqual(t, "the retry's identity", retry.Identity, pr.Identity)
	p.want(pr.batch(orders), ledger.Stored, 2)
	p.wantStable(orders, 2)
}

func TestNewStartSurvivesAFoldAndNeverGoesBack(t *testing.T) {
	db := newDatabase(t)
	p := db.start()
	orders := p.newPartition()
	ten := plain(orders)
	ten.Count = 10
	p.want(ten, ledger.Stored, 0)
	verdicts, err := p.Trim(t.Context(), []Trim{{orders, 7}, {orders, 3}, {orders, 11}})
	check(t, err)
	wantEqual(t, "verdicts", verdicts, []ledger.Verdict{{Outcome: ledger.Stored, Start: 7}, {Outcome: ledger.Stored, Start: 7}, {Outcome: ledger.Early}})
	p.foldShard(orders)
	p.want(ten, ledger.Stored, 10)
	p.foldShard(orders)
	wantEqual(t, "start", db.start().confirmed(orders).Start, 7)
}

// Interleaved transactions, with folds between them, against a model of which offsets were aborted.
func TestEveryRangeGetsExactlyTheAbortedTransactionsThatOverlapIt(t *testing.T) {
	const seed, steps = 1, 150
	db := newDatabase(t)
	p, r := db.start(), rand.New(rand.NewPCG(seed, 0))
	orders := p.newPartition()
	producers := []*producer{p.newProducer("a"), p.newProducer("b"), p.newProducer("c")}
	first := map[*producer]ledger.Offset{}
	var aborted [][3]int64 // The producer, its first offset and its marker's.
	for head := range ledger.Offset(steps) {
		pr := producers[r.IntN(len(producers))]
		if _, open := first[pr]; !open || r.IntN(2) == 0 {
			if p.want(pr.batch(orders), ledger.Stored, head); !open {
				first[pr] = head
			}
		} else {
			commit := r.IntN(3) == 0
			if p.end(pr, commit); !commit {
				aborted = append(aborted, [3]int64{int64(pr.Producer), int64(first[pr]), int64(head)})
			}
			delete(first, pr)
		}
		if head < steps-20 && r.IntN(15) == 0 {
			p.foldShard(orders)
		}
	}

	stale, fresh := p.confirmed(orders).Decided(), db.start()
	p.foldShard(orders)
	for _, log := range []ledger.Log{stale, fresh.confirmed(orders).Decided()} {
		wantEqual(t, "stable offset", log.Head, stale.Head)
		for from := range log.Head {
			to := min(log.Head, from+1+ledger.Offset(r.IntN(30)))
			found, err := p.Aborted(t.Context(), []Range{{Partition: orders.ID, Log: log, From: from, To: to}})
			check(t, err)
			var got, want [][3]int64
			for _, a := range found[0] {
				got = append(got, [3]int64{int64(a.Producer), int64(a.First), int64(a.Marker)})
			}
			for _, a := range aborted {
				if a[1] < int64(to) && a[2] >= int64(from) {
					want = append(want, a)
				}
			}
			wantEqual(t, "aborted transactions", got, want)
		}
	}
}
