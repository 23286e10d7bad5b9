//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/silt/silt/internal/groupadmin"
	"github.com/silt/silt/internal/testkit/history"
)

const (
	partitions = 4

	quorumTopic, objectTopic, compactedTopic, copyTopic = "quorum", "object", "compacted", "copy"
	classicGroup, modernGroup, copyGroup                = "classic", "kip-848", "copiers"
	javaClassicGroup, javaModernGroup                   = "java-classic", "java-kip-848"

	sessionTimeout = 6 * time.Second
	// requestTimeout is short, so that clients give up on requests that are only delayed.
	requestTimeout = 3 * time.Second
)

var (
	writtenTopics = []string{quorumTopic, objectTopic, compactedTopic}
	topicConfigs  = map[string]map[string]*string{
		quorumTopic: nil, copyTopic: nil, objectTopic: {"durability": new("object")},
		compactedTopic: {"cleanup.policy": new("compact"), "min.cleanable.dirty.ratio": new("0.01"), "delete.retention.ms": new("1000")},
	}
	olderProtocol = kgo.MaxVersions(kversion.V3_7_0())
)

// subscriptions returns the topics of each group.
func subscriptions() map[string][]string {
	topics := map[string][]string{classicGroup: writtenTopics, modernGroup: writtenTopics, copyGroup: {quorumTopic}}
	if *javaFlag {
		topics[javaClassicGroup], topics[javaModernGroup] = writtenTopics, writtenTopics
	}
	return topics
}

// A workload is all the clients.
type workload struct {
	*recorder
	t       *testing.T
	logs    string
	seeds   []string
	luck    *rand.Rand
	admin   *kadm.Client
	workers []*worker

	writers, readers crew
	transactions     atomic.Int64
}

// A crew is a set of workers that stop together. When working ends, they finish what they have begun.
// When lasting ends, they give that up too.
type crew struct {
	working, lasting context.Context
	stop, abandon    context.CancelFunc
	running          sync.WaitGroup
}

// A worker is one application, which may go through many clients.
type worker struct {
	*workload
	*crew
	name      string
	luck      *rand.Rand
	sent      int
	abandoned int          // How many transactional ids it has given up.
	done      atomic.Int64 // Records acknowledged or committed.
}

func startWorkload(c *cluster, seed uint64) *workload {
	t := c.t
	w := &workload{recorder: c.recorder, t: t, logs: c.logs, seeds: c.seeds(), luck: rand.New(rand.NewPCG(seed, 1))}
	w.admin = kadm.NewClient(w.client("admin"))
	t.Cleanup(w.admin.Close)
	for _, c := range []*crew{&w.writers, &w.readers} {
		c.lasting, c.abandon = context.WithCancel(t.Context())
		c.working, c.stop = context.WithCancel(c.lasting)
		t.Cleanup(c.running.Wait)
	}
	w.prepare()

	w.hire(&w.writers, "plain", 1, func(p *worker) { p.produce(false, kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck())) })
	w.hire(&w.writers, "idempotent", 1, func(p *worker) { p.produce(true) })
	w.hire(&w.writers, "zoned", 1, func(p *worker) { p.produce(true, kgo.ClientID("zoned,silt_zone=zone-1")) })
	w.hire(&w.writers, "transactional", 1, func(p *worker) { p.transact() })
	w.hire(&w.writers, "older-transactional", 1, func(p *worker) { p.transact(olderProtocol) })
	w.hire(&w.readers, classicGroup, 2, func(m *worker) { m.consume(classicGroup) })
	w.hire(&w.readers, modernGroup, 2, func(m *worker) { m.consume(modernGroup, kgo.ServerSideBalancer()) })
	w.hire(&w.readers, copyGroup, 2, (*worker).copy)
	w.hire(&w.readers, "offsets", 1, (*worker).watchOffsets)
	if *javaFlag {
		w.hireJava(&w.writers, "write", "java-idempotent", "java-transactional")
		w.hireJava(&w.readers, "read", javaClassicGroup, javaModernGroup, javaClassicGroup+"-2", javaModernGroup+"-2")
	}
	return w
}

