package ledger

import (
	"errors"
	"strconv"
	"testing"
)

const spareID = 99

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// begun returns a transaction of producer 7 that is open on orders, and has a timeout of 10 ms from time 0.
func begun(t *testing.T, epoch int16) *Transaction {
	txn := NewTransaction()
	must(txn.Init(Nobody, 10, 7))
	txn.Epoch = epoch
	wantError(t, "enrolling", txn.Enrol(txn.Identity, []Partition{orders}, []string{"billing"}, 0), nil)
	return txn
}

func older(txn *Transaction) Sender    { return Sender{Identity: txn.Identity, Serial: txn.Serial} }
func implicit(txn *Transaction) Sender { return Sender{Identity: txn.Identity, Implicit: true} }

func TestInitAbortsWhatIsOpenAndFencesItsProducer(t *testing.T) {
	txn := begun(t, 0)
	zombie := older(txn)
	wantEqual(t, "ending", must(txn.Init(Nobody, 10, spareID)),
		&Ending{Marker{Aborted, Identity{7, 1}}, []Partition{orders}, []string{"billing"}})
	wantError(t, "a write", txn.AdmitBatch(zombie, orders), ErrFenced)
	wantError(t, "offsets", txn.AdmitOffsets(zombie, "billing", 0), ErrFenced)
	wantError(t, "a commit", errorOf(txn.End(zombie, true, spareID)), ErrFenced)
	wantError(t, "recovering", errorOf(txn.Init(zombie.Identity, 10, spareID)), ErrFenced)
}

func TestRepeatedRecoveryGetsTheSameEpoch(t *testing.T) {
	txn := begun(t, 0)
	for range 2 {
		must(txn.Init(Identity{7, 0}, 10, spareID))
		wantEqual(t, "identity", txn.Identity, Identity{7, 1})
	}
}

func TestRepeatedEndSucceedsAndAContradictoryOneDoesNot(t *testing.T) {
	for _, as := range []func(*Transaction) Sender{older, implicit} {
		txn := begun(t, 0)
		sender := as(txn)
		wantEqual(t, "outcome", must(txn.End(sender, true, spareID)).Marker.Outcome, Committed)
		after := *txn
		wantEqual(t, "a second ending", must(txn.End(sender, true, spareID)), nil)
		wantError(t, "an abort", errorOf(txn.End(sender, false, spareID)), ErrWrongState)
		wantEqual(t, "state", *txn, after)
	}
}

func TestDelayedRequestCannotReachTheNextTransaction(t *testing.T) {
	for want, as := range map[error]func(*Transaction) Sender{ErrWrongState: older, ErrFenced: implicit} {
		txn := begun(t, 0)
		delayed := as(txn)
		must(txn.End(delayed, true, spareID))
		wantError(t, "enrolling", txn.Enrol(txn.Identity, []Partition{orders}, []string{"billing"}, 0), nil)
		wantError(t, "a write", txn.AdmitBatch(delayed, orders), want)
		wantError(t, "offsets", txn.AdmitOffsets(delayed, "billing", 0), want)
		wantError(t, "a commit", errorOf(txn.End(delayed, true, spareID)), want)
		wantEqual(t, "state", txn.State, Ongoing)
	}
}

func TestTimeoutFencesTheProducerButLetsItRecover(t *testing.T) {
	txn := begun(t, 0)
	late := older(txn)
	wantEqual(t, "an ending before the deadline", txn.TimeOut(9, spareID), nil)
	wantEqual(t, "marker", txn.TimeOut(10, spareID).Marker, Marker{Aborted, Identity{7, 1}})
	wantError(t, "a commit", errorOf(txn.End(late, true, spareID)), ErrFenced)
	late.Implicit = true
	wantError(t, "a commit under KIP-890", errorOf(txn.End(late, true, spareID)), ErrFenced)
	wantError(t, "an abort under KIP-890", errorOf(txn.End(late, false, spareID)), nil)
	wantError(t, "recovering", errorOf(txn.Init(late.Identity, 10, spareID)), nil)
}

