package core

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// These member epochs have a special meaning in a heartbeat.
const (
	JoinEpoch        = 0
	LeaveEpoch       = -1
	StaticLeaveEpoch = -2 // The member will be back, so what it was assigned waits for it until its session ends.
)

// UnchangedTimeout is the rebalance timeout of a heartbeat that leaves it as it was.
const UnchangedTimeout = -1

// The limits of every kind of group.
const (
	MaxMemberBytes = 1 << 20  // Bounds one member's metadata, and separately its assignment.
	MaxGroupBytes  = 64 << 20 // Bounds all members' metadata and assignments together.

	MaxMemberIDBytes = 1024          // A member id is part of a key in Postgres.
	MaxStringBytes   = math.MaxInt16 // Old versions of the protocol could not pass a longer string on to other members.
	ItemBytes        = 16            // What an item of a list counts besides its content, so that empty ones are not free.
)

// ErrTooLarge is what Kafka answers when a group's record does not fit its log.
var ErrTooLarge = kerr.UnknownServerError

// A Refusal is an error code with the message that the newer APIs carry beside it.
type Refusal struct {
	err     *kerr.Error
	message string
}

// Refuse formats a refusal. It cuts a long message short, because the message may quote a client's string of any length.
func Refuse(err *kerr.Error, format string, args ...any) *Refusal {
	return &Refusal{err, fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))}
}

// PlainRefusal returns a refusal with Kafka's standard message for the code.
func PlainRefusal(err *kerr.Error) *Refusal { return &Refusal{err, err.Description} }

// Explain returns the code and the message for a response. For nil they are 0 and nil.
func (r *Refusal) Explain() (int16, *string) {
	if r == nil {
		return 0, nil
	}
	return r.err.Code, &r.message
}

// WrongEpoch refuses a heartbeat whose epoch is not its member's.
func WrongEpoch(sent, has int32) *Refusal {
	return Refuse(kerr.FencedMemberEpoch, "The member sent epoch %d but has epoch %d. It must give up what it was assigned and rejoin.", sent, has)
}

// FlawInIDs says what is wrong with the ids in a share or streams group's heartbeat, if anything is.
func FlawInIDs(group, member string, instance, rack *string) string {
	switch {
	case IsBlank(&member):
		return "MemberId can't be empty."
	case len(member) > MaxMemberIDBytes:
		return "MemberId is too long."
	case IsBlank(&group):
		return "GroupId can't be empty."
	case IsBlank(instance):
		return "InstanceId can't be empty."
	case IsBlank(rack):
		return "RackId can't be empty."
	}
	return ""
}

// A Room says how full a share or streams group is.
type Room struct{ Members, MaxMembers, Bytes int }

// Admit refuses a member that would take the group over a limit. The member's metadata goes from one size to another, and a new
// member's goes from 0.
func (r Room) Admit(isNew bool, from, to int) *Refusal {
	switch {
	case to > MaxMemberBytes:
		return Refuse(ErrTooLarge, "A member can have %d bytes of metadata.", MaxMemberBytes)
	case isNew && r.Members >= r.MaxMembers:
		return Refuse(kerr.GroupMaxSizeReached, "The group has reached its limit of %d members.", r.MaxMembers)
	case to > from && r.Bytes+to-from > MaxGroupBytes:
		return Refuse(kerr.GroupMaxSizeReached, "A group's members can have %d bytes of metadata together.", MaxGroupBytes)
	}
	return nil
}

// IsBlank reports whether a string is given, and has nothing but spaces.
func IsBlank(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }

// OrZero returns what p points to, or the zero value for nil.
func OrZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// SortedSet returns a sorted copy of the names, without repeats.
func SortedSet(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
