package group

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/internal/groupconfig"
)

var someClient = Client{ID: "client", Host: "/host", Principal: "User:ann"}

const (
	tick             = 100 * time.Millisecond
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = 30 * time.Second
)

type catalog struct {
	version int64
	topics  map[string]Topic
	hidden  map[[2]string]bool // By principal and topic.
}

func (c *catalog) Visible(principal, _, name string) bool {
	return !c.hidden[[2]string{principal, name}]
}

func (c *catalog) Version() int64 { return c.version }

func (c *catalog) ByName(name string) (Topic, bool) {
	topic, ok := c.topics[name]
	return topic, ok
}

func (c *catalog) All() []Topic { return slices.Collect(maps.Values(c.topics)) }

// set creates a topic or changes its size. With no partitions it deletes it.
func (c *catalog) set(name string, partitions int32) {
	c.version++
	topic, ok := c.topics[name]
	if !ok {
		topic = Topic{ID: [16]byte{byte(c.version >> 8), byte(c.version)}, Name: name}
	}
	topic.Partitions = partitions
	c.topics[name] = topic
	if partitions == 0 {
		delete(c.topics, name)
	}
}

// A world is a group with a coordinator's clock, storage and topics around it. Topic "t" has four partitions.
type world struct {
	*Group
	t       testing.TB
	env     Env
	catalog *catalog
	header  []byte
	rows    map[string][]byte
	tickets Ticket
	open    map[Ticket]func(kmsg.Response) // What to do with the answer to each ticket.
}

func newWorld(t testing.TB) *world {
	w := &world{
		Group: New("g"), t: t, catalog: &catalog{topics: map[string]Topic{}},
		rows: map[string][]byte{}, open: map[Ticket]func(kmsg.Response){},
	}
	ids, timing := 0, groupconfig.Timing{SessionTimeout: sessionTimeout, HeartbeatInterval: time.Second}
	w.env = Env{
		Now: time.UnixMilli(1_700_000_000_000), Topics: w.catalog,
		Settings: groupconfig.Settings{Timing: timing, Share: groupconfig.Share{Timing: timing}, Streams: groupconfig.Streams{Timing: timing}},
		NewID:    func() string { ids++; return fmt.Sprint(ids) },
	}
	w.catalog.set("t", 4)
	return w
}

func (w *world) ticket(answered func(kmsg.Response)) Ticket {
	w.tickets++
	w.open[w.tickets] = answered
	return w.tickets
}

// flush stores the changes and then delivers the replies, as a coordinator does.
func (w *world) flush() {
	if w.Dirty() {
		changes := w.Changes()
		w.header = changes.Header
		for id, row := range changes.Members {
			w.rows[id] = row
			if row == nil {
				delete(w.rows, id)
			}
		}
	}
	for _, reply := range w.Replies() {
		answered := w.open[reply.Ticket]
		if answered == nil {
			w.t.Fatalf("ticket %d was answered twice", reply.Ticket)
		}
		delete(w.open, reply.Ticket)
		answered(reply.Response)
	}
}

// advance lets time pass, during which only the given members send heartbeats.
func (w *world) advance(d time.Duration, alive ...interface{ heartbeat() int16 }) {
	for range d / tick {
		w.env.Now = w.env.Now.Add(tick)
		w.Tick(w.env)
		w.flush()
		for _, m := range alive {
			m.heartbeat()
		}
	}
}

// failOver replaces the group by what was stored of it, which must look the same. Held requests are lost.
func (w *world) failOver() {
	w.t.Helper()
	w.wantAllStored()
	restored, err := Restore(w.id, w.header, w.rows)
	if err != nil {
		w.t.Fatal(err)
	}
	want(w.t, "restored listing", restored.List(), w.List())
	want(w.t, "restored consumers", restored.DescribeConsumer(w.env), w.DescribeConsumer(w.env))
	want(w.t, "restored workers", restored.DescribeShare(w.env), w.DescribeShare(w.env))
	want(w.t, "restored owners", restored.consumer.owners, w.consumer.owners)
	want(w.t, "restored sums", sums(restored), sums(w.Group))
	w.Group = restored
	w.wantAllStored()
	clear(w.open)
	w.catalog.version++ // Another coordinator has other version numbers for the same topics.
	w.RestartTimers(w.env)
}

func sums(g *Group) []any {
	c := g.census
	return []any{c.profileBytes, c.assignmentBytes, c.classicMembers, c.protocols, c.assignors, c.interests.names, c.interests.regexes}
}

func (w *world) wantAllStored() {
	if w.guest != nil {
		want(w.t, "the stored header", w.header, w.guest.Changes().Header)
		return
	}
	w.t.Helper()
	live := map[string][]byte{}
	for id, m := range w.members {
		live[id] = m.pack()
	}
	if !bytes.Equal(w.header, w.packHeader()) || !maps.EqualFunc(live, w.rows, bytes.Equal) {
		w.t.Fatalf("the group changed without saying so\nstored %x %x\n  live %x %x", w.header, w.rows, w.packHeader(), live)
	}
}

func (w *world) wantState(state string, members int) {
	w.t.Helper()
	want(w.t, "state and size", fmt.Sprint(w.List().GroupState, " ", len(w.members)), fmt.Sprint(state, " ", members))
}

func want[T any](t testing.TB, what string, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("%s: got %+v, want %+v", what, got, wanted)
	}
}

func wantCode(t testing.TB, got int16, wanted *kerr.Error) {
	t.Helper()
	if got != errorCode(wanted) {
		t.Fatalf("got %v, want %v", kerr.ErrorForCode(got), wanted)
	}
}

