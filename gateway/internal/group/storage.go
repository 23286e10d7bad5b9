package group

import (
	"fmt"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/gateway/internal/group/share"
	"github.com/silt/silt/gateway/internal/group/streams"
)

// ErrUnreadable means that a stored group is damaged, or was written by a newer version.
var ErrUnreadable = core.ErrUnreadable

// Dirty reports whether there are changes to store.
func (g *Group) Dirty() bool { return g.dirty || g.guest != nil && g.guest.Dirty() }

// Changes returns what has changed since the last call.
func (g *Group) Changes() Changes {
	var changes Changes
	if g.guest != nil {
		changes = g.guest.Changes()
	} else {
		changes = Changes{Generation: g.epoch, Header: g.packHeader(), Members: make(map[string][]byte, len(g.unsaved))}
	}
	for id := range g.unsaved {
		if m := g.members[id]; m != nil {
			changes.Members[id] = m.pack()
		} else if changes.Members[id] == nil { // Otherwise the group has changed kind, and has a new member with that id.
			changes.Members[id] = nil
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
	g, u := New(id), core.NewUnpacker(header)
	g.switchTo(core.Kind(u.Varint()))
	var err error
	switch g.kind {
	case core.Share:
		g.guest, err = share.Restore(id, u, members)
	case core.Streams:
		g.guest, err = streams.Restore(id, u, members)
	default:
		err = g.restore(u, members)
	}
	if err != nil {
		return nil, fmt.Errorf("restore group %q: %w", id, err)
	}
	g.dirty, g.unsaved = false, map[string]struct{}{}
	return g, nil
}

func (g *Group) restore(header *core.Unpacker, members map[string][]byte) error {
	if err := g.unpackHeader(header); err != nil {
		return err
	}
	for id, data := range members {
		m, err := unpackMember(id, data)
		if err == nil && g.kind == classicGroup && !m.isClassic() {
			err = fmt.Errorf("%w: it offers no protocol", ErrUnreadable)
		}
		if err != nil {
			return fmt.Errorf("member %q: %w", id, err)
		}
		g.add(m)
	}
	return nil
}

// RestoreAt is like Restore, and also takes the generation that is stored beside the header. If the header has another, a recovery
// has removed the members and raised the generation. The group then goes on from that generation, empty.
func RestoreAt(id string, generation int32, header []byte, members map[string][]byte) (*Group, error) {
	g, err := Restore(id, header, members)
	if err != nil || g.Generation() == generation || len(members) > 0 {
		return g, err
	}
	if g.guest != nil {
		g.guest.Jump(generation)
		return g, nil
	}
	g.epoch, g.consumer.assignmentEpoch, g.jumped = generation, 0, true
	if g.kind == consumerGroup {
		g.consumer.assignmentEpoch = generation
	}
	g.classic.phase, g.classic.protocol, g.classic.leader = empty, "", ""
	return g, nil
}
