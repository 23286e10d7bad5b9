package group

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

func TestSecondMemberCausesOneRebalance(t *testing.T) {
	w := newWorld(t)
	a, b := w.newClassic().lead(), w.newClassic().join()
	want(t, "answer to the newcomer", b.joined, nil)
	wantCode(t, a.heartbeat(), kerr.RebalanceInProgress)
	wantCode(t, a.commit(), nil)

	want(t, "members shown to the leader", len(a.join().joined.Members), 2)
	want(t, "generation", b.generation, 2)
	wantCode(t, b.heartbeat(), nil)
	wantCode(t, b.commit(), kerr.RebalanceInProgress)
	want(t, "answer to the follower", b.sync().synced, nil)

	a.sync(b.gets(3)).wantPartitions()
	b.wantPartitions(3)
	want(t, "generation of an unchanged follower", b.join().generation, 2)
	w.wantState("Stable", 2)
	a.join()
	w.wantState("PreparingRebalance", 2)
}

func TestInitialDelayIsExtendedWhileMembersKeepComing(t *testing.T) {
	w := newWorld(t)
	w.env.InitialDelay = 3 * time.Second
	first := w.newClassic().join()
	w.advance(time.Second)
	w.newClassic().join()
	w.advance(5*time.Second - tick)
	want(t, "answer", first.joined, nil)
	w.advance(tick)
	w.wantState("CompletingRebalance", 2)
}

func TestInitialDelayEndsWithTheRebalanceTimeout(t *testing.T) {
	w := newWorld(t)
	w.env.InitialDelay = 4 * time.Second
	for range rebalanceTimeout / time.Second {
		w.newClassic().join()
		w.advance(time.Second)
	}
	w.wantState("CompletingRebalance", 30)
}

func TestUnusedMemberIDHoldsUpARebalanceUntilItExpires(t *testing.T) {
	w := newWorld(t)
	a, b := w.newClassic().lead(), w.newClassic()
	b.Version = 4
	wantCode(t, b.join().joined.ErrorCode, kerr.MemberIDRequired)
	wantCode(t, a.heartbeat(), nil)
	want(t, "answer", a.join().joined, nil)
	w.advance(sessionTimeout)
	want(t, "generation", a.generation, 2)
	wantCode(t, b.join().joined.ErrorCode, kerr.UnknownMemberID)
}

func TestMemberThatOnlyHeartbeatsIsRemovedAtTheRebalanceTimeout(t *testing.T) {
	w := newWorld(t)
	slow, prompt := w.newClassic().lead(), w.newClassic().join()
	w.advance(rebalanceTimeout, slow)
	want(t, "leader", prompt.joined.LeaderID, prompt.MemberID)
	wantCode(t, slow.commit(), kerr.UnknownMemberID)
}

func TestLeaderThatNeverSyncsIsRemoved(t *testing.T) {
	w := newWorld(t)
	leader, follower := w.newClassic().lead(), w.newClassic().join()
	leader.join()
	follower.sync()
	w.advance(rebalanceTimeout, leader)
	wantCode(t, follower.synced.ErrorCode, kerr.RebalanceInProgress)
	w.wantState("PreparingRebalance", 1)
}

func TestCommitKeepsAMemberAlive(t *testing.T) {
	w := newWorld(t)
	m := w.newClassic().lead()
	w.advance(sessionTimeout - tick)
	wantCode(t, m.commit(), nil)
	w.advance(sessionTimeout - tick)
	w.wantState("Stable", 1)
	w.advance(tick)
	w.wantState("Empty", 0)
}

func TestMembersVoteAmongCommonProtocols(t *testing.T) {
	w := newWorld(t)
	w.env.InitialDelay = tick
	var last *classic
	for _, names := range []string{"own x y", "y x", "y y x"} {
		last = w.newClassic()
		last.ProtocolType, last.Protocols = "connect", offers(nil, strings.Fields(names)...)
		last.join()
	}
	w.advance(2 * tick)
	want(t, "protocol", *last.joined.Protocol, "y")
}

func TestRestartedStaticLeaderKeepsItsPlace(t *testing.T) {
	w := newWorld(t)
	old, restarted := w.newStatic("i").lead(), w.newStatic("i").join()
	want(t, "generation", restarted.generation, old.generation)
	want(t, "told to skip assigning", restarted.joined.SkipAssignment, true)
	restarted.sync().wantPartitions(0, 1, 2, 3)
	wantCode(t, old.heartbeat(), kerr.FencedInstanceID)

	older := w.newStatic("i")
	older.Version = 8
	want(t, "leader", older.join().joined.LeaderID, restarted.MemberID)
}

func TestHeldJoinIsAnsweredWhenSupersededFencedOrRemoved(t *testing.T) {
	w := newWorld(t)
	a := w.newClassic().lead()
	first := a.admit(w.newStatic("i"))
	first.Protocols = offers(nil, "range")
	retry := *first.join()
	retry.join()
	wantCode(t, first.joined.ErrorCode, kerr.RebalanceInProgress)
	successor := w.newStatic("i").join()
	wantCode(t, retry.joined.ErrorCode, kerr.FencedInstanceID)
	w.Leave(w.env, &kmsg.LeaveGroupRequest{Version: 3, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: new("i")}}})
	w.flush()
	wantCode(t, successor.joined.ErrorCode, kerr.UnknownMemberID)
}

func TestRefusedJoinCreatesNoGroup(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*classic)
		want  *kerr.Error
	}{
		"short session":  {func(m *classic) { m.SessionTimeoutMillis = 5999 }, kerr.InvalidSessionTimeout},
		"no protocols":   {func(m *classic) { m.Protocols = nil }, kerr.InconsistentGroupProtocol},
		"unknown member": {func(m *classic) { m.MemberID = "stranger" }, kerr.UnknownMemberID},
		"huge metadata":  {func(m *classic) { m.Protocols = offers(make([]byte, core.MaxMemberBytes), "range") }, core.ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			m := newWorld(t).newClassic()
			tc.spoil(m)
			wantCode(t, m.join().joined.ErrorCode, tc.want)
			want(t, "exists", m.w.Exists(), false)
		})
	}
}

func TestUnusedMemberIDsAreBounded(t *testing.T) {
	w := newWorld(t)
	ask := func() int16 {
		m := w.newClassic()
		m.Version = 4
		return m.join().joined.ErrorCode
	}
	for range maxMembers {
		wantCode(t, ask(), kerr.MemberIDRequired)
	}
	wantCode(t, ask(), kerr.GroupMaxSizeReached)
}

func TestBytesOfAGroupAreBounded(t *testing.T) {
	w := newWorld(t)
	leader := w.newClassic().join()
	leader.sync(portion{MemberID: leader.MemberID, MemberAssignment: make([]byte, core.MaxMemberBytes+1)})
	wantCode(t, leader.synced.ErrorCode, core.ErrTooLarge)
	w.wantState("CompletingRebalance", 1)

	m := w.newClassic()
	m.Protocols = offers(make([]byte, core.MaxMemberBytes-100), "range")
	for range core.MaxGroupBytes / core.MaxMemberBytes {
		want(t, "answer", m.join().joined, nil)
	}
	wantCode(t, m.join().joined.ErrorCode, kerr.GroupMaxSizeReached)
}
