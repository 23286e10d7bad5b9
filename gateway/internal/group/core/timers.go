package core

import (
	"container/heap"
	"time"
)

// A Timer is stopped until Timers.Start is called with it. It must not be copied while it runs.
type Timer struct {
	running  bool
	length   time.Duration
	due      time.Time
	serial   uint64 // Orders timers that are due at the same time.
	position int    // Its index in the heap.
	expire   func(Env)
}

// Running reports whether the timer has been started, and has neither expired nor been stopped since.
func (t *Timer) Running() bool { return t.running }

// Timers holds the running timers, soonest first.
type Timers struct {
	queue   timerQueue
	started uint64
}

// Start runs t from now, whether or not it was running.
func (ts *Timers) Start(t *Timer, now time.Time, length time.Duration, expire func(Env)) {
	ts.Stop(t)
	ts.started++
	// Without a minimum length, a timer that starts itself again when it expires could keep Fire from ever returning.
	length = max(length, time.Millisecond)
	*t = Timer{running: true, length: length, due: now.Add(length), serial: ts.started, expire: expire}
	heap.Push(&ts.queue, t)
}

// Stop does nothing to a timer that is not running.
func (ts *Timers) Stop(t *Timer) {
	if t.running {
		heap.Remove(&ts.queue, t.position)
		t.running = false
	}
}

// Fire expires the timers that are due.
func (ts *Timers) Fire(env Env) {
	for len(ts.queue) > 0 && !ts.queue[0].due.After(env.Now) {
		t := ts.queue[0]
		ts.Stop(t)
		t.expire(env)
	}
}

// Restart gives every running timer its full length again.
func (ts *Timers) Restart(now time.Time) {
	for _, t := range ts.queue {
		t.due = now.Add(t.length)
	}
	heap.Init(&ts.queue)
}

// timerQueue implements heap.Interface.
type timerQueue []*Timer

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
	t := x.(*Timer)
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
