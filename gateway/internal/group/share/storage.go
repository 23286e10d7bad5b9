package share

import (
	"fmt"

	"github.com/silt/silt/gateway/internal/group/core"
)

// Dirty reports whether there are changes to store.
func (g *Group) Dirty() bool { return g.members.Dirty() }

// Changes returns what has changed since the last call.
func (g *Group) Changes() core.Changes {
	p := core.NewHeader(core.Share)
	p.Int(int64(g.epoch))
	p.Int(int64(g.assignmentEpoch))
	p.Int(int64(g.topicsDigest))
	return core.Changes{Generation: g.epoch, Header: p, Members: g.members.TakeChanges((*member).pack)}
}

func (m *member) pack() []byte {
	p := core.NewMember()
	p.Client(m.client)
	p.String(m.rack)
	p.Strings(m.topics)
	p.Int(int64(m.epoch))
	p.Int(int64(m.previousEpoch))
	p.Assignment(m.assigned)
	p.Assignment(m.target)
	return p
}

// Restore rebuilds a group from its members, and its header, whose kind has been read. No timer runs until RestartTimers is called.
func Restore(id string, header *core.Unpacker, members map[string][]byte) (*Group, error) {
	g := &Group{id: id, epoch: header.Varint(), assignmentEpoch: header.Varint(), topicsDigest: uint64(header.Varlong())}
	for memberID, data := range members {
		u := core.NewUnpacker(data)
		m := &member{
			id: memberID, profile: profile{client: u.Client(), rack: u.VarintString(), topics: u.Strings()},
			epoch: u.Varint(), previousEpoch: u.Varint(), assigned: u.Assignment(), target: u.Assignment(),
		}
		if err := u.Finish(); err != nil {
			return nil, fmt.Errorf("member %q: %w", memberID, err)
		}
		g.members.Save(memberID, m)
		g.bytes += m.size()
	}
	g.members.MarkStored()
	return g, header.Finish()
}

// Jump moves a group that a recovery has emptied to the epoch that the recovery gave it.
func (g *Group) Jump(epoch int32) {
	g.epoch, g.assignmentEpoch = epoch, epoch
	g.members.SaveHeader()
}
