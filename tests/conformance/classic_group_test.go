package conformance

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestFirstMemberToJoinLeads(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.JoinGroup, func(t *testing.T, c *client, version int16) {
		m := newMember(t, newGroup(t))
		m.client = c
		resp := m.join()
		want(t, "generation", resp.Generation, 1)
		want(t, "leader", resp.LeaderID, m.MemberID)
		want(t, "the id starts with the client id", strings.HasPrefix(m.MemberID, m.conn.ClientID+"-"), true)
		want(t, "protocol", resp.Protocol, new("range"))
		want(t, "protocol type", resp.ProtocolType, since(version, 7, new("consumer"), nil))
		want(t, "members", resp.Members, []kmsg.JoinGroupResponseMember{{MemberID: m.MemberID, ProtocolMetadata: subscription()}})
	})
}

func TestSyncGroupReturnsTheLeadersFirstAssignment(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.SyncGroup, func(t *testing.T, c *client, version int16) {
		m := newMember(t, newGroup(t))
		m.join()
		resp := ask(c, m.syncRequest(m.gets("first"), share{MemberID: "stranger"}))
		wantCode(t, resp.ErrorCode, noError)
		want(t, "assignment", string(resp.MemberAssignment), "first")
		want(t, "protocol type", resp.ProtocolType, since(version, 5, new("consumer"), nil))
		want(t, "protocol", resp.Protocol, since(version, 5, new("range"), nil))
		want(t, "assignment after another sync", m.sync(m.gets("second")), "first")
	})
}

func TestHeartbeatOfAMemberSucceeds(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.Heartbeat, func(t *testing.T, c *client, _ int16) {
		m := newMember(t, newGroup(t)).lead()
		m.client = c
		wantCode(t, m.heartbeat(), noError)
	})
}

func TestLeavingRebalancesTheRest(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.LeaveGroup, func(t *testing.T, c *client, _ int16) {
		a := newMember(t, newGroup(t)).lead()
		b := a.admit(newMember(t, a.Group))
		a.client = c
		wantCode(t, a.leave(), noError)
		wantCode(t, a.leave(), kerr.UnknownMemberID)
		wantCode(t, b.heartbeat(), kerr.RebalanceInProgress)
		want(t, "leader", b.join().LeaderID, b.MemberID)
		want(t, "generation", b.generation, 3)
	})
}

func TestBecomingEmptyTakesAGeneration(t *testing.T) {
	t.Parallel()
	m := newMember(t, newGroup(t)).lead()
	wantCode(t, m.leave(), noError)
	described := m.describeGroup(m.Group)
	want(t, "state, type and protocol", list(described.State, described.ProtocolType, described.Protocol), list("Empty", "consumer", ""))
	want(t, "generation", newMember(t, m.Group).join().Generation, 3)
}

func TestSecondMemberCausesOneRebalance(t *testing.T) {
	t.Parallel()
	a := newMember(t, newGroup(t)).lead()
	b, p := newMember(t, a.Group), a.newPartition()

	b.startJoin()
	a.awaitRebalance()
	want(t, "state", a.describeGroup(a.Group).State, "PreparingRebalance")
	wantCode(t, a.commit(p, 1), noError)
	wantCode(t, ask(a.client, a.syncRequest()).ErrorCode, kerr.RebalanceInProgress)

	want(t, "members shown to the leader", len(a.join().Members), 2)
	followers := b.joined()
	want(t, "members shown to the follower", len(followers.Members), 0)
	want(t, "leader", followers.LeaderID, a.MemberID)
	want(t, "generations", []int32{a.generation, b.generation}, []int32{2, 2})
	want(t, "state", a.describeGroup(a.Group).State, "CompletingRebalance")
	wantCode(t, b.heartbeat(), noError)
	wantCode(t, b.commit(p, 2), kerr.RebalanceInProgress)

	b.send(b.syncRequest(b.gets("a follower's own idea")))
	want(t, "assignment of the leader, who left itself out", a.sync(b.gets("right")), "")
	want(t, "assignment", b.synced(), "right")
	a.wantOffsets(a.Group, p.at(1))
}

