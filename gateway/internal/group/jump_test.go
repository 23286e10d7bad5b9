package group

import (
	"testing"
	"time"

	"github.com/silt/silt/gateway/internal/group/core"
)

func TestGroupGoesOnEmptyAfterAJumpAndKeepsItsOffsets(t *testing.T) {
	for name, join := range map[string]func(*world){
		"classic":  func(w *world) { w.newStatic("i").lead() },
		"consumer": func(w *world) { w.newConsumer("m").heartbeat() },
		"share":    func(w *world) { w.newWorker("m").heartbeat() },
		"streams": func(w *world) {
			w.beatStreams("m", core.JoinEpoch)
			w.flush()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			join(w)
			env := w.env
			env.Now = env.Now.Add(30 * 24 * time.Hour)
			g, err := RestoreAt(w.id, 100_001, w.header, nil)
			if err != nil {
				t.Fatal(err)
			}
			g.RestartTimers(env)
			want(t, "empty", g.Empty(), true)
			want(t, "its offsets expire", g.OffsetsExpire(env, "t", env.Now.Add(-time.Hour)), false)
			want(t, "to be stored", g.Dirty(), true)
			want(t, "the generation", g.Changes().Generation, 100_001)
		})
	}
}
