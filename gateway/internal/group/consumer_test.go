package group

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group/core"
)

// startHandover returns a member that was told to give up two of four partitions, and one that waits for them.
func startHandover(w *world) (giver, taker *consumer) {
	giver, taker = w.newConsumer("giver"), w.newConsumer("taker")
	giver.wantCount(4)
	taker.wantCount(0)
	giver.wantCount(2)
	return giver, taker
}

func TestPartitionIsGrantedOnlyAfterItIsGivenUp(t *testing.T) {
	w := newWorld(t)
	giver, taker := startHandover(w)
	want(t, "epoch while it reports nothing", giver.sendEpoch(2).MemberEpoch, 2)
	taker.wantCount(0)
	w.wantState("Reconciling", 2)

	giver.wantCount(2)
	want(t, "epoch after giving up", giver.MemberEpoch, 3)
	taker.wantCount(2)
	w.wantState("Stable", 2)
}

type unrevoking struct{ *consumer }

func (m unrevoking) heartbeat() int16 { return m.sendEpoch(m.MemberEpoch).ErrorCode }

func TestMemberThatDoesNotRevokeIsRemovedEvenAcrossAFailover(t *testing.T) {
	w := newWorld(t)
	giver, taker := startHandover(w)
	w.failOver()
	w.advance(rebalanceTimeout-tick, unrevoking{giver}, taker)
	taker.wantCount(0)
	w.advance(tick)
	taker.wantCount(4)
	wantCode(t, giver.heartbeat(), kerr.UnknownMemberID)
}

func TestPreviousEpochIsAcceptedAfterALostAnswer(t *testing.T) {
	w := newWorld(t)
	giver, _ := startHandover(w)
	giver.send(giver.consumerRequest)
	wantCode(t, giver.sendEpoch(2).ErrorCode, kerr.FencedMemberEpoch)
	wantCode(t, giver.sendEpoch(4).ErrorCode, kerr.FencedMemberEpoch)
	giver.wantCount(2)
	want(t, "epoch", giver.MemberEpoch, 3)
}

func TestOldEpochMayCommitOnlyWhatWasHeldEverSince(t *testing.T) {
	w := newWorld(t)
	giver, taker := startHandover(w)
	converge(giver, taker)
	kept, moved := reportedBy(&giver.consumerRequest)[0], reportedBy(&taker.consumerRequest)[0]
	wantCode(t, giver.commit(2, kept), nil)
	wantCode(t, giver.commit(2, moved), kerr.StaleMemberEpoch)
	wantCode(t, taker.commit(2, moved), kerr.StaleMemberEpoch)
	wantCode(t, giver.commit(4, kept), kerr.StaleMemberEpoch)
	want(t, "fetch", w.AdmitFetch(&giver.MemberID, 2), kerr.StaleMemberEpoch)
	want(t, "fetch by an operator", w.AdmitFetch(nil, -1), nil)
}

func TestStaticConsumerIsReplacedOnlyAfterItSteppedOut(t *testing.T) {
	w := newWorld(t)
	old, restarted, other := w.newConsumer("old"), w.newConsumer("restarted"), w.newConsumer("other")
	old.InstanceID, restarted.InstanceID = new("i"), new("i")
	converge(old, other)
	wantCode(t, restarted.heartbeat(), kerr.UnreleasedInstanceID)
	wantCode(t, old.sendEpoch(core.StaticLeaveEpoch).ErrorCode, nil)
	other.wantCount(2)
	restarted.wantCount(2)
	want(t, "partitions", restarted.Topics, old.Topics)
	want(t, "epoch", restarted.MemberEpoch, old.MemberEpoch)
	wantCode(t, old.heartbeat(), kerr.FencedInstanceID)
}

func TestRegexFollowsWholeNamesThroughTheirLives(t *testing.T) {
	w := newWorld(t)
	m := w.newConsumer("m")
	m.SubscribedTopicNames, m.SubscribedTopicRegex = nil, new("(")
	wantCode(t, m.heartbeat(), kerr.InvalidRegularExpression)
	want(t, "exists", w.Exists(), false)

	m.SubscribedTopicRegex = new(`a|a\Q.b`)
	w.catalog.set("a.bc", 1)
	m.wantCount(0)
	w.catalog.set("a.b", 1)
	m.wantCount(1)
	w.catalog.set("a.b", 3)
	m.wantCount(3)
	w.catalog.set("a.b", 0)
	w.catalog.set("a.b", 3)
	m.wantCount(0)
	m.wantCount(3)
}

func TestJoinsWithinTheAssignmentIntervalShareOneAssignment(t *testing.T) {
	w := newWorld(t)
	w.env.Settings.AssignmentInterval = time.Second
	a, b, c, d := w.newConsumer("a"), w.newConsumer("b"), w.newConsumer("c"), w.newConsumer("d")
	converge(a, b, c, d)
	a.wantCount(4)
	w.wantState("Assigning", 4)
	w.advance(time.Second)
	converge(a, b, c, d)
	d.wantCount(1)
}

func TestChangeOfPreferredAssignorReassigns(t *testing.T) {
	w := newWorld(t)
	m := w.newConsumer("m")
	m.wantCount(4)
	m.ServerAssignor = new("sticky")
	wantCode(t, m.heartbeat(), kerr.UnsupportedAssignor)
	m.ServerAssignor = new("range")
	m.wantCount(4)
	want(t, "assignor", w.DescribeConsumer(w.env).AssignorName, "range")
	want(t, "epoch", m.MemberEpoch, 3)
}

func TestLeavingRewritesOnlyTheMembersThatGain(t *testing.T) {
	w := newWorld(t)
	w.catalog.set("t", 50)
	members := crowd(w, 50)
	converge(members...)
	members[0].sendEpoch(core.LeaveEpoch)
	stayer := members[1].consumerRequest
	w.ConsumerHeartbeat(w.env, someClient, &stayer)
	if changed := len(w.Changes().Members); changed > 2 {
		t.Fatalf("%d members changed, want the sender and the heir at most", changed)
	}
}

func crowd(w *world, size int) []*consumer {
	members := make([]*consumer, size)
	for i := range members {
		members[i] = w.newConsumer(fmt.Sprint(i))
	}
	return members
}

func BenchmarkThousandConsumersFormAGroup(b *testing.B) {
	for b.Loop() {
		w := newWorld(b)
		w.env.Settings.AssignmentInterval = time.Second
		w.catalog.set("t", 1000)
		members := crowd(w, 1000)
		converge(members...)
		w.advance(time.Second)
		converge(members...)
		want(b, "anyone idle", slices.ContainsFunc(members, func(m *consumer) bool { return len(m.Topics) == 0 }), false)
	}
}
