package segmenter

import (
	"strings"
	"testing"
	"time"
)

const (
	slowCommit = 20 * time.Millisecond
	refillTime = slowCommit / 4
	turnaround = time.Millisecond
	appendTime = time.Millisecond / 2
)

// refillStory is told on spools, with a Postgres that is far away.
func refillStory(t *testing.T, tell func(r *rig)) {
	quorumStory(t, func(r *rig) {
		r.afterDecide = func() { time.Sleep(slowCommit) }
		tell(r)
	})
}

// burst sends requests to a lane that is idle, so the first commits alone. It returns once that one is answered.
func (r *rig) burst(conn *Connection, requests int, value string) (last *Pending) {
	first := r.sendNeeding(2, conn, plain(value))
	for range requests - 1 {
		last = r.sendNeeding(2, conn, plain(value))
	}
	first.Wait()
	return last
}

// wantAnswerAfter checks how long a request has still to wait, on the fake clock.
func (r *rig) wantAnswerAfter(p *Pending, want time.Duration) {
	r.Helper()
	began := time.Now()
	if err := p.Wait()[0].Err; err != nil || time.Since(began) != want {
		r.Errorf("got error %v after %v, want an offset after %v", err, time.Since(began), want)
	}
}

func TestRequestThatWaitedForAnAnswerJoinsTheNextCommit(t *testing.T) {
	refillStory(t, func(r *rig) {
		conn := &Connection{}
		r.burst(conn, window, "a")
		r.spools.onAppend = func(int) error { time.Sleep(appendTime); return nil }
		time.Sleep(turnaround)
		r.wantAnswerAfter(r.sendNeeding(2, conn, plain("b")), appendTime+slowCommit)
	})
}

func TestOnlyAFullWindowIsWaitedFor(t *testing.T) {
	for requests, want := range map[int]time.Duration{window - 1: slowCommit, window: refillTime + slowCommit, window + 1: slowCommit} {
		refillStory(t, func(r *rig) { r.wantAnswerAfter(r.burst(&Connection{}, requests, "a"), want) })
	}
}

func TestLargeChunksAreNotHeldForARefill(t *testing.T) {
	refillStory(t, func(r *rig) {
		r.wantAnswerAfter(r.burst(&Connection{}, window, strings.Repeat("a", smallChunkBytes)), slowCommit)
	})
}

func TestClientThatWasSlowToRefillIsNotWaitedForAgain(t *testing.T) {
	refillStory(t, func(r *rig) {
		conn := &Connection{}
		r.burst(conn, window, "a").Wait()
		r.wantAnswerAfter(r.burst(conn, window, "b"), slowCommit)
	})
}

func TestRefillSharesAnAppendWhileItsBatchesAreFull(t *testing.T) {
	for bytes, want := range map[int]int{1: window, backloggedBytes: 1} {
		refillStory(t, func(r *rig) {
			conn := &Connection{}
			r.burst(conn, window, "a")
			r.sendNeeding(2, conn, plain("b")).Wait() // A whole window is answered at once.
			r.spools.change(func() { r.spools.appends = 0 })
			for range window {
				r.sendNeeding(2, conn, plain(strings.Repeat("c", bytes)))
			}
			if appends := r.count(&r.spools.appends); appends != want {
				r.Errorf("requests of %d bytes took %d appends, want %d", bytes, appends, want)
			}
		})
	}
}
