package workloads

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
)

const (
	txnPartitions = 16

	// With these counts, the default warm-up rounds add up to the thousands of transactions that Kafka's JVM needs to warm up.
	backToBackTxns = 500
	pacedTxns      = 150
	txnsPerSecond  = 50
)

// transactions is the workload of one small transaction at a time, with a read_committed reader waiting for it.
type transactions struct{}

func (transactions) String() string {
	return fmt.Sprintf("Transactions of one record in each of %d partitions, one at a time: %d back to back, then %d at %d a second",
		txnPartitions, backToBackTxns, pacedTxns, txnsPerSecond)
}

func (transactions) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "back to back: p50, ms", Decimals: 1}, {Title: "p99, ms", Decimals: 1}, {Title: "paced: p50, ms", Decimals: 1}, {Title: "p99, ms", Decimals: 1}},
		Notes:   "Each is timed from its beginning until a read_committed reader has all its records.",
	}
}

func (transactions) prepare(context.Context, rig.System) error { return nil }

func (transactions) run(ctx context.Context, sys rig.System, topic string) (report.Round, error) {
	if err := createTopic(ctx, sys.Addr(), topic, txnPartitions); err != nil {
		return report.Round{}, fmt.Errorf("create the topic: %w", err)
	}
	writer, err := kgo.NewClient(kgo.SeedBrokers(sys.Addr()), kgo.DefaultProduceTopic(topic), kgo.TransactionalID(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return report.Round{}, err
	}
	defer writer.Close()
	reader, err := kgo.NewClient(kgo.SeedBrokers(sys.Addr()), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return report.Round{}, err
	}
	defer reader.Close()

	r := relay{writer: writer, reader: reader}
	// The first transaction also opens the connections and gets the producer id, so it does not count.
	if _, err := r.timeOne(ctx); err != nil {
		return report.Round{}, err
	}
	backToBack, err := r.timeMany(ctx, backToBackTxns, 0)
	if err != nil {
		return report.Round{}, err
	}
	paced, err := r.timeMany(ctx, pacedTxns, time.Second/txnsPerSecond)
	if err != nil {
		return report.Round{}, err
	}
	return report.Round{Figures: []float64{
		percentile(backToBack, 50), percentile(backToBack, 99), percentile(paced, 50), percentile(paced, 99),
	}}, nil
}

// A relay passes numbered transactions from a writer to a reader.
type relay struct {
	writer, reader *kgo.Client
	number         int // The latest transaction's number, which is also the value of its records.
}

// timeMany times count transactions. Each begins an interval after the previous one began, but not before that one has been read.
func (r *relay) timeMany(ctx context.Context, count int, interval time.Duration) ([]time.Duration, error) {
	times := make([]time.Duration, count)
	for i := range times {
		next := time.Now().Add(interval)
		var err error
		if times[i], err = r.timeOne(ctx); err != nil {
			return nil, err
		}
		if err := rig.Sleep(ctx, time.Until(next)); err != nil {
			return nil, err
		}
	}
	return times, nil
}

func (r *relay) timeOne(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	r.number++
	value := strconv.Itoa(r.number)

	var elapsed time.Duration
	began := time.Now()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return r.write(ctx, value) })
	g.Go(func() error {
		err := r.read(ctx, value)
		elapsed = time.Since(began)
		return err
	})
	if err := g.Wait(); err != nil {
		return 0, fmt.Errorf("transaction %d: %w", r.number, err)
	}
	return elapsed, nil
}

func (r *relay) write(ctx context.Context, value string) error {
	if err := r.writer.BeginTransaction(); err != nil {
		return fmt.Errorf("begin: %w", err)
	}
	records := make([]*kgo.Record, txnPartitions)
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i), Value: []byte(value)}
	}
	if err := r.writer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	if err := r.writer.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

// read returns once it has read the value from every partition. Any other record is an error.
func (r *relay) read(ctx context.Context, value string) error {
	seen := map[int32]bool{}
	for len(seen) < txnPartitions {
		fetches := r.reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read, after %d records: %w", len(seen), err)
		}
		for record := range fetches.RecordsAll() {
			if string(record.Value) != value || seen[record.Partition] {
				return fmt.Errorf("partition %d has a stray %q at offset %d", record.Partition, record.Value, record.Offset)
			}
			seen[record.Partition] = true
		}
	}
	return nil
}
