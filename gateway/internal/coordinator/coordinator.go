// Package coordinator runs the state machines of the groups that are routed to this gateway.
//
// What a state machine decides is stored before any client is told, so the next coordinator resumes from the last thing that
// clients heard. Whenever a write fails, the slot is given up and read again from Postgres. So no answer ever rests on a change
// that exists only in memory.
package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/silt/silt/gateway/internal/deadletter"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
)

// These errors say why a request did not reach its group, or why the group's answer cannot be given.
var (
	ErrElsewhere   = errors.New("another gateway coordinates the group")
	ErrUnavailable = errors.New("the group's coordinator is not available")
	ErrTooMany     = errors.New("there are too many groups")
)

const (
	// tickInterval is how often timers run, and how soon a change of route is acted on.
	tickInterval = 100 * time.Millisecond
	// hold is how long a request waits for a takeover or for Postgres before it fails. Waiting is better than failing at once,
	// because some clients rejoin their group after any error.
	hold     = 5 * time.Second
	holdPoll = 10 * time.Millisecond

	// The groups' timers pause when the last renewal of their claim, or the write in flight, is older than stall.
	stall = 2500 * time.Millisecond

	maxGroupsPerSlot = groups.MaxPerSlot
)

// Config says how a Coordinator works. Only Metrics may be left out.
type Config struct {
	Store        *metadata.Store
	RoutedHere   func(slot ledger.Shard) bool
	InitialDelay time.Duration // How long a new classic group waits for more members.
	Logger       *slog.Logger
	Metrics      prometheus.Registerer

	// Only share groups use these.
	Alive       func(process int64) bool // Reports whether a gateway's process has a live lease.
	Reader      *reader.Reader
	DeadLetters *deadletter.Writer
}

// A Coordinator serves groups while Run runs.
type Coordinator struct {
	cfg          Config
	slots        [ledger.Shards]slot
	toWrite      chan struct{}
	postings     chan posting
	writingSince atomic.Pointer[time.Time] // Nil between writes.
	complain     rate.Sometimes

	writeSeconds prometheus.Histogram
	takeovers    prometheus.Counter
	shareMetrics shareMetrics
}

// New returns a Coordinator that is not yet running.
func New(cfg Config) *Coordinator {
	with := promauto.With(cfg.Metrics)
	c := &Coordinator{
		postings: make(chan posting, letterWriters),
		cfg:      cfg, toWrite: make(chan struct{}, 1), complain: rate.Sometimes{Interval: 10 * time.Second},
		writeSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "silt_group_write_seconds", Help: "Time to store the changes and offsets of groups.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
		}),
		takeovers: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_group_takeovers_total", Help: "Slots of groups that this gateway began to coordinate.",
		}),
	}
	c.shareMetrics = c.newShareMetrics(with)
	return c
}

// Run coordinates until ctx ends, and then hands every slot over.
func (c *Coordinator) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	wg.Go(func() { c.writeChanges(ctx) })
	wg.Go(func() { every(ctx, tickInterval, c.tick) })
	wg.Go(func() { every(ctx, tickInterval, func() { c.takeOver(ctx) }) })
	wg.Go(func() { every(ctx, tickInterval, func() { c.handOver(ctx) }) })
	wg.Go(func() { every(ctx, renewInterval, func() { c.renew(ctx) }) })
	wg.Go(func() { every(ctx, sweepInterval, func() { c.sweep(ctx, time.Now()) }) })
	for range letterWriters {
		wg.Go(func() { c.writeLetters(ctx) })
	}
	wg.Wait()
	c.release(context.WithoutCancel(ctx), func(ledger.Shard) bool { return false })
	return nil
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for ctx.Err() == nil {
		do()
		pause.For(ctx, interval)
	}
}

func (c *Coordinator) warn(ctx context.Context, msg string, err error) {
	if ctx.Err() == nil {
		c.complain.Do(func() { c.cfg.Logger.Warn(msg, "err", err) })
	}
}

// tick runs the groups' timers. While Postgres stalls it expires no member, and afterwards it restarts the timers. During the
// stall the members' heartbeats were refused, or were stuck on their connections behind offset commits.
func (c *Coordinator) tick() {
	writing := c.writingSince.Load()
	for i := range c.slots {
		sl := &c.slots[i]
		sl.mu.Lock()
		now, wasPaused := time.Now(), sl.paused
		renewed := sl.validUntil.Add(-metadata.LeaseTerm)
		sl.paused = now.Sub(renewed) > stall || writing != nil && now.Sub(*writing) > stall
		if wasPaused && !sl.paused {
			c.restartTimers(sl)
		}
		for _, e := range sl.groups {
			if !sl.paused && e.unreadable == nil {
				e.Tick(c.env(sl, e.id, now))
				c.storeChanges(sl, e)
			}
		}
		if !sl.paused && !sl.leaving {
			c.eachShareGroup(sl, now, (*owned).tick)
		}
		sl.mu.Unlock()
	}
}

func (c *Coordinator) env(sl *slot, id string, now time.Time) group.Env {
	settings, ok := sl.settings[id]
	if !ok {
		settings = defaultSettings
	}
	return group.Env{Now: now, Topics: topics{c.cfg.Store}, Settings: settings, InitialDelay: c.cfg.InitialDelay, NewID: uuid.NewString}
}

// topics implements group.Topics with the store's topics and ACLs.
type topics struct{ store *metadata.Store }

func (t topics) Version() int64 {
	return t.store.Topics.Version() + t.store.Policy.Current().Version<<32
}

func (t topics) Visible(principal, host, name string) bool {
	address, _ := netip.ParseAddr(strings.TrimPrefix(host, "/"))
	return t.store.Policy.Current().Allows(access.Caller{Principal: principal, Host: address}, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name)
}

func (t topics) ByName(name string) (group.Topic, bool) {
	if topic := t.store.Topics.ByName(name); topic != nil {
		return describe(topic), true
	}
	return group.Topic{}, false
}

func (t topics) All() (all []group.Topic) {
	for _, topic := range t.store.Topics.All() {
		all = append(all, describe(topic))
	}
	return all
}

func describe(t *journal.Topic) group.Topic {
	return group.Topic{ID: t.ID, Name: t.Name, Partitions: int32(len(t.Partitions))}
}
