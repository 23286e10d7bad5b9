package group

import (
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	minSessionTimeout = 6 * time.Second
	maxSessionTimeout = 30 * time.Minute

	maxMembers     = 10_000   // Includes the ids that were handed out and not used yet.
	maxMemberBytes = 1 << 20  // Bounds one member's metadata, and separately its assignment.
	maxGroupBytes  = 64 << 20 // Bounds all members' metadata and assignments together.

	maxMemberIDBytes = 1024          // A member id is part of a key in Postgres.
	maxStringBytes   = math.MaxInt16 // Old versions of the protocol could not pass a longer string on to other members.
	itemBytes        = 16            // What an item of a list counts besides its content, so that empty ones are not free.
)

// errTooLarge is what Kafka answers when a group's record does not fit its log.
var errTooLarge = kerr.UnknownServerError

// checkRoom returns an error if a member with the profile p would take the group over a limit. If old is not nil, p replaces that
// member's profile.
func (g *Group) checkRoom(old *member, instanceID *string, p profile) *kerr.Error {
	growth := p.size()
	if growth > maxMemberBytes || p.hasLongString() || len(orZero(instanceID)) > maxStringBytes {
		return errTooLarge
	}
	if old != nil {
		growth -= old.size()
	} else if len(g.members) >= maxMembers {
		return kerr.GroupMaxSizeReached
	}
	if growth > 0 && g.census.profileBytes+g.census.assignmentBytes+growth > maxGroupBytes {
		return kerr.GroupMaxSizeReached
	}
	return nil
}

// size is what a profile counts against the limits. A classic member's subscription is left out, since it only repeats its
// metadata.
func (p *profile) size() int {
	size := len(p.client.ID) + len(p.client.Host) + len(p.client.Principal)
	if p.isClassic() {
		for _, offer := range p.protocols {
			size += itemBytes + len(offer.name) + len(offer.metadata)
		}
		return size
	}
	for _, name := range p.topics {
		size += itemBytes + len(name)
	}
	return size + len(p.regex) + len(p.rack)
}

func (p *profile) hasLongString() bool {
	for _, offer := range p.protocols {
		if len(offer.name) > maxStringBytes {
			return true
		}
	}
	return max(len(p.client.ID), len(p.regex), len(p.rack)) > maxStringBytes
}

// newMemberID returns a prefix and a UUID. The prefix is the instance id if there is one, because some clients recognise a static
// leader by it. Otherwise it is the client id.
func newMemberID(env Env, client Client, instanceID *string) string {
	prefix, suffix := client.ID, "-"+env.NewID()
	if instanceID != nil {
		prefix = *instanceID
	}
	if room := maxMemberIDBytes - len(suffix); len(prefix) > room {
		prefix = strings.ToValidUTF8(prefix[:room], "")
	}
	return prefix + suffix
}
