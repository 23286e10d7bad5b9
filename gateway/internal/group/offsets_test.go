package group

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestCommitWithoutAGenerationNeedsAnEmptyGroup(t *testing.T) {
	w := newWorld(t)
	outsider := w.newClassic()
	wantCode(t, outsider.commit(), kerr.IllegalGeneration)
	want(t, "deleting nothing", w.Delete(), kerr.GroupIDNotFound)
	outsider.generation = -1
	wantCode(t, outsider.commit(), nil)
	want(t, "exists", w.Exists(), true)

	m := w.newClassic().lead()
	wantCode(t, outsider.commit(), kerr.UnknownMemberID)
	want(t, "deleting a live group", w.Delete(), kerr.NonEmptyGroup)
	m.leave()
	want(t, "deleting an empty group", w.Delete(), nil)
	want(t, "generation of its successor", w.newClassic().join().generation, 1)
}

func TestOffsetsGoOnlyWhenUnsubscribedOrLongEmpty(t *testing.T) {
	for name, populate := range map[string]func(*world){
		"classic":  func(w *world) { w.newClassic().lead() },
		"consumer": func(w *world) { w.newConsumer("m").heartbeat() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			populate(w)
			subscribed, _ := w.AdmitOffsetDelete(w.env)
			want(t, "subscribed", []bool{subscribed("t"), subscribed("other")}, []bool{true, false})
			want(t, "a subscribed topic expires", w.OffsetsExpire(w.env, "t", w.env.Now), false)
			want(t, "another topic expires", w.OffsetsExpire(w.env, "other", w.env.Now), true)

			w.advance(sessionTimeout)
			w.failOver()
			want(t, "expires at once", w.OffsetsExpire(w.env, "t", w.env.Now), false)
			want(t, "expires later", w.OffsetsExpire(w.env, "t", w.env.Now.Add(time.Second)), true)
		})
	}
}
