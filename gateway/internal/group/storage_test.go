package group

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/internal/testkit/golden"
)

func TestStableGroupsWriteNothingAndSurviveAFailover(t *testing.T) {
	w := newWorld(t)
	a := w.newClassic().lead()
	b := a.admit(w.newStatic("\xff\x00"))
	w.env.Now = w.env.Now.Add(time.Hour)
	w.failOver()
	w.advance(sessionTimeout - tick)
	wantCode(t, w.Heartbeat(w.env, &kmsg.HeartbeatRequest{MemberID: a.MemberID, Generation: 2}).ErrorCode, nil)
	want(t, "dirty", w.Dirty(), false)
	b.sync().wantPartitions(2, 3)

	w = newWorld(t)
	m := w.newConsumer("m")
	m.SubscribedTopicRegex = new(".*")
	m.wantCount(4)
	w.failOver()
	w.Tick(w.env)
	wantCode(t, w.ConsumerHeartbeat(w.env, someClient, &m.consumerRequest).ErrorCode, nil)
	want(t, "dirty", w.Dirty(), false)
}

func TestRebalanceIsFinishedAfterAFailover(t *testing.T) {
	w := newWorld(t)
	a, b := w.newClassic().lead(), w.newStatic("i").join()
	w.failOver()
	wantCode(t, a.heartbeat(), kerr.RebalanceInProgress)
	b.join()
	a.join()
	b.sync()
	w.failOver()
	a.sync(b.gets(1))
	b.sync().wantPartitions(1)
	want(t, "generation", b.generation, 2)
}

func TestOutageOfTheCoordinatorExpiresNobody(t *testing.T) {
	w := newWorld(t)
	w.newClassic().lead()
	w.newClassic().join()
	w.env.Now = w.env.Now.Add(time.Hour)
	w.RestartTimers(w.env)
	w.advance(sessionTimeout - tick)
	w.wantState("PreparingRebalance", 2)
}

// dump returns what is stored of the group.
func (w *world) dump() []byte {
	dump := fmt.Appendf(nil, "header %x\n", w.header)
	for _, id := range slices.Sorted(maps.Keys(w.rows)) {
		dump = fmt.Appendf(dump, "%s %x\n", id, w.rows[id])
	}
	return dump
}

func TestStoredFormatIsStable(t *testing.T) {
	w := newWorld(t)
	var dump []byte
	snapshot := func() {
		dump = append(dump, w.dump()...)
		w.failOver()
	}
	w.newStatic("i").lead()
	snapshot()
	m := w.newConsumer("m")
	m.SubscribedTopicRegex, m.RackID, m.ServerAssignor = new("t.*"), new("rack"), new("range")
	m.heartbeat()
	snapshot()
	golden.Check(t, "group-v1.txt", dump)
}

func TestDamagedOrNewerRowsAreRefused(t *testing.T) {
	w := newWorld(t)
	w.newConsumer("m").heartbeat()
	w.wantDamageRefused("m")
}

func (w *world) wantDamageRefused(member string) {
	t := w.t
	spoiled := func(data []byte) [][]byte {
		all := [][]byte{append([]byte{core.FormatVersion + 1}, data[1:]...), append(slices.Clone(data), 0)}
		for length := range data {
			all = append(all, data[:length])
		}
		return all
	}
	for _, header := range spoiled(w.header) {
		_, err := Restore("g", header, w.rows)
		want(t, fmt.Sprintf("header %x is unreadable", header), errors.Is(err, ErrUnreadable), true)
	}
	for _, row := range spoiled(w.rows[member]) {
		_, err := Restore("g", w.header, map[string][]byte{member: row})
		want(t, fmt.Sprintf("member %x is unreadable", row), errors.Is(err, ErrUnreadable), true)
	}
}
