package group

import (
	"bytes"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/silt/silt/gateway/internal/group/assignor"
)

// formatVersion is the first byte of a header and of a member. The fields follow in the order in which they are packed below.
// Numbers are zigzag varints, times are in milliseconds, and strings and lists start with their length. Both kinds of group use
// the same layout, and each leaves the other kind's fields at zero.
const formatVersion = 1

func (g *Group) packHeader() []byte {
	p := packer{formatVersion}
	p.int(int64(g.kind))
	p.int(int64(g.epoch))
	p.int(g.emptySince.UnixMilli())
	p.int(int64(g.classic.phase))
	p.string(g.classic.protocolType)
	p.string(g.classic.protocol)
	p.string(g.classic.leader)
	p.int(int64(g.consumer.assignmentEpoch))
	p.int(int64(g.consumer.topicsDigest))
	return p
}

func (g *Group) unpackHeader(data []byte) error {
	u, err := newUnpacker(data)
	if err != nil {
		return err
	}
	g.switchTo(kind(u.Varint()))
	g.epoch = u.Varint()
	g.emptySince = time.UnixMilli(u.Varlong())
	g.classic.phase = phase(u.Varint())
	g.classic.protocolType = u.VarintString()
	g.classic.protocol = u.VarintString()
	g.classic.leader = u.VarintString()
	g.consumer.assignmentEpoch = u.Varint()
	g.consumer.topicsDigest = uint64(u.Varlong())
	if g.kind != classicGroup && g.kind != consumerGroup || g.classic.phase < empty || g.classic.phase > stable {
		return fmt.Errorf("%w: kind %d, phase %d", ErrUnreadable, g.kind, g.classic.phase)
	}
	return u.finish()
}

func (m *member) pack() []byte {
	p := packer{formatVersion}
	p.bool(m.instanceID != nil)
	if m.instanceID != nil {
		p.string(*m.instanceID)
	}
	p.profile(&m.profile)
	p.bytes(m.assignment)
	p.int(int64(m.epoch))
	p.int(int64(m.previousEpoch))
	p.bool(m.awaiting)
	p.grants(m.assigned)
	p.grants(m.revoking)
	p.target(m.target)
	return p
}

func unpackMember(id string, data []byte) (*member, error) {
	u, err := newUnpacker(data)
	if err != nil {
		return nil, err
	}
	m := &member{id: id}
	if u.Bool() {
		m.instanceID = new(u.VarintString())
	}
	m.profile = u.profile()
	m.assignment = u.bytes()
	m.epoch = u.Varint()
	m.previousEpoch = u.Varint()
	m.awaiting = u.Bool()
	m.assigned = u.grants()
	m.revoking = u.grants()
	m.target = u.target()
	return m, u.finish()
}

type packer []byte

func (p *packer) int(n int64)     { *p = kbin.AppendVarlong(*p, n) }
func (p *packer) bool(b bool)     { *p = kbin.AppendBool(*p, b) }
func (p *packer) string(s string) { *p = kbin.AppendVarintString(*p, s) }

func (p *packer) bytes(b []byte) {
	p.int(int64(len(b)))
	*p = append(*p, b...)
}

func (p *packer) profile(pr *profile) {
	p.string(pr.client.ID)
	p.string(pr.client.Host)
	p.string(pr.client.Principal)
	p.int(pr.rebalanceTimeout.Milliseconds())
	p.int(pr.sessionTimeout.Milliseconds())
	p.int(int64(len(pr.protocols)))
	for _, offer := range pr.protocols {
		p.string(offer.name)
		p.bytes(offer.metadata)
	}
	p.int(int64(len(pr.topics)))
	for _, name := range pr.topics {
		p.string(name)
	}
	p.string(pr.regex)
	p.string(pr.rack)
	p.string(pr.assignor)
}

// grants are packed as their partitions, followed by the epoch of each in the same order.
func (p *packer) grants(gs grants) {
	p.target(gs.assignment())
	for _, granted := range gs.sorted() {
		p.int(int64(gs[granted]))
	}
}

func (p *packer) target(assignment assignor.Assignment) {
	p.int(int64(len(assignment)))
	for id, indexes := range byTopic(assignment) {
		*p = kbin.AppendUuid(*p, id)
		p.int(int64(len(indexes)))
		for _, index := range indexes {
			p.int(int64(index))
		}
	}
}

// An unpacker returns zeros once it has run out of bytes, and finish reports that.
type unpacker struct{ kbin.Reader }

func newUnpacker(data []byte) (*unpacker, error) {
	if len(data) == 0 || data[0] != formatVersion {
		return nil, fmt.Errorf("%w: unknown format version %v", ErrUnreadable, data[:min(len(data), 1)])
	}
	return &unpacker{kbin.Reader{Src: data[1:]}}, nil
}

func (u *unpacker) finish() error {
	if !u.Ok() || len(u.Src) > 0 {
		return fmt.Errorf("%w: wrong length", ErrUnreadable)
	}
	return nil
}

func (u *unpacker) bytes() []byte { return bytes.Clone(u.VarintBytes()) }

func (u *unpacker) profile() (p profile) {
	p.client.ID = u.VarintString()
	p.client.Host = u.VarintString()
	p.client.Principal = u.VarintString()
	p.rebalanceTimeout = millis(u.Varint())
	p.sessionTimeout = millis(u.Varint())
	for range u.VarintArrayLen() {
		p.protocols = append(p.protocols, protocol{name: u.VarintString(), metadata: u.bytes()})
	}
	for range u.VarintArrayLen() {
		p.topics = append(p.topics, u.VarintString())
	}
	p.pattern = patternOf(u.VarintString(), p.client)
	p.rack = u.VarintString()
	p.assignor = u.VarintString()
	return p
}

func (u *unpacker) grants() grants {
	gs := grants{}
	for id, indexes := range byTopic(u.target()) {
		for _, index := range indexes {
			gs[partition{id, index}] = u.Varint()
		}
	}
	return gs
}

func (u *unpacker) target() assignor.Assignment {
	assignment := assignor.Assignment{}
	for range u.VarintArrayLen() {
		id := u.Uuid()
		for range u.VarintArrayLen() {
			assignment[id] = append(assignment[id], u.Varint())
		}
	}
	return assignment
}
