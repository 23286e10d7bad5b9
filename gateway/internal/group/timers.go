package group

import (
	"container/heap"
	"time"
)

// A timer is stopped until timers.start is called with it. It must not be copied while it runs.
type timer struct {
	running  bool
	length   time.Duration
	due      time.Time
	serial   uint64 // Orders timers that are due at the same time.
	position int    // Its index in the heap.
	expire   func(Env)
}

// timers holds the running timers, soonest first.
type timers struct {
	queue   timerQueue
	started uint64
}

// start runs t from now, whether or not it was running.
func (ts *timers) start(t *timer, now time.Time, length time.Duration, expire func(Env)) {
	ts.stop(t)
	ts.started++
	// Without a minimum length, a timer that starts itself again when it expires could keep fire from ever returning.
	length = max(length, time.Millisecond)
	*t = timer{running: true, length: length, due: now.Add(length), serial: ts.started, expire: expire}
	heap.Push(&ts.queue, t)
}

func (ts *timers) stop(t *timer) {
	if t.running {
		heap.Remove(&ts.queue, t.position)
		t.running = false
	}
}

func (ts *timers) fire(env Env) {
	for len(ts.queue) > 0 && !ts.queue[0].due.After(env.Now) {
		t := ts.queue[0]
		ts.stop(t)
		t.expire(env)
	}
}

// restart gives every running timer its full length again.
func (ts *timers) restart(now time.Time) {
	for _, t := range ts.queue {
		t.due = now.Add(t.length)
	}
	heap.Init(&ts.queue)
}

// timerQueue implements heap.Interface.
type timerQueue []*timer

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	if q[i].due.Equal(q[j].due) {
		return q[i].serial < q[j].serial
	}
	return q[i].due.Before(q[j].due)
}

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].position, q[j].position = i, j
}

func (q *timerQueue) Push(x any) {
	t := x.(*timer)
	t.position = len(*q)
	*q = append(*q, t)
}

func (q *timerQueue) Pop() any {
	last := len(*q) - 1
	t := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return t
}
