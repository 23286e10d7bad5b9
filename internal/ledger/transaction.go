package ledger

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// Why a request about a transaction is refused. None of them changes anything.
var (
	ErrWrongProducer = errors.New("the producer id does not belong to the transactional id")
	ErrFenced        = errors.New("another producer has taken the transactional id, or the transaction timed out")
	ErrWrongState    = errors.New("the request does not fit the state of the transaction")
	ErrTooManyGroups = errors.New("the transaction has the offsets of too many groups")
)

// maxGroups keeps a transaction small enough to be ended in one round trip.
const maxGroups = 1000

// lastEpoch is the highest that a producer is given. The one above it is for the markers that fence it.
const lastEpoch = math.MaxInt16 - 1

// An Identity is one incarnation of a producer.
type Identity struct {
	Producer ProducerID
	Epoch    int16
}

// Nobody is the identity of a producer that has none yet.
var Nobody = Identity{Producer: -1, Epoch: -1}

// A State is how far a transactional id's newest transaction has got. There is none for "ending", which takes no time.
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
	// Last is who asked for the newest epoch, and may ask again because the answer was lost.
	Last Identity
	// Retired is the producer id whose epochs ran out.
	Retired ProducerID

	State     State
	TimedOut  bool  // It was aborted for that, and not by its producer.
	Serial    int64 // Counts the transactions that have begun.
	TimeoutMs int32
	StartedAt int64 // Milliseconds, by Postgres's clock.

	Partitions []Partition // Those enrolled, by id.
	Groups     []string
}

// NewTransaction returns the state of a transactional id that has never been used.
func NewTransaction() *Transaction {
	return &Transaction{Identity: Nobody, Last: Nobody, Retired: Nobody.Producer}
}

// A Sender is a producer as one of its requests presents it.
type Sender struct {
	Identity
	// Implicit is set under KIP-890's protocol: a write joins the transaction by itself, and each one has its own epoch.
	Implicit bool
	// Serial binds a request of the older protocol to the transaction that was newest when it arrived.
	// Without it, a delayed request could not be told from one that is meant for the next.
	Serial int64
}

// An Ending is what must be written, together with the Transaction, to end one.
type Ending struct {
	Marker     Marker
	Partitions []Partition
	Groups     []string
}

// NeedsProducerID reports whether the next epoch needs a new producer id. Init, End and TimeOut then use their spare.
func (t *Transaction) NeedsProducerID() bool { return t.Identity == Nobody || t.Epoch >= lastEpoch }

// Init gives the transactional id to a new incarnation of its producer, and aborts what the last one left open.
// A producer that is only recovering names itself as expected, and is refused if it has been replaced.
func (t *Transaction) Init(expected Identity, timeoutMs int32, spare ProducerID) (*Ending, error) {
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

// Enrol adds partitions and groups to the transaction, which it begins if none is open.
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

// AdmitOffsets says whether the sender may commit a group's offsets in the transaction.
func (t *Transaction) AdmitOffsets(sender Sender, group string, now int64) error {
	if sender.Implicit {
		return t.Enrol(sender.Identity, nil, []string{group}, now)
	}
	return t.admit(sender, slices.Contains(t.Groups, group))
}

// AdmitBatch says whether the sender may write to a partition in the transaction.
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
	outcome := Aborted
	if commit {
		outcome = Committed
	}
	if ended := t.State == Committed || t.State == Aborted; ended && sender.Implicit && sender.Identity == t.Last && t.Last != Nobody {
		if commit && t.TimedOut {
			return nil, ErrFenced // Clients recover from this, and take ErrWrongState for a bug.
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
	if t.State, t.TimedOut = outcome, false; sender.Implicit {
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

// enrol reports whether the partition is new to the transaction.
func (t *Transaction) enrol(p Partition, now int64) bool {
	t.begin(now)
	i, enrolled := t.find(p)
	if !enrolled {
		t.Partitions = slices.Insert(t.Partitions, i, p)
	}
	return !enrolled
}

// close ends the open transaction, if there is one. Markers that fence carry the next epoch.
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

func (t *Transaction) bump(spare ProducerID) {
	if t.Last = t.Identity; t.NeedsProducerID() {
		t.Retired, t.Identity = t.Producer, Identity{Producer: spare}
	} else {
		t.Epoch++
	}
}
