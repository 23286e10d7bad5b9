// Package load is the load generator of silt bench and of Silt's own benchmarks. It needs only the Kafka protocol.
package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// stallTimeout is how long a load waits for an acknowledgement or a record before it gives up.
const stallTimeout = time.Minute

// A Load is an idempotent producer of keyed records, and a consumer that follows and checks them.
type Load struct {
	Options    []kgo.Opt // For both clients. Batches are not compressed unless an option says so.
	Topic      string    // It must exist, be empty, and have no other writer.
	Records    Records
	PerSecond  int64 // With 0, records are sent as fast as the cluster takes them.
	NoConsumer bool
	Progress   func(Report) // If set, it is called every second with that second's figures.
}

// A Report holds the figures of a whole run, or of the second that has just ended.
type Report struct {
	Elapsed      time.Duration `json:"-"`
	Acknowledged Figures       `json:"acknowledged"`
	Read         Figures       `json:"read,omitzero"`
}

type run struct {
	Load
	began              time.Time
	acknowledged, read *tally
}

// Run sends until the records run out or the context named sending ends. It returns once everything that was sent is acknowledged
// and read. Ending ctx gives up the whole run.
func (l Load) Run(ctx, sending context.Context) (Report, error) {
	r := run{l, time.Now(), newTally(l.Records.ValueBytes), newTally(l.Records.ValueBytes)}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	producing, finish := context.WithCancel(ctx)
	defer finish()

	var running, watching sync.WaitGroup
	var sent int64 // It is read only after running.Wait.
	running.Go(func() {
		defer finish()
		var err error
		if sent, err = r.produce(ctx, sending); err != nil {
			fail(err)
		}
	})
	watching.Go(func() { fail(r.watch(ctx, producing)) })
	if !l.NoConsumer {
		if err := r.consume(ctx, producing, func() int64 { running.Wait(); return sent }); err != nil {
			fail(err)
		}
	}
	running.Wait()
	err := context.Cause(ctx)
	fail(nil)
	watching.Wait()
	return Report{time.Since(r.began), r.acknowledged.total(), r.read.total()}, err
}

// produce sends the records. It adds to each key the time at which the record was due, so that neither the producer nor the consumer
// has to remember it.
func (r run) produce(ctx, sending context.Context) (sent int64, _ error) {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.DefaultProduceTopic(r.Topic), kgo.ProducerBatchCompression(kgo.NoCompression())}, r.Options...)...)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	err = Send(ctx, client, func(yield func(*kgo.Record) bool) {
		for n, due := range Pace(sending, r.Records.Count, r.PerSecond) {
			record := r.Records.Record(n)
			record.Key, record.Timestamp = binary.BigEndian.AppendUint64(record.Key, uint64(due.Sub(r.began))), due
			sent++
			if !yield(record) {
				return
			}
		}
	}, r.timeInto(r.acknowledged))
	if err != nil {
		return sent, err
	}
	return sent, CheckLength(ctx, client, r.Topic, sent)
}

func (r run) timeInto(t *tally) func(*kgo.Record) {
	return func(record *kgo.Record) {
		t.add(time.Duration(binary.BigEndian.Uint64(record.Key[len(record.Key)-numberBytes:])), time.Since(r.began))
	}
}

func (r run) consume(ctx, producing context.Context, sent func() int64) error {
	follower, err := Follow(r.Options, r.Topic, r.Records, r.timeInto(r.read))
	if err != nil {
		return err
	}
	defer follower.Close()
	for producing.Err() == nil {
		if err := follower.poll(producing); err != nil {
			return err
		}
	}
	return follower.Await(ctx, sent())
}

// watch reports progress until ctx ends. It returns an error if the producer has stalled, since the client would otherwise retry for
// ever.
func (r run) watch(ctx, producing context.Context) error {
	seconds := time.NewTicker(time.Second)
	defer seconds.Stop()
	for moved := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-seconds.C:
		}
		now := time.Since(r.began)
		report := Report{now, r.acknowledged.lap(now), r.read.lap(now)}
		if r.Progress != nil {
			r.Progress(report)
		}
		if report.Acknowledged.Records > 0 || producing.Err() != nil {
			moved = time.Now()
		} else if time.Since(moved) > stallTimeout {
			return fmt.Errorf("no record has been acknowledged for %v", stallTimeout)
		}
	}
}