func TestRejoiningRebalancesOnlyForTheLeaderOrAChange(t *testing.T) {
	t.Parallel()
	a := newMember(t, newGroup(t)).lead()
	b := a.admit(newMember(t, a.Group))
	want(t, "generation of an unchanged follower", b.join().Generation, 2)
	want(t, "assignment", b.sync(), "right")
	a.wantUndisturbed()

	b.Protocols = offer(subscription("other"), "range")
	a.admit(b)
	want(t, "generation after a change", b.generation, 3)

	a.startJoin()
	b.awaitRebalance()
	b.join()
	want(t, "generation after the leader rejoined", a.joined().Generation, 4)
	want(t, "generation after it rejoined before its sync", a.join().Generation, 4)
}

func TestAnyProtocolTypeWorksWithOpaqueBytes(t *testing.T) {
	t.Parallel()
	group := newGroup(t)
	a, b := newMember(t, group), newMember(t, group)
	a.ProtocolType, a.Protocols = "connect", append(offer([]byte("new"), "sessioned"), offer([]byte("\xff\x00"), "default")...)
	b.ProtocolType, b.Protocols = "connect", offer([]byte("\xff\x00"), "unshared", "default")
	want(t, "protocol", a.join().Protocol, new("sessioned"))
	a.sync()

	b.startJoin()
	a.awaitRebalance()
	resp := a.join()
	want(t, "protocol type", resp.ProtocolType, new("connect"))
	want(t, "the common protocol", resp.Protocol, new("default"))
	metadata := each(resp.Members, func(m kmsg.JoinGroupResponseMember) string { return string(m.ProtocolMetadata) })
	want(t, "metadata", metadata, list("\xff\x00", "\xff\x00"))
}

func TestRefusedJoinChangesNothing(t *testing.T) {
	t.Parallel()
	leader := newMember(t, newGroup(t)).lead()
	for name, tc := range map[string]struct {
		spoil func(*member)
		want  *kerr.Error
	}{
		"no group id":                       {func(m *member) { m.Group = "" }, kerr.InvalidGroupID},
		"no group id and a bad timeout":     {func(m *member) { m.Group, m.SessionTimeoutMillis = "", 0 }, kerr.InvalidGroupID},
		"a short session":                   {func(m *member) { m.SessionTimeoutMillis = 5999 }, kerr.InvalidSessionTimeout},
		"a long session":                    {func(m *member) { m.SessionTimeoutMillis = 1_800_001 }, kerr.InvalidSessionTimeout},
		"another type":                      {func(m *member) { m.ProtocolType = "connect" }, kerr.InconsistentGroupProtocol},
		"no common protocol":                {func(m *member) { m.Protocols = offer(nil, "other") }, kerr.InconsistentGroupProtocol},
		"no protocols in a new group":       {func(m *member) { m.Group, m.Protocols = newGroup(m.t), nil }, kerr.InconsistentGroupProtocol},
		"no type in a new group":            {func(m *member) { m.Group, m.ProtocolType = newGroup(m.t), "" }, kerr.InconsistentGroupProtocol},
		"an unknown member":                 {func(m *member) { m.MemberID = "stranger" }, kerr.UnknownMemberID},
		"an unknown member of another type": {func(m *member) { m.MemberID, m.ProtocolType = "stranger", "connect" }, kerr.InconsistentGroupProtocol},
		"a member of an unknown group":      {func(m *member) { m.Group, m.MemberID = newGroup(m.t), "stranger" }, kerr.UnknownMemberID},
		"an unknown instance of a member":   {func(m *member) { m.MemberID, m.InstanceID = leader.MemberID, new("i") }, kerr.UnknownMemberID},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMember(t, leader.Group)
			tc.spoil(m)
			resp := m.tryJoin()
			wantCode(t, resp.ErrorCode, tc.want)
			want(t, "generation", resp.Generation, -1)
			want(t, "member id", resp.MemberID, m.MemberID)
		})
	}
	leader.wantUndisturbed()
}

func TestAskingForAMemberIDCausesNoRebalance(t *testing.T) {
	t.Parallel()
	a := newMember(t, newGroup(t)).lead()
	b := newMember(t, a.Group)
	resp := b.tryJoin()
	wantCode(t, resp.ErrorCode, kerr.MemberIDRequired)
	want(t, "generation", resp.Generation, -1)
	a.wantUndisturbed()
	b.MemberID = resp.MemberID
	wantCode(t, b.heartbeat(), kerr.UnknownMemberID)
	wantCode(t, b.leave(), noError)
	wantCode(t, b.tryJoin().ErrorCode, kerr.UnknownMemberID)
}

