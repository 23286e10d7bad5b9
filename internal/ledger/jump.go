package ledger

import (
	"fmt"

	"github.com/silt/silt/internal/batch"
)

// When Postgres has lost commits that nobody remembers, clients may have been told offsets and ids of which it knows nothing.
// A jump moves every such counter past anything that it can have reached.

// Leap is how far a jump moves a head, the producer ids and the partition ids.
// At a million records a second, one partition would take eleven days to get that far.
const Leap = 1_000_000_000_000

// LongLeap takes the place of Leap when the lost commits may themselves have held jumps.
const LongLeap = 100 * Leap

// ErrLost is a kind of ErrFenced. No other producer has taken the transactional id, so this one may abort and go on.
var ErrLost = fmt.Errorf("%w, or was aborted by a recovery", ErrFenced)

// Distance returns how many offsets lie in [from, to), without counting the gaps that jumps have left there.
// If from is itself inside a gap, the result is too small by as much as from is past the start of that gap.
func Distance(from, to Offset) Offset {
	if d := max(to-from, 0) % Leap; d < Leap-Leap/10 {
		return d
	}
	return 0
}

// A gap is served as an empty batch at its last offset. That takes a reader to the gap's end even if no record follows.
func gapSlice(start, end Offset, now int64) Slice {
	return Slice{Start: start, End: end, Length: batch.HeaderSize, MaxTimestamp: now, CommittedAt: now, Gap: true}
}

// Jump returns the entry that appends a gap to each of the partitions that exists, hidden or not. width is a multiple of Leap.
func Jump(s *Scratch, partitions []PartitionID, width Offset, now int64) *Entry {
	e := &Entry{}
	for _, id := range partitions {
		if log, exists := s.logs[id]; exists {
			e.Appends = append(e.Appends, Append{Partition: id, Slice: gapSlice(log.Head, log.Head+width, now)})
		}
	}
	return e
}

// Jump gives a transactional id the spare producer id, which fences whatever identity its producer has reached in the lost commits.
// Otherwise that producer could commit a transaction of which a part is lost. No transaction may be open.
//
// Nobody knows that identity, so Last is set to stand for all that it can be: see mayClaim.
func (t *Transaction) Jump(spare ProducerID) {
	if !t.unclaimed() {
		oldest := t.Identity
		if t.TimedOut && t.Last != Nobody {
			oldest = t.Last // Its producer may not have heard of the timeout.
		}
		t.Last = Identity{Producer: oldest.Producer, Epoch: ^oldest.Epoch}
	}
	t.Retired, t.Identity = t.Producer, Identity{Producer: spare}
	t.State, t.TimedOut = Aborted, true
}

// unclaimed reports whether no producer has been told the identity that a jump gave to the transactional id.
func (t *Transaction) unclaimed() bool { return t.Last.Producer >= 0 && t.Last.Epoch < 0 }

// mayClaim reports whether a sender can be the producer that had the transactional id when commits were lost. It can if its identity
// is the last one that is known, or a later one. Producer ids are issued in rising order.
func (t *Transaction) mayClaim(sender Identity) bool {
	if !t.unclaimed() || sender.Epoch < 0 {
		return false
	}
	return sender.Producer == t.Last.Producer && sender.Epoch >= ^t.Last.Epoch ||
		sender.Producer > t.Last.Producer && sender.Producer < t.Producer
}

// claim makes the sender the only producer that may ask for the current identity.
func (t *Transaction) claim(sender Identity) { t.Last, t.Retired = sender, sender.Producer }

// endLost answers a request to end a transaction that a jump has aborted. Under the older protocol the answer carries no identity,
// so there the producer claims it with the InitProducerId that follows.
func (t *Transaction) endLost(sender Sender, commit bool) error {
	if commit {
		return ErrLost
	}
	if sender.Implicit {
		t.claim(sender.Identity)
	}
	return nil
}
