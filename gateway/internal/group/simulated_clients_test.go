package group

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

// An application is what a simulated client wants and what it is consuming.
type application struct {
	instanceID *string
	topics     []string
	owned      grants
}

// A modernProcess speaks KIP-848. It takes partitions at once and is slow to give them up.
type modernProcess struct {
	s        *simulation
	app      application
	id       string
	epoch    int32
	assigned grants
}

func (p *modernProcess) application() *application { return &p.app }
func (p *modernProcess) disconnect()               {}

func (p *modernProcess) step() {
	if p.s.oneIn(4) {
		p.app.owned, _ = p.app.owned.split(p.assigned.has)
	}
	resp := p.heartbeat(p.epoch)
	switch err := kerr.TypedErrorForCode(resp.ErrorCode); {
	case p.s.losesAnswer(), err == kerr.UnreleasedInstanceID:
	case err == kerr.FencedMemberEpoch:
		p.epoch, p.assigned, p.app.owned = core.JoinEpoch, nil, grants{}
	case err != nil:
		p.s.t.Fatalf("a healthy member got %v", err)
	default:
		p.epoch, p.assigned = resp.MemberEpoch, grants{}
		for _, topic := range resp.Assignment.Topics {
			for _, index := range topic.Partitions {
				p.assigned[partition{topic.TopicID, index}] = 0
			}
		}
		maps.Copy(p.app.owned, p.assigned)
	}
}

func (p *modernProcess) heartbeat(epoch int32) *consumerResponse {
	m := p.s.newConsumer(p.id)
	m.MemberEpoch, m.InstanceID, m.SubscribedTopicNames = epoch, p.app.instanceID, p.app.topics
	if len(p.app.topics) == 2 {
		m.SubscribedTopicNames, m.SubscribedTopicRegex = []string{}, new(strings.Join(p.app.topics, "|"))
	} else {
		m.SubscribedTopicRegex = new("")
	}
	for id, indexes := range p.app.owned.assignment().ByTopic() {
		m.Topics = append(m.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: id, Partitions: indexes})
	}
	return m.send(m.consumerRequest)
}

func (p *modernProcess) stop() {
	if p.app.instanceID != nil {
		p.heartbeat(core.StaticLeaveEpoch)
	} else {
		p.heartbeat(core.LeaveEpoch)
	}
}

// A classicProcess speaks the classic protocol, eagerly or cooperatively.
type classicProcess struct {
	s       *simulation
	app     application
	eager   bool
	version int16

	id         string
	generation int32
	next       kmsg.Key // The request to send next, once no answer is awaited.
	waitingFor Ticket
	shares     []portion
	joinedWith string // The result of knowledge when it last joined.
	syncs      int
}

func (p *classicProcess) application() *application { return &p.app }
func (p *classicProcess) disconnect()               { p.waitingFor = 0 }

func (p *classicProcess) stop() {
	p.disconnect()
	if p.app.instanceID == nil {
		p.s.Leave(p.s.env, &kmsg.LeaveGroupRequest{MemberID: p.id})
		p.s.flush()
	}
}

// knowledge returns a string that changes whenever the process needs a rebalance. It also changes at the first sync, since a
// static member can inherit an assignment that was made for another subscription.
func (p *classicProcess) knowledge() string {
	return fmt.Sprint(p.app.topics, p.s.catalog.topics, p.syncs > 0)
}

func (p *classicProcess) step() {
	switch {
	case p.waitingFor != 0:
		if p.s.stormy && p.s.oneIn(30) {
			p.disconnect()
		}
	case p.next == kmsg.SyncGroup:
		req := &kmsg.SyncGroupRequest{MemberID: p.id, InstanceID: p.app.instanceID, Generation: p.generation, GroupAssignment: p.shares}
		p.s.Sync(p.s.env, p.await(p.onSync), req)
	case p.next == kmsg.Heartbeat && p.joinedWith == p.knowledge():
		req := &kmsg.HeartbeatRequest{MemberID: p.id, InstanceID: p.app.instanceID, Generation: p.generation}
		resp := p.s.Heartbeat(p.s.env, req)
		if !p.s.losesAnswer() {
			p.failed(resp.ErrorCode)
		}
	default:
		p.join()
	}
}