func TestRequestsOfAStaleOrUnknownMemberChangeNothing(t *testing.T) {
	t.Parallel()
	leader := newMember(t, newGroup(t)).lead()
	leader.lead()
	p := leader.newPartition()
	for name, tc := range map[string]struct {
		group, id           string
		generation          int32
		want, wantForCommit *kerr.Error
	}{
		"a past generation":   {leader.Group, leader.MemberID, 1, kerr.IllegalGeneration, kerr.IllegalGeneration},
		"a future generation": {leader.Group, leader.MemberID, 3, kerr.IllegalGeneration, kerr.IllegalGeneration},
		"no generation":       {leader.Group, leader.MemberID, -1, kerr.IllegalGeneration, kerr.IllegalGeneration},
		"an unknown member":   {leader.Group, "stranger", 1, kerr.UnknownMemberID, kerr.UnknownMemberID},
		"no member":           {leader.Group, "", -1, kerr.UnknownMemberID, kerr.UnknownMemberID},
		"an unknown group":    {newGroup(t), "stranger", 1, kerr.UnknownMemberID, kerr.GroupIDNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMember(t, tc.group)
			m.MemberID, m.generation = tc.id, tc.generation
			wantCode(t, m.heartbeat(), tc.want)
			wantCode(t, ask(m.client, m.syncRequest()).ErrorCode, tc.want)
			wantCode(t, m.commit(p, 1), tc.wantForCommit)
			m.wantOffsets(tc.group)
		})
	}
	leader.wantUndisturbed()
}

func TestSyncGroupChecksTheProtocolIfGiven(t *testing.T) {
	t.Parallel()
	m := newMember(t, newGroup(t))
	m.join()
	wrongType, wrongName, neither := m.syncRequest(), m.syncRequest(), m.syncRequest()
	wrongType.ProtocolType, wrongName.Protocol = new("connect"), new("other")
	neither.ProtocolType, neither.Protocol = nil, nil
	wantCode(t, ask(m.client, wrongType).ErrorCode, kerr.InconsistentGroupProtocol)
	wantCode(t, ask(m.client, wrongName).ErrorCode, kerr.InconsistentGroupProtocol)
	wantCode(t, ask(m.client, neither).ErrorCode, kerr.InconsistentGroupProtocol)
	want(t, "state", m.describeGroup(m.Group).State, "CompletingRebalance")
}

func TestEachLeavingMemberHasItsOwnOutcome(t *testing.T) {
	t.Parallel()
	m := newStaticMember(t, newGroup(t)).lead()
	req := &kmsg.LeaveGroupRequest{Group: m.Group, Members: []kmsg.LeaveGroupRequestMember{
		{MemberID: "stranger"},
		{MemberID: "stranger", InstanceID: m.InstanceID},
		{InstanceID: new("unknown")},
		{InstanceID: m.InstanceID},
		{InstanceID: m.InstanceID},
	}}
	resp := ask(m.client, req)
	wantCode(t, resp.ErrorCode, noError)
	want(t, "members", resp.Members, []kmsg.LeaveGroupResponseMember{
		{MemberID: "stranger", ErrorCode: kerr.UnknownMemberID.Code},
		{MemberID: "stranger", InstanceID: m.InstanceID, ErrorCode: kerr.FencedInstanceID.Code},
		{InstanceID: new("unknown"), ErrorCode: kerr.UnknownMemberID.Code},
		{InstanceID: m.InstanceID},
		{InstanceID: m.InstanceID, ErrorCode: kerr.UnknownMemberID.Code},
	})

	m.Group = newGroup(t)
	req.Group, req.Members = m.Group, req.Members[:1]
	resp = ask(m.client, req)
	wantCode(t, resp.ErrorCode, noError)
	wantCode(t, only(t, resp.Members).ErrorCode, kerr.UnknownMemberID)
	m.pin(kmsg.LeaveGroup, 2)
	wantCode(t, m.leave(), kerr.UnknownMemberID)
}