func (w *workload) prepare() {
	for topic, configs := range topicConfigs {
		_, err := w.admin.CreateTopic(w.t.Context(), partitions, -1, configs, topic)
		must(w.t, err)
	}
	client := w.client("one-off")
	defer client.Close()
	for _, group := range []string{modernGroup, javaModernGroup} {
		must(w.t, groupadmin.Configure(w.t.Context(), client, group, map[string]string{
			"consumer.session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()), "consumer.heartbeat.interval.ms": "500",
		}))
	}
	w.record(func(h *history.History) {
		h.Subscriptions, h.Copies[copyTopic] = subscriptions(), quorumTopic
		delete(h.Subscriptions, copyGroup) // What it has read shows in the copy.
	})
}

// hire starts workers that do a job over and over, until their crew stops.
func (w *workload) hire(c *crew, name string, count int, job func(*worker)) {
	for i := range count {
		hired := &worker{workload: w, crew: c, name: name, luck: rand.New(rand.NewPCG(w.luck.Uint64(), 0))}
		w.workers = append(w.workers, hired)
		if i > 0 {
			hired.name = fmt.Sprint(name, "-", i+1)
		}
		c.running.Go(func() {
			for hired.rest(100 * time.Millisecond) {
				job(hired)
			}
		})
	}
}

// rest waits for a while, and reports whether the worker's crew is still working.
func (w *worker) rest(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-w.working.Done():
	}
	return w.working.Err() == nil
}

func (w *workload) options(name string, more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(w.seeds...), kgo.ClientID(name), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequestTimeoutOverhead(requestTimeout), kgo.ProduceRequestTimeout(requestTimeout), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.MetadataMinAge(250 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }),
		kgo.AlwaysRetryEOF(), // A proxy that closes a connection at once looks to the client like a server that requires TLS.
		kgo.ProducerOnDataLossDetected(func(topic string, partition int32) {
			if w.awaitsSpools() {
				w.count("excused: a producer was refused while spools were missing")
				return
			}
			w.anomaly(history.ClientError, "%s was told that %s[%d] has lost records", name, topic, partition)
		}),
	}, more...)
}

func (w *workload) client(name string, more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(w.options(name, more...)...)
	if err != nil {
		panic(err) // The options are wrong.
	}
	return client
}

// progress returns what each worker has done.
func (w *workload) progress() map[string]int64 {
	done := map[string]int64{}
	for _, worker := range w.workers {
		done[worker.name] = worker.done.Load()
	}
	return done
}

func (w *workload) awaitProgress(deadline time.Time) {
	idle, began := w.progress(), time.Now()
	var slowest []string
	if !eventually(time.Until(deadline), func() bool {
		now := w.progress()
		slowest = slices.Sorted(maps.Keys(idle))
		maps.DeleteFunc(idle, func(name string, before int64) bool { return now[name] > before })
		return len(idle) == 0
	}) {
		w.anomaly(history.Stuck, "%v did nothing for %v after the faults", slowest, recovery)
	} else if took := time.Since(began); took > recovery/6 {
		w.note("waited %.1fs for %v", took.Seconds(), slowest)
	}
}

// finish lets the writers end, and the readers catch up with them, and then reads every log.
func (w *workload) finish() {
	deadline := time.Now().Add(recovery)
	ctx, cancel := context.WithDeadline(w.t.Context(), deadline)
	defer cancel()
	w.writers.stop()
	defer context.AfterFunc(ctx, w.writers.abandon)()
	w.writers.running.Wait()
	if ctx.Err() != nil {
		w.anomaly(history.Stuck, "a writer had not finished %v after the faults", recovery)
	}

	// A group's offsets reach a log's end only if that is a record, and not a marker.
	last := &worker{workload: w, crew: &crew{lasting: ctx}, name: "last", luck: w.luck}
	client := w.client(last.name)
	defer client.Close()
	var behind error
	eventually(time.Until(deadline), func() bool { behind = w.openTransaction(ctx, writtenTopics); return behind == nil })
	for _, topic := range writtenTopics {
		for p := range int32(partitions) {
			last.send(client, history.Write{Place: history.Place{Partition: history.Partition{Topic: topic, Index: p}}, Idempotent: true}, nil)
		}
	}
	if behind == nil {
		behind = client.Flush(ctx)
	}
	if behind != nil || !eventually(time.Until(deadline), func() bool { behind = w.lag(ctx); return behind == nil }) {
		w.anomaly(history.Stuck, "%v after the faults: %v", recovery, behind)
	}
	w.readers.stop()
	w.readers.abandon()
	w.readers.running.Wait()
	for topic := range topicConfigs {
		if err := w.readLogs(w.t.Context(), topic, partitions); err != nil {
			w.anomaly(history.Stuck, "reading %s to its end: %v", topic, err)
		}
	}
}
