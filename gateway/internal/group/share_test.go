package group

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/gateway/internal/group/share"
	"github.com/silt/silt/internal/testkit/golden"
)

// A worker is a member of a share group.
type worker struct {
	*world
	kmsg.ShareGroupHeartbeatRequest
	partitions []int32
}

func (w *world) newWorker(id string) *worker {
	return &worker{world: w, ShareGroupHeartbeatRequest: kmsg.ShareGroupHeartbeatRequest{GroupID: w.id, MemberID: id, SubscribedTopicNames: []string{"t"}}}
}

func (m *worker) heartbeat() int16 {
	resp := m.ShareHeartbeat(m.env, someClient, &m.ShareGroupHeartbeatRequest)
	m.flush()
	if resp.ErrorCode == 0 {
		m.MemberEpoch, m.partitions = resp.MemberEpoch, nil
		for _, topic := range core.OrZero(resp.Assignment).TopicPartitions {
			m.partitions = append(m.partitions, topic.Partitions...)
		}
	}
	return resp.ErrorCode
}

func TestShareGroupFollowsItsMembersAndTopicsAcrossAFailover(t *testing.T) {
	w := newWorld(t)
	a, b := w.newWorker("a"), w.newWorker("b")
	w.advance(2*tick, a, b)
	want(t, "partitions", [][]int32{a.partitions, b.partitions}, [][]int32{{0, 1}, {2, 3}})

	w.failOver()
	wantCode(t, w.ShareHeartbeat(w.env, someClient, &a.ShareGroupHeartbeatRequest).ErrorCode, nil)
	want(t, "a heartbeat has something to store", w.Dirty(), false)

	w.catalog.set("t", 5)
	w.advance(sessionTimeout, a)
	want(t, "partitions once the other's session has ended", a.partitions, []int32{0, 1, 2, 3, 4})
	wantCode(t, b.heartbeat(), kerr.UnknownMemberID)

	w.advance(sessionTimeout)
	want(t, "state", w.List().GroupState, "Empty")
	want(t, "it expires", w.OffsetsExpire(w.env, "", w.env.Now.Add(time.Hour)), false)
}

func TestShareGroupRefusesMembersPastItsLimits(t *testing.T) {
	w := newWorld(t)
	large := w.newWorker("large")
	large.SubscribedTopicNames = []string{strings.Repeat("t", core.MaxMemberBytes)}
	wantCode(t, large.heartbeat(), core.ErrTooLarge)
	large.SubscribedTopicNames = make([]string, share.MaxTopics+1)
	wantCode(t, large.heartbeat(), kerr.InvalidRequest)
	want(t, "the group exists", w.Exists(), false)
	for i := range share.MaxMembers {
		wantCode(t, w.newWorker(fmt.Sprint(i)).heartbeat(), nil)
	}
	wantCode(t, w.newWorker("another").heartbeat(), kerr.GroupMaxSizeReached)
	wantCode(t, w.newWorker("0").heartbeat(), nil)
}

func TestStoredShareGroupIsStable(t *testing.T) {
	w := newWorld(t)
	a := w.newWorker("a")
	a.RackID = new("rack")
	w.advance(tick, a, w.newWorker("b"))
	golden.Check(t, "share-v1.txt", w.dump())
	w.failOver()
	w.wantDamageRefused("a")
}
