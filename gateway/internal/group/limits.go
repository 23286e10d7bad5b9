package group

import (
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/core"
)

const (
	minSessionTimeout = 6 * time.Second
	maxSessionTimeout = 30 * time.Minute

	maxMembers = 10_000 // Includes the ids that were handed out and not used yet.
)

// checkRoom returns an error if a member with the profile p would take the group over a limit. If old is not nil, p replaces that
// member's profile.
func (g *Group) checkRoom(old *member, instanceID *string, p profile) *kerr.Error {
	growth := p.size()
	if growth > core.MaxMemberBytes || p.hasLongString() || len(core.OrZero(instanceID)) > core.MaxStringBytes {
		return core.ErrTooLarge
	}
	if old != nil {
		growth -= old.size()
	} else if len(g.members) >= maxMembers {
		return kerr.GroupMaxSizeReached
	}
	if growth > 0 && g.census.profileBytes+g.census.assignmentBytes+growth > core.MaxGroupBytes {
		return kerr.GroupMaxSizeReached
	}
	return nil
}

// size is what a profile counts against the limits. A classic member's subscription is left out, since it only repeats its
// metadata.
func (p *profile) size() int {
	size := p.client.Size()
	if p.isClassic() {
		for _, offer := range p.protocols {
			size += core.ItemBytes + len(offer.name) + len(offer.metadata)
		}
		return size
	}
	for _, name := range p.topics {
		size += core.ItemBytes + len(name)
	}
	return size + len(p.regex) + len(p.rack)
}

func (p *profile) hasLongString() bool {
	for _, offer := range p.protocols {
		if len(offer.name) > core.MaxStringBytes {
			return true
		}
	}
	return max(len(p.client.ID), len(p.regex), len(p.rack)) > core.MaxStringBytes
}

// newMemberID returns a prefix and a UUID. The prefix is the instance id if there is one, because some clients recognise a static
// leader by it. Otherwise it is the client id.
func newMemberID(env Env, client Client, instanceID *string) string {
	prefix, suffix := client.ID, "-"+env.NewID()
	if instanceID != nil {
		prefix = *instanceID
	}
	if room := core.MaxMemberIDBytes - len(suffix); len(prefix) > room {
		prefix = strings.ToValidUTF8(prefix[:room], "")
	}
	return prefix + suffix
}
