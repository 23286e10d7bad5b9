package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	loadTopic      = "load"
	loadPartitions = 8
)

// A load is an idempotent producer and a consumer that follows it, both franz-go. Each record's value is
// the offset that it ought to get, so a loss, a repeat or a swap shows at once.
type load struct {
	t              *testing.T
	sent, consumed atomic.Int64
	stopping       atomic.Bool
	flushed        atomic.Bool     // Every record that was sent is answered.
	running        context.Context // It ends at the first failure, which is its cause.
	stop           context.CancelCauseFunc
}

// startLoad creates a topic and loads it. The clients know only of this gateway at first.
func (g gateway) startLoad(options ...kgo.Opt) *load {
	g.t.Helper()
	g.connect().createTopic(loadTopic, loadPartitions)
	newClient := func(opts ...kgo.Opt) *kgo.Client {
		client, err := kgo.NewClient(slices.Concat(opts, options, []kgo.Opt{kgo.SeedBrokers(g.Addr())})...)
		must(g.t, err)
		g.t.Cleanup(client.Close)
		return client
	}
	producer := newClient(kgo.DefaultProduceTopic(loadTopic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(200), kgo.StopProducerOnDataLossDetected())
	consumer := newClient(kgo.ConsumeTopics(loadTopic), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()))

	l := &load{t: g.t}
	l.running, l.stop = context.WithCancelCause(g.t.Context())
	var clients sync.WaitGroup
	clients.Go(func() { l.produce(producer) })
	clients.Go(func() { l.consume(consumer) })
	g.t.Cleanup(clients.Wait)
	l.awaitProgress()
	return l
}

func (l *load) produce(client *kgo.Client) {
	defer l.flushed.Store(true)
	for n := int64(0); !l.stopping.Load() && l.running.Err() == nil; n = l.sent.Add(1) {
		offset := n / loadPartitions
		record := &kgo.Record{Partition: int32(n % loadPartitions), Value: strconv.AppendInt(nil, offset, 10)}
		client.Produce(l.running, record, func(r *kgo.Record, err error) {
			if err != nil || r.Offset != offset {
				l.stop(errors.Join(fmt.Errorf("record %d of partition %d got offset %d", offset, r.Partition, r.Offset), err))
			}
		})
	}
	_ = client.Flush(l.running) // It fails only if the load has failed.
}

func (l *load) consume(client *kgo.Client) {
	var next [loadPartitions]int64
	for l.running.Err() == nil {
		fetches := client.PollFetches(l.running)
		if err := fetches.Err(); err != nil {
			l.stop(fmt.Errorf("consume: %w", err))
		}
		for r := range fetches.RecordsAll() {
			if n := next[r.Partition]; r.Offset != n || string(r.Value) != strconv.FormatInt(n, 10) {
				l.stop(fmt.Errorf("partition %d has %q at offset %d, where %d was next", r.Partition, r.Value, r.Offset, n))
			}
			next[r.Partition]++
			l.consumed.Add(1)
		}
	}
}

// awaitProgress waits until the consumer has read, on every partition, records that were sent after this call.
func (l *load) awaitProgress() {
	l.t.Helper()
	l.awaitConsumed(l.sent.Load() + 1000)
}

func (l *load) awaitConsumed(n int64) {
	l.t.Helper()
	eventually(l.t, "the consumer", func() bool { return l.consumed.Load() >= n || l.running.Err() != nil })
	must(l.t, context.Cause(l.running))
}

// finish checks that the load still moves, stops it, and checks that each record was read once.
func (l *load) finish() {
	l.t.Helper()
	l.awaitProgress()
	l.stopping.Store(true)
	eventually(l.t, "the producer's last answers", l.flushed.Load)
	l.awaitConsumed(l.sent.Load())
	want(l.t, "records consumed", l.consumed.Load(), l.sent.Load())
}

// wantWholeLoad reads a finished load again, from its start.
func (g gateway) wantWholeLoad(l *load) {
	g.t.Helper()
	client, read := g.connect(), 0
	for index := range int32(loadPartitions) {
		for offset, value := range client.readAll(partition{loadTopic, index}) {
			want(g.t, "a record", value, strconv.Itoa(offset))
			read++
		}
	}
	want(g.t, "records read", int64(read), l.sent.Load())
}
