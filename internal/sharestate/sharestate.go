// Package sharestate is the stored form of a share group's progress in one partition.
package sharestate

import (
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/silt/silt/internal/ledger"
)

// formatVersion is the first byte of a packed state. Zigzag varints follow, in the order in which Pack writes them.
const formatVersion = 1

// ErrUnreadable means that a stored state is damaged, or was written by a newer release.
var ErrUnreadable = errors.New("the state is damaged, or is from a newer release")

// A Status says how far a record has got. It is stored, so its values must not change.
type Status int8

// The statuses of a record. A Rejected or Exhausted record becomes Done once its dead letter is written.
const (
	Available Status = iota
	Acquired
	Done
	Rejected  // A member has rejected it.
	Exhausted // It has had all of its deliveries.
)

// AwaitsLetter reports whether the record's dead letter is yet to be written.
func (s Status) AwaitsLetter() bool { return s == Rejected || s == Exhausted }

// A Range is the offsets [From, To).
type Range struct{ From, To ledger.Offset }

// Len returns the number of offsets in the range.
func (r Range) Len() int64 { return int64(r.To - r.From) }

// A Holder is a member, and the session through which it has acquired a record.
type Holder struct {
	Member  string
	Gateway int64 // The process that has the session.
	Session int64 // The session's number in that process.
}

// A Run is consecutive records that have everything in common.
type Run struct {
	Range
	Status     Status
	Deliveries int16
	Holder     Holder // Zero unless the records are Acquired.
}

// A State is a share group's progress in one partition. The records before Start are done, and those after the last run have not
// been delivered.
type State struct {
	Start ledger.Offset // ledger.NoOffset until the group first fetches from the partition.
	Runs  []Run         // They follow each other without a gap, from Start on.
}

// Started reports whether the group has a start offset in the partition.
func (s State) Started() bool { return s.Start != ledger.NoOffset }

// Lag returns how many of a log's records the group is not done with. It is 0 for a state that has not started.
func (s State) Lag(log ledger.Log) (lag ledger.Offset) {
	if !s.Started() {
		return 0
	}
	end := s.Start
	for _, r := range s.Runs {
		if end = r.To; r.Status != Done {
			lag += ledger.Distance(max(r.From, log.Start), min(r.To, log.Head))
		}
	}
	return lag + ledger.Distance(max(end, log.Start), log.Head)
}

// Letters returns how many records wait for their dead letters.
func (s State) Letters() (n int64) {
	for _, r := range s.Runs {
		if r.Status.AwaitsLetter() {
			n += r.Len()
		}
	}
	return n
}

// Pack returns the state as it is stored.
func (s State) Pack() []byte {
	packed := kbin.AppendVarlong([]byte{formatVersion}, int64(s.Start))
	packed = kbin.AppendVarint(packed, int32(len(s.Runs)))
	for _, r := range s.Runs {
		packed = kbin.AppendVarlong(packed, r.Len())
		packed = kbin.AppendVarint(packed, int32(r.Status))
		packed = kbin.AppendVarint(packed, int32(r.Deliveries))
		if r.Status == Acquired {
			packed = kbin.AppendVarintString(packed, r.Holder.Member)
			packed = kbin.AppendVarlong(kbin.AppendVarlong(packed, r.Holder.Gateway), r.Holder.Session)
		}
	}
	return packed
}

// Unpack reads what Pack wrote, or fails with ErrUnreadable.
func Unpack(packed []byte) (State, error) {
	if len(packed) == 0 || packed[0] != formatVersion {
		return State{}, fmt.Errorf("%w: unknown version %v", ErrUnreadable, packed[:min(len(packed), 1)])
	}
	in := kbin.Reader{Src: packed[1:]}
	s := State{Start: ledger.Offset(in.Varlong())}
	next := s.Start
	runs := in.VarintArrayLen()
	for range runs {
		length, status, deliveries := ledger.Offset(in.Varlong()), in.Varint(), in.Varint()
		if next < 0 || next+length <= next || status < 0 || status > int32(Exhausted) || deliveries < 0 || deliveries > math.MaxInt16 {
			return State{}, fmt.Errorf("%w: the run at offset %d is impossible", ErrUnreadable, next)
		}
		r := Run{Range: Range{next, next + length}, Status: Status(status), Deliveries: int16(deliveries)}
		if r.Status == Acquired {
			r.Holder = Holder{Member: in.VarintString(), Gateway: in.Varlong(), Session: in.Varlong()}
		}
		s.Runs, next = append(s.Runs, r), r.To
	}
	if !in.Ok() || len(in.Src) > 0 || runs < 0 || s.Start < ledger.NoOffset {
		return State{}, fmt.Errorf("%w: wrong length or start", ErrUnreadable)
	}
	return s, nil
}
