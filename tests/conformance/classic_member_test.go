package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	minSessionTimeout = 6 * time.Second
	longTimeoutMillis = 300_000
)

// A member speaks the classic protocol on a connection of its own, because a join blocks the connection.
type member struct {
	*client
	kmsg.JoinGroupRequest // What it joins with next.
	generation            int32
}

func newMember(t *testing.T, group string) *member {
	t.Helper()
	return &member{client: connect(t), generation: -1, JoinGroupRequest: kmsg.JoinGroupRequest{
		Group:                  group,
		SessionTimeoutMillis:   longTimeoutMillis,
		RebalanceTimeoutMillis: longTimeoutMillis,
		ProtocolType:           "consumer",
		Protocols:              offer(subscription(), "range"),
	}}
}

// newStaticMember returns a member with the instance id "i".
func newStaticMember(t *testing.T, group string) *member {
	t.Helper()
	m := newMember(t, group)
	m.InstanceID = new("i")
	return m
}

func offer(metadata []byte, protocols ...string) []kmsg.JoinGroupRequestProtocol {
	return each(protocols, func(name string) kmsg.JoinGroupRequestProtocol {
		return kmsg.JoinGroupRequestProtocol{Name: name, Metadata: metadata}
	})
}

// subscription is the metadata of a consumer that owns nothing.
func subscription(topics ...string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics, Generation: -1}).AppendTo(nil)
}

// tryJoin sends one JoinGroup and changes nothing in m.
func (m *member) tryJoin() *kmsg.JoinGroupResponse {
	m.t.Helper()
	return ask(m.client, &m.JoinGroupRequest)
}

// startJoin gets a member id if it must, and sends a join without waiting for the answer.
func (m *member) startJoin() {
	m.t.Helper()
	if m.MemberID == "" && m.InstanceID == nil && m.version(kmsg.JoinGroup) >= 4 {
		resp := m.tryJoin()
		wantCode(m.t, resp.ErrorCode, kerr.MemberIDRequired)
		m.MemberID = resp.MemberID
	}
	m.send(&m.JoinGroupRequest)
}

func (m *member) joined() *kmsg.JoinGroupResponse {
	m.t.Helper()
	resp := receive[*kmsg.JoinGroupResponse](m.client)
	wantCode(m.t, resp.ErrorCode, noError)
	m.MemberID, m.generation = resp.MemberID, resp.Generation
	return resp
}

func (m *member) join() *kmsg.JoinGroupResponse {
	m.t.Helper()
	m.startJoin()
	return m.joined()
}

type share = kmsg.SyncGroupRequestGroupAssignment

func (m *member) gets(assignment string) share {
	return share{MemberID: m.MemberID, MemberAssignment: []byte(assignment)}
}

func (m *member) syncRequest(shares ...share) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Group: m.Group, Generation: m.generation, MemberID: m.MemberID, InstanceID: m.InstanceID,
		ProtocolType: &m.ProtocolType, Protocol: &m.Protocols[0].Name, GroupAssignment: shares,
	}
}

func (m *member) synced() string {
	m.t.Helper()
	resp := receive[*kmsg.SyncGroupResponse](m.client)
	wantCode(m.t, resp.ErrorCode, noError)
	return string(resp.MemberAssignment)
}

func (m *member) sync(shares ...share) string {
	m.t.Helper()
	m.send(m.syncRequest(shares...))
	return m.synced()
}

func (m *member) heartbeat() (code int16) {
	m.t.Helper()
	req := &kmsg.HeartbeatRequest{Group: m.Group, Generation: m.generation, MemberID: m.MemberID, InstanceID: m.InstanceID}
	return ask(m.client, req).ErrorCode
}

func (m *member) awaitRebalance() {
	m.t.Helper()
	eventually(m.t, "a rebalance", func() bool { return m.heartbeat() == kerr.RebalanceInProgress.Code })
}

// leave leaves the group. It returns the request's error code if there is one, and otherwise the member's.
func (m *member) leave() (code int16) {
	m.t.Helper()
	resp := ask(m.client, &kmsg.LeaveGroupRequest{
		Group: m.Group, MemberID: m.MemberID,
		Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.MemberID, InstanceID: m.InstanceID}},
	})
	if resp.ErrorCode != 0 || resp.Version < 3 {
		return resp.ErrorCode
	}
	return only(m.t, resp.Members).ErrorCode
}

func (m *member) commit(p partition, offset int64) (code int16) {
	m.t.Helper()
	req := commitRequest(m.Group, p.at(offset))
	req.Generation, req.MemberID, req.InstanceID = m.generation, m.MemberID, m.InstanceID
	return only(m.t, m.commitAll(req))
}

// lead makes m the only member of a stable group, with the assignment "all".
func (m *member) lead() *member {
	m.t.Helper()
	m.join()
	m.sync(m.gets("all"))
	return m
}

// admit adds a follower to the group that m leads alone. Their assignments are "left" and "right".
func (m *member) admit(follower *member) *member {
	m.t.Helper()
	follower.startJoin()
	m.awaitRebalance()
	m.join()
	follower.joined()
	m.sync(m.gets("left"), follower.gets("right"))
	follower.sync()
	return follower
}

// wantUndisturbed checks that m is still in the same generation of a stable group.
func (m *member) wantUndisturbed() {
	m.t.Helper()
	wantCode(m.t, m.heartbeat(), noError)
	want(m.t, "state", m.describeGroup(m.Group).State, "Stable")
}