func TestSilentMemberExpiresButOneBlockedInAJoinDoesNot(t *testing.T) {
	t.Parallel()
	group := newGroup(t)
	silent, blocked := newMember(t, group), newMember(t, group)
	silent.SessionTimeoutMillis, blocked.SessionTimeoutMillis = 7000, 6000
	silent.lead().admit(blocked)

	start := time.Now()
	blocked.Protocols = offer(subscription("other"), "range")
	want(t, "members", only(t, blocked.join().Members).MemberID, blocked.MemberID)
	want(t, "the join outlasted its own session", time.Since(start) > minSessionTimeout, true)
	wantCode(t, silent.heartbeat(), kerr.UnknownMemberID)
}

func TestMemberThatMissesTheRebalanceIsRemovedAndCannotCommit(t *testing.T) {
	t.Parallel()
	group := newGroup(t)
	slow, prompt := newMember(t, group), newMember(t, group)
	slow.RebalanceTimeoutMillis, prompt.RebalanceTimeoutMillis = 2000, 100
	p := slow.newPartition()
	slow.lead()

	start := time.Now()
	prompt.startJoin()
	eventually(t, "removal despite heartbeats", func() bool { return slow.heartbeat() == kerr.UnknownMemberID.Code })
	want(t, "waited for the longest timeout", time.Since(start) > time.Second, true)
	want(t, "members", only(t, prompt.joined().Members).MemberID, prompt.MemberID)
	wantCode(t, slow.commit(p, 1), kerr.UnknownMemberID)
	slow.wantOffsets(group)
}

func TestLeaderThatNeverSyncsIsRemoved(t *testing.T) {
	t.Parallel()
	m := newMember(t, newGroup(t))
	m.RebalanceTimeoutMillis = 500
	m.join()
	eventually(t, "removal despite heartbeats", func() bool { return m.heartbeat() == kerr.UnknownMemberID.Code })
}

func TestRestartedStaticMemberKeepsItsPlaceAndFencesTheOldOne(t *testing.T) {
	t.Parallel()
	leader := newMember(t, newGroup(t)).lead()
	old := leader.admit(newStaticMember(t, leader.Group))
	restarted := newStaticMember(t, leader.Group)
	restarted.Protocols = offer(subscription("other"), "range")
	want(t, "generation", restarted.join().Generation, old.generation)
	want(t, "a new id after the instance", restarted.MemberID != old.MemberID && strings.HasPrefix(restarted.MemberID, "i-"), true)
	want(t, "assignment", restarted.sync(), "right")

	wantCode(t, old.heartbeat(), kerr.FencedInstanceID)
	wantCode(t, old.tryJoin().ErrorCode, kerr.FencedInstanceID)
	wantCode(t, ask(old.client, old.syncRequest()).ErrorCode, kerr.FencedInstanceID)
	wantCode(t, old.commit(old.newPartition(), 1), kerr.FencedInstanceID)
	wantCode(t, old.leave(), kerr.FencedInstanceID)
	old.InstanceID = nil
	wantCode(t, old.heartbeat(), kerr.UnknownMemberID)
	leader.wantUndisturbed()
}

func TestRestartedStaticLeaderIsKeptFromAssigning(t *testing.T) {
	t.Parallel()
	for _, version := range []int16{5, 8, 9} {
		old := newStaticMember(t, newGroup(t)).lead()
		m := newStaticMember(t, old.Group)
		m.pin(kmsg.JoinGroup, version)
		resp := m.join()
		want(t, "generation", resp.Generation, 1)
		want(t, "leader", resp.LeaderID, since(version, 9, m.MemberID, old.MemberID))
		want(t, "members", len(resp.Members), since(version, 9, 1, 0))
		want(t, "skip assignment", resp.SkipAssignment, version >= 9)
		want(t, "assignment", m.sync(), "all")
	}
}

func TestRestartedStaticMemberExpiresByItsNewTimeout(t *testing.T) {
	t.Parallel()
	old := newStaticMember(t, newGroup(t)).lead()
	m := newStaticMember(t, old.Group)
	m.SessionTimeoutMillis = 6000
	m.join()
	m.sync()
	wantCode(t, m.heartbeat(), noError)
	m.awaitState(m.Group, "Empty")
}