func (p *classicProcess) await(handle func(kmsg.Response)) (ticket Ticket) {
	ticket = p.s.ticket(func(resp kmsg.Response) {
		if p.waitingFor != ticket {
			return
		}
		p.waitingFor = 0
		if !p.s.losesAnswer() {
			handle(resp)
		}
	})
	p.waitingFor = ticket
	return ticket
}

func (p *classicProcess) failed(code int16) bool {
	switch err := kerr.TypedErrorForCode(code); err {
	case nil:
		return false
	case kerr.UnknownMemberID:
		p.id, p.app.owned = "", grants{}
	case kerr.IllegalGeneration:
		p.app.owned = grants{}
	case kerr.RebalanceInProgress, kerr.MemberIDRequired:
	default:
		p.s.t.Fatalf("a healthy member got %v", err)
	}
	p.next = kmsg.JoinGroup
	return true
}

func (p *classicProcess) join() {
	if p.eager {
		p.app.owned = grants{}
	}
	p.next, p.joinedWith = kmsg.JoinGroup, p.knowledge()
	metadata := kmsg.ConsumerMemberMetadata{Version: 2, Topics: p.app.topics, UserData: []byte(p.joinedWith), Generation: p.generation}
	for _, topic := range p.s.named(p.app.owned) {
		metadata.OwnedPartitions = append(metadata.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition(topic))
	}
	req := p.s.newClassic().JoinGroupRequest
	req.Version, req.MemberID, req.InstanceID = p.version, p.id, p.app.instanceID
	req.Protocols = offers(metadata.AppendTo(nil), "simulated")
	p.s.Join(p.s.env, p.await(p.onJoin), Client{ID: "client"}, &req)
}

func (p *classicProcess) onJoin(r kmsg.Response) {
	resp := r.(*kmsg.JoinGroupResponse)
	p.id = resp.MemberID
	if !p.failed(resp.ErrorCode) {
		p.next, p.generation, p.shares = kmsg.SyncGroup, resp.Generation, p.s.assign(resp.Members)
	}
}

func (p *classicProcess) onSync(r kmsg.Response) {
	resp := r.(*kmsg.SyncGroupResponse)
	if p.failed(resp.ErrorCode) {
		return
	}
	assigned, _ := readAssignment(resp.MemberAssignment, p.s.catalog)
	before := p.app.owned
	p.app.owned, p.next = grants{}, kmsg.Heartbeat
	p.syncs++
	for _, granted := range assigned {
		p.app.owned[granted] = 0
	}
	if _, revoked := before.split(p.app.owned.has); len(revoked) > 0 {
		p.next = kmsg.JoinGroup
	}
}

// assign does a leader's work. It deals the partitions out, and withholds those that another member still owns.
func (s *simulation) assign(members []kmsg.JoinGroupResponseMember) (shares []portion) {
	owners, subscribers, dealt := map[partition]int{}, map[partition][]int{}, make([]grants, len(members))
	for i, m := range members {
		var metadata kmsg.ConsumerMemberMetadata
		want(s.t, "reading metadata", metadata.ReadFrom(m.ProtocolMetadata), nil)
		for _, p := range reportedIn(metadata, s.catalog) {
			owners[p] = i
		}
		for p := range s.partitionsOf(metadata.Topics) {
			subscribers[p] = append(subscribers[p], i)
		}
		dealt[i] = grants{}
	}
	for p, candidates := range subscribers {
		heir := candidates[int(p.index)%len(candidates)]
		if owner, owned := owners[p]; !owned || owner == heir {
			dealt[heir][p] = 0
		}
	}
	for i, m := range members {
		assignment := kmsg.ConsumerMemberAssignment{Topics: s.named(dealt[i])}
		shares = append(shares, portion{MemberID: m.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	return shares
}

func (s *simulation) named(gs grants) (topics []kmsg.ConsumerMemberAssignmentTopic) {
	assignment := gs.assignment()
	for _, name := range slices.Sorted(maps.Keys(s.catalog.topics)) {
		if indexes := assignment[s.catalog.topics[name].ID]; indexes != nil {
			topics = append(topics, kmsg.ConsumerMemberAssignmentTopic{Topic: name, Partitions: indexes})
		}
	}
	return topics
}
