package topic

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/cmd/silt/internal/client/lines"
)

const (
	defaultBatchBytes = 1 << 20  // Kafka's default, for a user who may not read the topic's configs.
	minBatchBytes     = 512      // The least that the client allows.
	maxBatchBytes     = 64 << 20 // It also limits the bytes that wait to be acknowledged.

	batchOverhead, headerOverhead = 128, 10
	// lineFactor is the most characters that one byte can take up in JSON.
	lineFactor = len(`\u0000`)
)

// A Write sends lines to a topic, as an idempotent producer.
type Write struct {
	Options     []kgo.Opt // How to connect.
	Name        string
	Partitions  int
	BatchBytes  int // What the function BatchBytes returned.
	Compression kgo.CompressionCodec
}

// BatchBytes returns the size of the largest batch to send to the topic.
func BatchBytes(ctx context.Context, admin *kadm.Client, name string) int {
	described, _ := admin.DescribeTopicConfigs(ctx, name)
	for _, resource := range described {
		for _, c := range resource.Configs {
			if n, err := strconv.Atoi(c.MaybeValue()); err == nil && c.Key == "max.message.bytes" {
				return min(max(n, minBatchBytes), maxBatchBytes)
			}
		}
	}
	return defaultBatchBytes
}

// MaxLineBytes returns the length of the longest line whose record could still fit in a batch.
func (w Write) MaxLineBytes() int { return lineFactor * w.BatchBytes }

// A Tally counts the records that were given to the client, and those of them that are surely stored.
type Tally struct{ Sent, Acknowledged int64 }

type writer struct {
	Write
	client             *kgo.Client
	sent, acknowledged atomic.Int64
	fail               context.CancelCauseFunc
}

// Run sends the input's lines. It stops reading at the first line that cannot be sent, or when ctx ends, and then waits for the
// earlier lines to be acknowledged. A read cannot be cancelled, so the goroutine that reads the input may outlast the call.
func (w Write) Run(ctx context.Context, input iter.Seq[lines.Line]) (Tally, error) {
	client, err := kgo.NewClient(append(slices.Clip(w.Options), kgo.DefaultProduceTopic(w.Name), kgo.RecordPartitioner(partitioner{}),
		kgo.ProducerBatchMaxBytes(int32(w.BatchBytes)), kgo.MaxBufferedBytes(maxBatchBytes), kgo.ProducerBatchCompression(w.Compression))...)
	if err != nil {
		return Tally{}, err
	}
	defer client.Close()
	healthy, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	wr := &writer{Write: w, client: client, fail: fail}
	go wr.watch(healthy)

	err = wr.send(ctx, healthy, readAhead(healthy, input))
	_ = client.Flush(healthy) // It fails only when healthy ends, and that cause is returned below.
	return Tally{wr.sent.Load(), wr.acknowledged.Load()}, errors.Join(context.Cause(healthy), err)
}

func readAhead(ctx context.Context, input iter.Seq[lines.Line]) <-chan lines.Line {
	read := make(chan lines.Line, 16)
	go func() {
		defer close(read)
		for line := range input {
			select {
			case read <- line:
			case <-ctx.Done():
				return
			}
		}
	}()
	return read
}

func (w *writer) send(ctx, healthy context.Context, input <-chan lines.Line) error {
	for {
		select {
		case <-ctx.Done():
			return ErrInterrupted
		case <-healthy.Done():
			return nil
		case line, more := <-input:
			if !more {
				return nil
			}
			if err := w.check(line); err != nil {
				return fmt.Errorf("line %d: %w", line.Number, err)
			}
			w.sent.Add(1)
			line.Record.Context = context.WithValue(healthy, askedKey{}, line.Record.Partition)
			w.client.Produce(healthy, line.Record, func(r *kgo.Record, err error) {
				if errors.Is(err, kerr.InvalidRecord) && r.Key == nil {
					err = fmt.Errorf("the record has no key, which a compacted topic needs; see --key and --key-separator: %w", err)
				}
				if err != nil {
					w.fail(fmt.Errorf("line %d: %w", line.Number, Explain(w.Name, err)))
					return
				}
				w.acknowledged.Add(1)
			})
		}
	}
}

// check refuses a line that cannot be sent. The client makes such checks too, but reports them only after later lines have been
// sent.
func (w *writer) check(line lines.Line) error {
	switch {
	case errors.Is(line.Err, lines.ErrTooLong), line.Err == nil && batchSize(line.Record) > w.BatchBytes:
		return fmt.Errorf("it is too long for topic %q, where a record and its framing must fit in %s; the topic's max.message.bytes sets that, up to %s",
			w.Name, humanize.IBytes(uint64(w.BatchBytes)), humanize.IBytes(maxBatchBytes))
	case line.Err != nil, line.Record.Partition == lines.AnyPartition:
		return line.Err
	}
	if err := CheckPartition(w.Name, w.Partitions, line.Record.Partition); err != nil {
		return fmt.Errorf("%w, so pass --partition, take the partition out of the line, or use a topic that has more", err)
	}
	return nil
}

func batchSize(r *kgo.Record) int {
	size := batchOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return size
}

// watch fails the write if records are waiting and none is acknowledged for stallTimeout. The client's own timeout would not do,
// because it does not apply to records that are in flight.
func (w *writer) watch(healthy context.Context) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for seen, heard := int64(0), time.Now(); time.Since(heard) < stallTimeout; {
		select {
		case <-healthy.Done():
			return
		case <-ticker.C:
		}
		if now := w.acknowledged.Load(); now > seen || now == w.sent.Load() {
			seen, heard = now, time.Now()
		}
	}
	w.fail(fmt.Errorf("nothing was acknowledged for %v; check that the cluster is up, and that the addresses that it advertises can be reached", stallTimeout))
}

// partitioner sends a record to the partition that its line names. It places other records as Kafka's Java client does.
type partitioner struct{ kgo.TopicPartitioner }

// askedKey is the key, in a record's context, of the partition that its line named. The record's own field cannot be used: the
// client overwrites it, and may call the partitioner again afterwards.
type askedKey struct{}

func asked(r *kgo.Record) int32 { return r.Context.Value(askedKey{}).(int32) }

func (partitioner) ForTopic(name string) kgo.TopicPartitioner {
	return partitioner{kgo.StickyKeyPartitioner(nil).ForTopic(name)}
}

func (p partitioner) RequiresConsistency(r *kgo.Record) bool {
	return asked(r) != lines.AnyPartition || p.TopicPartitioner.RequiresConsistency(r)
}

func (p partitioner) Partition(r *kgo.Record, n int) int {
	if asked(r) != lines.AnyPartition {
		return int(asked(r))
	}
	return p.TopicPartitioner.Partition(r, n)
}

func (p partitioner) OnNewBatch() { p.TopicPartitioner.(kgo.TopicPartitionerOnNewBatch).OnNewBatch() }
