package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/disktest"
	"github.com/silt/silt/internal/testkit/history"
)

// A partition is the only partition of its topic.
type partition struct {
	ledger.Partition
	topic  string
	copies []int // Each batch needs one of these numbers of spools, as if the topic's config kept changing.
}

const shards = 2

var (
	expiring   = partition{ledger.Partition{ID: 3, Shard: 1}, "expiring", []int{2}}
	partitions = []partition{
		{ledger.Partition{ID: 0, Shard: 0}, "quorum", []int{2}},
		{ledger.Partition{ID: 1, Shard: 1}, "object", []int{0}},
		{ledger.Partition{ID: 2, Shard: 0}, "changing", []int{0, 2, 3}},
		expiring,
	}
)

func (p partition) named() history.Partition { return history.Partition{Topic: p.topic} }

// A world is everything in one run of the simulation.
type world struct {
	ctx                  context.Context
	began                time.Time
	schedule             *rand.Rand // Only the faults use this source, so that a seed always gives the same faults.
	luck                 *rand.Rand
	db                   *database
	bucket               *objects
	folder               bool // The bucket takes appends.
	gateways, compactors []*machine
	names                atomic.Int64 // Numbers the processes, writers, producers and records.

	mu        sync.Mutex
	history   *history.History
	anomalies history.Anomalies
	diary     strings.Builder
	limits    limits
}

func newWorld(ctx context.Context, seed uint64) *world {
	w := &world{
		ctx: ctx, began: time.Now(), schedule: rand.New(rand.NewPCG(seed, 0)), luck: rand.New(&sharedSource{source: rand.NewPCG(seed, 1)}),
		db: newDatabase(), bucket: newObjects(), folder: seed%3 == 0, history: history.New(), anomalies: history.Anomalies{},
	}
	w.beginArchive()
	zones := 1 + w.schedule.IntN(3)
	for i := range 2 + w.schedule.IntN(3) {
		m := &machine{world: w, name: fmt.Sprint("gateway-", i+1), zone: fmt.Sprint(i % zones), job: (*process).serve, db: w.db}
		m.disk.Store(disktest.New())
		w.gateways = append(w.gateways, m)
	}
	for i := range 2 {
		w.compactors = append(w.compactors, &machine{world: w, name: fmt.Sprint("compactor-", i+1), job: (*process).compact, db: w.db})
	}
	for _, m := range w.machines() {
		go m.supervise(ctx)
	}
	return w
}

type sharedSource struct {
	mu     sync.Mutex
	source rand.Source
}

func (s *sharedSource) Uint64() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.source.Uint64()
}

func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) record(change func(*history.History)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(w.history)
}

func (w *world) anomaly(kind history.Kind, format string, args ...any) {
	w.record(func(*history.History) { w.anomalies.Add(kind, format, args...) })
}

func (w *world) note(format string, args ...any) {
	w.record(func(*history.History) {
		fmt.Fprintf(&w.diary, "%7.3fs %s\n", w.now().Seconds(), fmt.Sprintf(format, args...))
	})
}

func upTo(luck *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(luck.Int64N(int64(d)))
}

func oneOf[T any](luck *rand.Rand, all []T) T { return all[luck.IntN(len(all))] }

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// A link is the connection to Postgres, the bucket, a gateway or a disk. Faults give it trouble.
type link struct{ trouble atomic.Pointer[trouble] }

type trouble struct {
	until      time.Time
	losesOneIn int           // 0 if it loses nothing.
	delay      time.Duration // The most that it adds to a message.
	stalls     bool
}

var errLost = errors.New("the message was lost")

// cross takes one message over some links. It sleeps for the message's delay, and returns errLost if a link loses it.
func (w *world) cross(usual time.Duration, links ...*link) (err error) {
	takes := upTo(w.luck, usual)
	for _, l := range links {
		t := l.trouble.Load()
		if t == nil || time.Now().After(t.until) {
			continue
		}
		if t.losesOneIn > 0 && w.luck.IntN(t.losesOneIn) == 0 {
			err = errLost
		}
		takes += upTo(w.luck, t.delay+1)
		if t.stalls {
			takes += time.Until(t.until)
		}
	}
	time.Sleep(takes)
	return err
}

// A route is the links between a process and what it calls.
type route struct {
	usual time.Duration
	links []*link
}

// travel takes a message from or to a process. A message that is already on its way arrives even if the process dies.
func (p *process) travel(r route) error {
	p.awake()
	if p.ctx.Err() != nil {
		return p.ctx.Err()
	}
	return p.cross(r.usual, r.links...)
}

// call sends a request over a route, runs serve, and brings the reply back. It can fail although serve has run, or has yet to run.
func call[T any](ctx context.Context, p *process, r route, serve func() (T, error)) (none T, _ error) {
	var result T
	ended := make(chan error, 1)
	go func() {
		err := p.travel(r)
		if err == nil {
			result, err = serve()
			if p.travel(r) != nil {
				err = errLost
			}
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		if err != nil {
			return none, err
		}
		return result, nil
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
