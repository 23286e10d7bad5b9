package workloads

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

const (
	megabyte    = 1_000_000
	readersLink = 100 * megabyte // Bytes a second.
)

// A herd is a set of consumers that all begin at the same moment. Each has partitions of its own, and reads them from the start.
type herd struct {
	consumers, partitionsEach   int64
	partitionBytes, recordBytes int64
}

var herds = []herd{
	{consumers: 20, partitionsEach: 10, partitionBytes: 4 * megabyte, recordBytes: 1000},
	{consumers: 1, partitionsEach: 200, partitionBytes: 1.5 * megabyte, recordBytes: 1000},
	{consumers: 10, partitionsEach: 1, partitionBytes: 50 * megabyte, recordBytes: 50 * megabyte},
	{consumers: 40, partitionsEach: 1, partitionBytes: 50 * megabyte, recordBytes: 50 * megabyte},
	{consumers: 200, partitionsEach: 1, partitionBytes: 10 * megabyte, recordBytes: 10 * megabyte},
}

func (h herd) String() string {
	return fmt.Sprintf("%d on %d partitions of %s, in records of %s",
		h.consumers, h.partitions(), humanize.Bytes(uint64(h.partitionBytes)), humanize.Bytes(uint64(h.recordBytes)))
}

func (h herd) partitions() int64  { return h.consumers * h.partitionsEach }
func (h herd) recordsEach() int64 { return h.partitionBytes / h.recordBytes }

// readers is the trial of consumers that together want far more than one gateway's cache holds.
type readers struct{}

func (readers) String() string {
	return fmt.Sprintf("Consumers with default settings read merged partitions from one new gateway, whose link from the bucket carries %s a second",
		humanize.Bytes(readersLink))
}

func (readers) layout() report.Layout {
	l := report.Layout{Notes: "Each row begins with the number of consumers. The gateway's configured memory is 672 MiB."}
	for _, h := range herds {
		l.Columns = append(l.Columns,
			report.Column{Title: h.String() + ": percent of the link that reaches them", Decimals: 0},
			report.Column{Title: "bytes downloaded for each byte read", Decimals: 2},
			report.Column{Title: "peak resident memory, MiB", Decimals: 0})
	}
	return l
}

func (readers) run(ctx context.Context, cl *rig.Cluster) (figures []float64, err error) {
	// This trial has another bucket, so it needs another database: the cluster's own is bound to the folder.
	if cl.Config.Postgres, err = cl.NewDatabase(ctx, "readers"); err != nil {
		return nil, err
	}
	down := rig.NewLink(rate.Inf)
	stop, err := rig.UseNarrowBucket(ctx, &cl.Config, filepath.Dir(cl.BucketDir), rig.NewLink(rate.Inf), down)
	if err != nil {
		return nil, err
	}
	defer stop()
	if cl.SQL, err = pgx.Connect(ctx, cl.Config.Postgres); err != nil {
		return nil, err
	}
	defer cl.SQL.Close(ctx)
	if err := writeMerged(ctx, cl); err != nil {
		return nil, err
	}
	down.Limiter.SetLimit(readersLink)
	for i, h := range herds {
		measured, err := h.measure(ctx, cl, herdTopic(i), down)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h, err)
		}
		log.Printf("%s: %.2f", h, measured)
		figures = append(figures, measured...)
	}
	return figures, nil
}

func herdTopic(i int) string { return "herd-" + strconv.Itoa(i) }

// writeMerged returns once every herd's topic is written and merged, and the compactor has stopped.
func writeMerged(ctx context.Context, cl *rig.Cluster) error {
	if err := cl.ReplaceGateway(ctx); err != nil {
		return err
	}
	var records int64
	for i, h := range herds {
		if err := h.write(ctx, cl.Addr(), herdTopic(i)); err != nil {
			return fmt.Errorf("write for %s: %w", h, err)
		}
		records += h.partitions() * h.recordsEach()
	}
	if err := errors.Join(cl.AwaitDue(ctx, records), cl.StartCompactor(ctx)); err != nil {
		return err
	}
	return errors.Join(cl.Until(ctx, rig.AllMerged, records), cl.StopCompactor())
}

func (h herd) write(ctx context.Context, addr, topic string) error {
	batchBytes := max(h.recordBytes+1000, 64<<10)
	configs := map[string]*string{"max.message.bytes": new(strconv.FormatInt(batchBytes, 10))}
	if err := createTopicWith(ctx, addr, topic, int32(h.partitions()), configs); err != nil {
		return err
	}
	client, err := newProducer(addr, topic, kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(int32(batchBytes)), kgo.MaxBufferedBytes(128*mib))
	if err != nil {
		return err
	}
	defer client.Close()
	records := load.NewRecords(h.partitions()*h.recordsEach(), h.recordBytes)
	return produceAll(ctx, client, records.Count, func(n int64) *kgo.Record {
		record := records.Record(n)
		record.Partition = int32(n / h.recordsEach())
		return record
	})
}

func (h herd) measure(ctx context.Context, cl *rig.Cluster, topic string, down *rig.Link) ([]float64, error) {
	if err := cl.ReplaceGateway(ctx); err != nil {
		return nil, err
	}
	began, before := time.Now(), down.Carried.Load()
	consumers, ctx := errgroup.WithContext(ctx)
	for n := range h.consumers {
		consumers.Go(func() error { return h.consume(ctx, cl.Addr(), topic, n) })
	}
	if err := consumers.Wait(); err != nil {
		return nil, err
	}
	elapsed, read := time.Since(began), float64(h.partitions()*h.partitionBytes)
	used, err := rig.Component{Name: "gateway", PID: cl.Gateway.PID()}.Usage()
	return []float64{100 * read / elapsed.Seconds() / readersLink, float64(down.Carried.Load()-before) / read, used.PeakMiB}, err
}

// consume reads all of consumer n's partitions, and checks that each record is the one that was written at its offset.
func (h herd) consume(ctx context.Context, addr, topic string, n int64) error {
	starts := map[int32]kgo.Offset{}
	for i := range h.partitionsEach {
		starts[int32(n*h.partitionsEach+i)] = kgo.NewOffset().AtStart()
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}))
	if err != nil {
		return err
	}
	defer client.Close()
	for left := h.partitionsEach * h.recordsEach(); left > 0; {
		polling, cancel := context.WithTimeout(ctx, stallTimeout)
		fetches := client.PollFetches(polling)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("consumer %d, with %d records left: %w", n, left, err)
		}
		for record := range fetches.RecordsAll() {
			if load.NumberOf(record) != int64(record.Partition)*h.recordsEach()+record.Offset || int64(len(record.Value)) != h.recordBytes {
				return fmt.Errorf("partition %d has the wrong record at offset %d", record.Partition, record.Offset)
			}
			left--
		}
	}
	return nil
}
