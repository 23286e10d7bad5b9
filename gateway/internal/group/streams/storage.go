package streams

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

// Dirty reports whether there are changes to store.
func (g *Group) Dirty() bool { return g.members.Dirty() }

// Changes returns what has changed since the last call.
func (g *Group) Changes() core.Changes {
	p := core.NewHeader(core.Streams)
	p.Int(int64(g.epoch))
	p.Int(int64(g.assignmentEpoch))
	p.Int(int64(g.endpointEpoch))
	p.Int(g.emptySince.UnixMilli())
	p.String(g.stoppedBy)
	p.Int(int64(g.basis.topicsDigest))
	p.Bool(g.basis.ready)
	p.String(g.basis.configs)
	return core.Changes{Generation: g.epoch, Header: append(p, g.topology.packed...), Members: g.members.TakeChanges((*member).pack)}
}

// Restore rebuilds a group from its members, and its header, whose kind has been read. No timer runs until RestartTimers is called.
func Restore(id string, header *core.Unpacker, members map[string][]byte) (*Group, error) {
	g := New(id)
	g.epoch, g.assignmentEpoch, g.endpointEpoch = header.Varint(), header.Varint(), header.Varint()
	g.emptySince, g.stoppedBy = time.UnixMilli(header.Varlong()), header.VarintString()
	g.basis = basis{topicsDigest: uint64(header.Varlong()), ready: header.Bool(), configs: header.VarintString()}
	g.topology = unpackTopology(header)
	for memberID, data := range members {
		m, err := unpackMember(memberID, core.NewUnpacker(data))
		if err != nil {
			return nil, fmt.Errorf("member %q: %w", memberID, err)
		}
		g.add(m)
	}
	g.members.MarkStored()
	return g, header.Finish()
}

// Jump moves a group that a recovery has emptied to the epoch that the recovery gave it.
func (g *Group) Jump(epoch int32) {
	g.epoch, g.assignmentEpoch, g.stoppedBy, g.jumped = epoch, epoch, "", true
}

func (t *topology) pack() []byte {
	var p core.Packer
	p.Int(int64(t.epoch))
	p.Int(int64(len(t.subtopologies)))
	for _, s := range t.subtopologies {
		p.String(s.id)
		p.Strings(s.sources)
		packTopics(&p, s.repartitions)
		p.Strings(s.sinks)
		packTopics(&p, s.changelogs)
		p.Int(int64(len(s.copartitions)))
		for _, joined := range s.copartitions {
			p.Strings(joined)
		}
	}
	return p
}

func unpackTopology(u *core.Unpacker) *topology {
	t := &topology{epoch: u.Varint()}
	for range u.VarintArrayLen() {
		s := subtopology{id: u.VarintString(), sources: u.Strings(), repartitions: unpackTopics(u), sinks: u.Strings(), changelogs: unpackTopics(u)}
		for range u.VarintArrayLen() {
			s.copartitions = append(s.copartitions, u.Strings())
		}
		t.subtopologies = append(t.subtopologies, s)
	}
	t.seal()
	return t
}

func packTopics(p *core.Packer, topics []kmsg.TopicInfo) {
	p.Int(int64(len(topics)))
	for _, topic := range topics {
		p.String(topic.Topic)
		p.Int(int64(topic.NumPartitions))
		p.Int(int64(topic.ReplicationFactor))
		p.Int(int64(len(topic.Configs)))
		for _, config := range topic.Configs {
			p.String(config.Key)
			p.String(config.Value)
		}
	}
}

func unpackTopics(u *core.Unpacker) (topics []kmsg.TopicInfo) {
	for range u.VarintArrayLen() {
		topic := kmsg.TopicInfo{Topic: u.VarintString(), NumPartitions: u.Varint(), ReplicationFactor: int16(u.Varint())}
		for range u.VarintArrayLen() {
			topic.Configs = append(topic.Configs, kmsg.TopicInfoConfig{Key: u.VarintString(), Value: u.VarintString()})
		}
		topics = append(topics, topic)
	}
	return topics
}

func (m *member) pack() []byte {
	p := core.NewMember()
	p.Optional(m.instanceID)
	p.Client(m.client)
	p.Int(m.rebalanceTimeout.Milliseconds())
	p.Bool(m.endpoint != nil)
	if m.endpoint != nil {
		p.String(m.endpoint.host)
		p.Int(int64(m.endpoint.port))
	}
	p.Int(int64(m.topologyEpoch))
	p.String(m.process)
	p.String(m.rack)
	p.Int(int64(len(m.tags)))
	for _, key := range slices.Sorted(maps.Keys(m.tags)) {
		p.String(key)
		p.String(m.tags[key])
	}
	p.Int(int64(m.epoch))
	p.Int(int64(m.previousEpoch))
	p.Bool(m.awaiting)
	for _, rs := range []replicas{m.assigned, m.revoking, m.target} {
		p.Int(int64(len(rs)))
		for _, r := range rs.sorted() {
			p.String(r.subtopology)
			p.Int(int64(r.partition))
			p.Bool(r.role == standby)
			p.Int(int64(rs[r]))
		}
	}
	return p
}

func unpackMember(id string, u *core.Unpacker) (*member, error) {
	m := &member{id: id, instanceID: u.Optional()}
	m.client, m.rebalanceTimeout = u.Client(), time.Duration(u.Varint())*time.Millisecond
	if u.Bool() {
		m.endpoint = &endpoint{u.VarintString(), uint16(u.Varint())}
	}
	m.placement = placement{topologyEpoch: u.Varint(), process: u.VarintString(), rack: u.VarintString(), tags: map[string]string{}}
	for range u.VarintArrayLen() {
		key := u.VarintString()
		m.tags[key] = u.VarintString()
	}
	m.progress = progress{epoch: u.Varint(), previousEpoch: u.Varint(), awaiting: u.Bool(), assigned: unpackReplicas(u), revoking: unpackReplicas(u)}
	m.target = unpackReplicas(u)
	return m, u.Finish()
}

func unpackReplicas(u *core.Unpacker) replicas {
	rs := replicas{}
	for range u.VarintArrayLen() {
		r := replica{task: task{u.VarintString(), u.Varint()}}
		if u.Bool() {
			r.role = standby
		}
		rs[r] = u.Varint()
	}
	return rs
}
