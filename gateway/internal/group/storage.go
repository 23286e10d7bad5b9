package group

import (
	"errors"
	"fmt"
)

// ErrUnreadable means that a stored group is damaged, or was written by a newer version.
var ErrUnreadable = errors.New("unreadable")

// Changes is what must be stored, in one transaction, before the answers given so far are passed on.
type Changes struct {
	Generation int32 // In a consumer group, the group epoch. It starts again when an empty group changes protocol.
	Header     []byte
	Members    map[string][]byte // The members that changed, by id. A nil value means that the member was removed.
}

// Dirty reports whether there are changes to store.
func (g *Group) Dirty() bool { return g.dirty }

// Changes returns what has changed since the last call.
func (g *Group) Changes() Changes {
	changes := Changes{Generation: g.epoch, Header: g.packHeader(), Members: make(map[string][]byte, len(g.unsaved))}
	for id := range g.unsaved {
		changes.Members[id] = nil
		if m := g.members[id]; m != nil {
			changes.Members[id] = m.pack()
		}
	}
	g.dirty, g.unsaved = false, map[string]struct{}{}
	return changes
}

func (g *Group) save(m *member) {
	g.dirty, g.unsaved[m.id] = true, struct{}{}
}

// Restore rebuilds a group from its newest stored header and members. No timer runs until RestartTimers is called.
func Restore(id string, header []byte, members map[string][]byte) (*Group, error) {
	g := New(id)
	if err := g.unpackHeader(header); err != nil {
		return nil, fmt.Errorf("restore group %q: %w", id, err)
	}
	for memberID, data := range members {
		m, err := unpackMember(memberID, data)
		if err == nil && g.kind == classicGroup && !m.isClassic() {
			err = fmt.Errorf("%w: it offers no protocol", ErrUnreadable)
		}
		if err != nil {
			return nil, fmt.Errorf("restore group %q, member %q: %w", id, memberID, err)
		}
		g.add(m)
	}
	g.dirty, g.unsaved = false, map[string]struct{}{}
	return g, nil
}

// RestoreAt is like Restore, and also takes the generation that is stored beside the header. If the header has another, a recovery
// has removed the members and raised the generation. The group then goes on from that generation, empty.
func RestoreAt(id string, generation int32, header []byte, members map[string][]byte) (*Group, error) {
	g, err := Restore(id, header, members)
	if err != nil || g.epoch == generation || len(members) > 0 {
		return g, err
	}
	g.epoch, g.consumer.assignmentEpoch, g.jumped = generation, 0, true
	if g.kind == consumerGroup {
		g.consumer.assignmentEpoch = generation
	}
	g.classic.phase, g.classic.protocol, g.classic.leader = empty, "", ""
	return g, nil
}