// A classic is a classic member that does only what a test tells it to.
type classic struct {
	kmsg.JoinGroupRequest
	w          *world
	generation int32
	joined     *kmsg.JoinGroupResponse // Nil while the join is held.
	synced     *kmsg.SyncGroupResponse // Nil while the sync is held.
}

func (w *world) newClassic() *classic {
	metadata := kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}
	return &classic{w: w, JoinGroupRequest: kmsg.JoinGroupRequest{
		Version: 3, ProtocolType: "consumer", Protocols: offers(metadata.AppendTo(nil), "range"),
		SessionTimeoutMillis: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}}
}

func (w *world) newStatic(instanceID string) *classic {
	m := w.newClassic()
	m.Version, m.InstanceID = 9, &instanceID
	return m
}

func offers(metadata []byte, names ...string) (list []kmsg.JoinGroupRequestProtocol) {
	for _, name := range names {
		list = append(list, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: metadata})
	}
	return list
}

func (m *classic) join() *classic {
	ticket := m.w.ticket(func(resp kmsg.Response) {
		m.joined = resp.(*kmsg.JoinGroupResponse)
		m.MemberID, m.generation = m.joined.MemberID, m.joined.Generation
	})
	m.joined = nil
	m.w.Join(m.w.env, ticket, someClient, &m.JoinGroupRequest)
	m.w.flush()
	return m
}

type portion = kmsg.SyncGroupRequestGroupAssignment

func (m *classic) gets(indexes ...int32) portion {
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: indexes}}}
	return portion{MemberID: m.MemberID, MemberAssignment: assignment.AppendTo(nil)}
}

func (m *classic) sync(shares ...portion) *classic {
	m.synced = nil
	m.w.Sync(m.w.env, m.w.ticket(func(resp kmsg.Response) { m.synced = resp.(*kmsg.SyncGroupResponse) }), &kmsg.SyncGroupRequest{
		Version: 3, MemberID: m.MemberID, InstanceID: m.InstanceID, Generation: m.generation, GroupAssignment: shares,
	})
	m.w.flush()
	return m
}

// lead makes m the only member of a stable group.
func (m *classic) lead() *classic { return m.join().sync(m.gets(0, 1, 2, 3)) }

// admit lets other join the group, of which m is the only member, and gives each of them two partitions.
func (m *classic) admit(other *classic) *classic {
	other.join()
	m.join().sync(m.gets(0, 1), other.gets(2, 3))
	return other.sync()
}

func (m *classic) heartbeat() int16 {
	defer m.w.flush()
	return m.w.Heartbeat(m.w.env, &kmsg.HeartbeatRequest{MemberID: m.MemberID, InstanceID: m.InstanceID, Generation: m.generation}).ErrorCode
}

func (m *classic) leave() int16 {
	defer m.w.flush()
	return m.w.Leave(m.w.env, &kmsg.LeaveGroupRequest{MemberID: m.MemberID}).ErrorCode
}

func (m *classic) commit() int16 {
	_, err := m.w.AdmitCommit(m.w.env, Committer{MemberID: m.MemberID, InstanceID: m.InstanceID, Generation: m.generation})
	return errorCode(err)
}

func (m *classic) wantPartitions(indexes ...int32) {
	m.w.t.Helper()
	wantCode(m.w.t, m.synced.ErrorCode, nil)
	assigned, _ := readAssignment(m.synced.MemberAssignment, m.w.catalog)
	var got []int32
	for _, p := range assigned {
		got = append(got, p.index)
	}
	want(m.w.t, "partitions", got, indexes)
}

// A consumer is a KIP-848 member whose every heartbeat reports the last assignment that it was sent.
type consumer struct {
	consumerRequest
	w *world
}

func (w *world) newConsumer(id string) *consumer {
	return &consumer{w: w, consumerRequest: consumerRequest{
		Version: 1, MemberID: id, RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
		SubscribedTopicNames: []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}}
}

// send sends a heartbeat and returns the answer, without updating the consumer from it.
func (m *consumer) send(req consumerRequest) *consumerResponse {
	defer m.w.flush()
	return m.w.ConsumerHeartbeat(m.w.env, someClient, &req)
}

// sendEpoch sends a heartbeat with the given epoch, and with every other field marked as unchanged.
func (m *consumer) sendEpoch(epoch int32) *consumerResponse {
	return m.send(consumerRequest{MemberID: m.MemberID, InstanceID: m.InstanceID, MemberEpoch: epoch, RebalanceTimeoutMillis: core.UnchangedTimeout})
}

func (m *consumer) heartbeat() int16 {
	resp := m.send(m.consumerRequest)
	if resp.ErrorCode == 0 {
		m.MemberEpoch, m.Topics = resp.MemberEpoch, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, topic := range resp.Assignment.Topics {
			m.Topics = append(m.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic.TopicID, Partitions: topic.Partitions})
		}
	}
	return resp.ErrorCode
}

// wantCount sends a heartbeat and counts the partitions in its answer.
func (m *consumer) wantCount(count int) {
	m.w.t.Helper()
	wantCode(m.w.t, m.heartbeat(), nil)
	want(m.w.t, "partitions of "+m.MemberID, len(reportedBy(&m.consumerRequest)), count)
}

func (m *consumer) commit(epoch int32, p partition) int16 {
	allows, err := m.w.AdmitCommit(m.w.env, Committer{MemberID: m.MemberID, Generation: epoch, Version: 9})
	if err != nil || !allows(p.topic, p.index) {
		return cmp.Or(err, kerr.StaleMemberEpoch).Code
	}
	return 0
}

func converge(members ...*consumer) {
	for range 4 {
		for _, m := range members {
			m.heartbeat()
		}
	}
}
