package group

import (
	"fmt"
	"time"

	"github.com/silt/silt/gateway/internal/group/core"
)

// Classic and consumer groups use the same layout, and each leaves the other kind's fields at zero.
func (g *Group) packHeader() []byte {
	p := packer{core.NewHeader(g.kind)}
	p.Int(int64(g.epoch))
	p.Int(g.emptySince.UnixMilli())
	p.Int(int64(g.classic.phase))
	p.String(g.classic.protocolType)
	p.String(g.classic.protocol)
	p.String(g.classic.leader)
	p.Int(int64(g.consumer.assignmentEpoch))
	p.Int(int64(g.consumer.topicsDigest))
	return p.Packer
}

// unpackHeader reads what follows the group's kind.
func (g *Group) unpackHeader(u *core.Unpacker) error {
	g.epoch = u.Varint()
	g.emptySince = time.UnixMilli(u.Varlong())
	g.classic.phase = phase(u.Varint())
	g.classic.protocolType = u.VarintString()
	g.classic.protocol = u.VarintString()
	g.classic.leader = u.VarintString()
	g.consumer.assignmentEpoch = u.Varint()
	g.consumer.topicsDigest = uint64(u.Varlong())
	if err := u.Finish(); err != nil {
		return err
	}
	if g.kind != classicGroup && g.kind != consumerGroup || g.classic.phase < empty || g.classic.phase > stable {
		return fmt.Errorf("%w: kind %d, phase %d", ErrUnreadable, g.kind, g.classic.phase)
	}
	return nil
}

func (m *member) pack() []byte {
	p := packer{core.NewMember()}
	p.Optional(m.instanceID)
	p.profile(&m.profile)
	p.Blob(m.assignment)
	p.Int(int64(m.epoch))
	p.Int(int64(m.previousEpoch))
	p.Bool(m.awaiting)
	p.grants(m.assigned)
	p.grants(m.revoking)
	p.Assignment(m.target)
	return p.Packer
}

func unpackMember(id string, data []byte) (*member, error) {
	u := unpacker{core.NewUnpacker(data)}
	m := &member{id: id, instanceID: u.Optional()}
	m.profile = u.profile()
	m.assignment = u.Blob()
	m.epoch = u.Varint()
	m.previousEpoch = u.Varint()
	m.awaiting = u.Bool()
	m.assigned = u.grants()
	m.revoking = u.grants()
	m.target = u.Assignment()
	return m, u.Finish()
}

type (
	packer   struct{ core.Packer }
	unpacker struct{ *core.Unpacker }
)

func (p *packer) profile(pr *profile) {
	p.Client(pr.client)
	p.Int(pr.rebalanceTimeout.Milliseconds())
	p.Int(pr.sessionTimeout.Milliseconds())
	p.Int(int64(len(pr.protocols)))
	for _, offer := range pr.protocols {
		p.String(offer.name)
		p.Blob(offer.metadata)
	}
	p.Strings(pr.topics)
	p.String(pr.regex)
	p.String(pr.rack)
	p.String(pr.assignor)
}

// grants are packed as their partitions, followed by the epoch of each in the same order.
func (p *packer) grants(gs grants) {
	p.Assignment(gs.assignment())
	for _, granted := range gs.sorted() {
		p.Int(int64(gs[granted]))
	}
}

func (u unpacker) profile() (p profile) {
	p.client = u.Client()
	p.rebalanceTimeout = millis(u.Varint())
	p.sessionTimeout = millis(u.Varint())
	for range u.VarintArrayLen() {
		p.protocols = append(p.protocols, protocol{name: u.VarintString(), metadata: u.Blob()})
	}
	p.topics = u.Strings()
	p.pattern = patternOf(u.VarintString(), p.client)
	p.rack = u.VarintString()
	p.assignor = u.VarintString()
	return p
}

func (u unpacker) grants() grants {
	gs := grants{}
	for id, indexes := range u.Assignment().ByTopic() {
		for _, index := range indexes {
			gs[partition{id, index}] = u.Varint()
		}
	}
	return gs
}
