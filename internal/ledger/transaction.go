package ledger

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// These errors say why a request about a transaction is refused. A refused request changes nothing.
var (
	ErrWrongProducer = errors.New("the producer id does not belong to the transactional id")
	ErrFenced        = errors.New("another producer has taken the transactional id, or the transaction timed out")
	ErrWrongState    = errors.New("the request does not fit the state of the transaction")
	ErrTooManyGroups = errors.New("the transaction has the offsets of too many groups")
)

// maxGroups keeps a transaction small enough to be ended in one round trip.
const maxGroups = 1000

// lastEpoch is the highest epoch that a producer is given. The one above it is kept for the markers that fence that producer.
const lastEpoch = math.MaxInt16 - 1

// An Identity is one incarnation of a producer.
type Identity struct {
	Producer ProducerID
	Epoch    int16
}

// Nobody is the identity of a producer that has none yet.
var Nobody = Identity{Producer: -1, Epoch: -1}

// A State is how far a transactional id's newest transaction has got. Unlike Kafka, Silt has no state for a transaction
// that is being ended, because ending one is a single Postgres transaction.
type State uint8

// The states.
const (
	Empty State = iota
	Ongoing
	Committed
	Aborted
)

// A Transaction is all that is known of one transactional id.
type Transaction struct {
	Identity
	// Last is the identity that asked for the current epoch. If the answer was lost, it may ask again and is not fenced.
	// After a jump it has a negative epoch, until a producer has claimed the current identity: see Jump.
	Last Identity
	// Retired is the previous producer id, which was replaced because its epochs ran out.
	Retired ProducerID

	State     State
	TimedOut  bool  // The transaction was aborted by its timeout, and not by its producer.
	Serial    int64 // Counts the transactions that have begun.
	TimeoutMs int32
	StartedAt int64 // Milliseconds, by Postgres's clock.

	Partitions []Partition // The enrolled partitions, sorted by id.
	Groups     []string
}

// NewTransaction returns the state of a transactional id that has never been used.
func NewTransaction() *Transaction {
	return &Transaction{Identity: Nobody, Last: Nobody, Retired: Nobody.Producer}
}

// A Sender is a producer as one of its requests presents it.
type Sender struct {
	Identity
	// Implicit is set under KIP-890's protocol, in which a write enrols its partition by itself, and each transaction has its own epoch.
	Implicit bool
	// Serial is the Transaction's Serial at the time when a request of the older protocol arrived. That protocol keeps
	// one epoch for many transactions, so without Serial a delayed request could be taken for part of the next transaction.
	Serial int64
}

// An Ending lists what must be written, together with the Transaction's row, to end a transaction:
// a marker in each partition, and the outcome of each group's pending offsets.
type Ending struct {
	Marker     Marker
	Partitions []Partition
	Groups     []string
}

// NeedsProducerID reports whether the next epoch needs a new producer id.
// If so, the caller must pass an unused id as the spare argument of Init, End or TimeOut.
func (t *Transaction) NeedsProducerID() bool { return t.Identity == Nobody || t.Epoch >= lastEpoch }

// Init gives the transactional id to a new incarnation of its producer, and aborts any transaction that is still open.
// A new producer passes Nobody as expected. One that is recovering from an error passes its own identity,
// and is refused if another producer has replaced it.
func (t *Transaction) Init(expected Identity, timeoutMs int32, spare ProducerID) (*Ending, error) {
	if t.mayClaim(expected) {
		t.claim(expected)
	}
	var ending *Ending
	switch {
	case t.Identity == Nobody, expected == Nobody, expected == t.Identity:
		ending = t.close(Aborted, true)
		t.bump(spare)
		t.Last = expected
	case expected != t.Last || t.State == Ongoing:
		return nil, ErrFenced
	}
	t.State, t.TimedOut, t.StartedAt, t.TimeoutMs = Empty, false, 0, timeoutMs
	return ending, nil
}

// AbortTag is a tagged field of InitProducerID with which silt transactions abort names the one transaction that it means. The
// value is that transaction's StartedAt, in decimal digits. Kafka ignores the field.
const AbortTag = 0x5117

// Abort is Init for an operator, who has seen the transaction that began at startedAt. It refuses if that one is no longer open.
func (t *Transaction) Abort(startedAt int64, spare ProducerID) (*Ending, error) {
	if t.State != Ongoing || t.StartedAt != startedAt {
		return nil, ErrWrongState
	}
	return t.Init(Nobody, t.TimeoutMs, spare)
}

// Enrol adds partitions and groups to the open transaction. It begins a transaction if none is open.
func (t *Transaction) Enrol(sender Identity, partitions []Partition, groups []string, now int64) error {
	if err := t.check(sender); err != nil {
		return err
	}
	groups = slices.DeleteFunc(groups, func(g string) bool { return slices.Contains(t.Groups, g) })
	if len(t.Groups)+len(groups) > maxGroups {
		return ErrTooManyGroups
	}
	t.begin(now)
	for _, p := range partitions {
		t.enrol(p, now)
	}
	t.Groups = append(t.Groups, groups...)
	return nil
}