func TestLastEpochIsFollowedByANewProducerID(t *testing.T) {
	for name, end := range map[string]func(*Transaction, Sender) *Ending{
		"end":     func(txn *Transaction, s Sender) *Ending { return must(txn.End(s, false, spareID)) },
		"init":    func(txn *Transaction, s Sender) *Ending { return must(txn.Init(s.Identity, 10, spareID)) },
		"timeout": func(txn *Transaction, _ Sender) *Ending { return txn.TimeOut(10, spareID) },
	} {
		txn := begun(t, lastEpoch)
		sender := implicit(txn)
		wantEqual(t, name+": marker", end(txn, sender).Marker.Identity, Identity{7, lastEpoch + 1})
		wantEqual(t, name+": an ending on retry", end(txn, sender), nil)
		wantEqual(t, name+": identity", txn.Identity, Identity{spareID, 0})
		wantError(t, name+": a late write", txn.AdmitBatch(sender, orders), ErrFenced)
	}
}

func TestGroupsOfATransactionAreBounded(t *testing.T) {
	txn := begun(t, 0)
	for i := 1; i < maxGroups; i++ {
		wantError(t, "a group", txn.AdmitOffsets(implicit(txn), strconv.Itoa(i), 0), nil)
	}
	wantError(t, "one that it has", txn.AdmitOffsets(implicit(txn), "billing", 0), nil)
	wantError(t, "one more", txn.AdmitOffsets(implicit(txn), "more", 0), ErrTooManyGroups)
}

func inTransaction(id string, producer ProducerID, sequence int32) Batch {
	b := sequenced(0, sequence, 1)
	b.Producer, b.Transaction = producer, &Membership{ID: id, Implicit: true}
	return b
}

func (s *shardTest) end(id string, commit bool) {
	txn := s.transactions[id]
	ending := must(txn.End(implicit(txn), commit, spareID))
	scratch := NewScratch()
	s.view.CopyTo(scratch, orders.Shard, Needs{[]PartitionID{orders.ID}, []ProducerKey{ending.Key(orders)}}, StoredProducers{})
	entries, _ := End(scratch, ending, 1000)
	s.apply(entries[orders.Shard])
}

func newTransactionsTest(t *testing.T) *shardTest {
	s := newShardTest(t)
	s.transactions = map[string]*Transaction{"a": NewTransaction(), "b": NewTransaction()}
	must(s.transactions["a"].Init(Nobody, 10, 1))
	must(s.transactions["b"].Init(Nobody, 10, 2))
	return s
}

func TestStableOffsetWaitsForTheOldestOpenTransaction(t *testing.T) {
	s := newTransactionsTest(t)
	s.commit(plain(1), inTransaction("a", 1, 0), inTransaction("b", 2, 0), inTransaction("a", 1, 1))
	held := s.log()
	s.end("b", false)
	wantEqual(t, "after the younger ends", s.log().Stable(), 1)
	s.end("a", false)
	wantEqual(t, "after both", s.log().Stable(), 6)
	wantEqual(t, "a log that was handed out", len(held.Open), 2)

	a, b := AbortedTransaction{OpenTransaction{1, 1}, 5, 6}, AbortedTransaction{OpenTransaction{2, 2}, 4, 1}
	wantEqual(t, "aborted in [0, 2)", s.log().AbortedIn(nil, 0, 2), []AbortedTransaction{a})
	wantEqual(t, "aborted in [0, 6)", s.log().AbortedIn(nil, 0, 6), []AbortedTransaction{b, a})
	wantEqual(t, "the same, in part from the index", s.log().AbortedIn([]AbortedTransaction{b}, 0, 6), []AbortedTransaction{b, a})
	wantEqual(t, "aborted in [5, 6)", s.log().AbortedIn(nil, 5, 6), []AbortedTransaction{a})
}

func TestBatchOutsideItsTransactionIsNotStored(t *testing.T) {
	s := newTransactionsTest(t)
	notEnrolled := inTransaction("a", 1, 0)
	notEnrolled.Transaction.Implicit = false
	s.want(notEnrolled, NoTransaction, 0)
	s.want(inTransaction("a", 2, 0), WrongProducer, 0)
	s.want(inTransaction("unknown", 1, 0), WrongProducer, 0)

	s.want(inTransaction("a", 1, 0), Stored, 0)
	bare := inTransaction("a", 1, 1)
	bare.Transaction = nil
	s.want(bare, NoTransaction, 0)
	s.end("a", true)
	s.want(inTransaction("a", 1, 1), StaleEpoch, 0)
	s.want(bare, StaleEpoch, 0)
}