// AdmitOffsets returns an error unless the sender may commit a group's offsets in the transaction.
// Under KIP-890's protocol it also enrols the group.
func (t *Transaction) AdmitOffsets(sender Sender, group string, now int64) error {
	if sender.Implicit {
		return t.Enrol(sender.Identity, nil, []string{group}, now)
	}
	return t.admit(sender, slices.Contains(t.Groups, group))
}

// AdmitBatch returns an error unless the sender may write to a partition in the transaction.
func (t *Transaction) AdmitBatch(sender Sender, p Partition) error {
	return t.admit(sender, t.Has(p))
}

// Has reports whether a partition is enrolled.
func (t *Transaction) Has(p Partition) bool {
	_, enrolled := t.find(p)
	return enrolled
}

func (t *Transaction) admit(sender Sender, enrolled bool) error {
	if err := t.check(sender.Identity); err != nil || sender.Implicit {
		return err
	}
	if !enrolled || sender.Serial != t.Serial {
		return ErrWrongState
	}
	return nil
}

// End commits or aborts. It returns no Ending if there is nothing to write, as when the request is a retry.
func (t *Transaction) End(sender Sender, commit bool, spare ProducerID) (*Ending, error) {
	if t.mayClaim(sender.Identity) {
		return nil, t.endLost(sender, commit)
	}
	outcome := Aborted
	if commit {
		outcome = Committed
	}
	if ended := t.State == Committed || t.State == Aborted; ended && sender.Implicit && sender.Identity == t.Last && t.Last != Nobody {
		if commit && t.TimedOut {
			return nil, ErrFenced // Clients recover from ErrFenced, but would treat ErrWrongState as a bug.
		}
		return nil, t.expect(outcome)
	}
	if err := t.check(sender.Identity); err != nil {
		return nil, err
	}
	switch {
	case !sender.Implicit && sender.Serial != t.Serial, sender.Implicit && commit && t.State != Ongoing:
		return nil, ErrWrongState
	case !sender.Implicit && t.State != Ongoing:
		return nil, t.expect(outcome)
	}
	ending := t.close(outcome, sender.Implicit)
	t.State, t.TimedOut = outcome, false
	if sender.Implicit {
		t.bump(spare)
	}
	return ending, nil
}

// Deadline is when an open transaction times out, in milliseconds.
func (t *Transaction) Deadline() int64 { return t.StartedAt + int64(t.TimeoutMs) }

// TimeOut aborts the transaction if it is open past its deadline. The new epoch fences whatever its producer still sends.
func (t *Transaction) TimeOut(now int64, spare ProducerID) *Ending {
	if t.State != Ongoing || now < t.Deadline() {
		return nil
	}
	ending := t.close(Aborted, true)
	t.bump(spare)
	t.TimedOut = true
	return ending
}

func (t *Transaction) check(sender Identity) error {
	switch {
	case t.mayClaim(sender):
		return ErrLost
	case sender.Producer < 0, sender.Producer != t.Producer && sender.Producer != t.Retired:
		return ErrWrongProducer
	case sender != t.Identity:
		return ErrFenced
	}
	return nil
}

func (t *Transaction) expect(state State) error {
	if t.State != state {
		return ErrWrongState
	}
	return nil
}

func (t *Transaction) begin(now int64) {
	if t.State != Ongoing {
		t.State, t.TimedOut, t.Serial, t.StartedAt = Ongoing, false, t.Serial+1, now
	}
}

func (t *Transaction) find(p Partition) (int, bool) {
	return slices.BinarySearchFunc(t.Partitions, p, func(a, b Partition) int { return cmp.Compare(a.ID, b.ID) })
}

// enrol adds a partition to the transaction, and reports whether it was not yet enrolled.
func (t *Transaction) enrol(p Partition, now int64) bool {
	t.begin(now)
	i, enrolled := t.find(p)
	if !enrolled {
		t.Partitions = slices.Insert(t.Partitions, i, p)
	}
	return !enrolled
}

// close ends the open transaction, if there is one. If fence is set, the markers carry the next epoch,
// so that each partition refuses later batches of the current epoch.
func (t *Transaction) close(outcome State, fence bool) *Ending {
	if t.State != Ongoing {
		return nil
	}
	e := &Ending{Marker: Marker{Outcome: outcome, Identity: t.Identity}, Partitions: t.Partitions, Groups: t.Groups}
	if fence {
		e.Marker.Epoch++
	}
	t.State, t.Partitions, t.Groups = outcome, nil, nil
	return e
}

// bump moves on to the next epoch, or to the spare producer id if a new one is needed.
func (t *Transaction) bump(spare ProducerID) {
	t.Last = t.Identity
	if t.NeedsProducerID() {
		t.Retired, t.Identity = t.Producer, Identity{Producer: spare}
	} else {
		t.Epoch++
	}
}
