package main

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

	"github.com/silt/silt/internal/load"
)

const (
	megabyte    = 1_000_000
	readersLink = 100 * megabyte // Bytes a second.
)

// A herd is some consumers that begin at the same moment, each at the start of partitions of its own.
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

func (readers) layout() layout {
	l := layout{notes: "Each row begins with the number of consumers. The gateway's configured memory is 672 MiB."}
	for _, h := range herds {
		l.columns = append(l.columns,
			column{h.String() + ": percent of the link that reaches them", 0},
			column{"bytes downloaded for each byte read", 2},
			column{"peak resident memory, MiB", 0})
	}
	return l
}

func (readers) run(ctx context.Context, r *rig) (figures []float64, err error) {
	// The rig's first database is bound to its folder.
	if r.cfg.Postgres, err = newDatabase(ctx, r, "readers"); err != nil {
		return nil, err
	}
	down := newLink(rate.Inf)
	stop, err := useNarrowBucket(ctx, &r.cfg, filepath.Dir(r.bucketDir), newLink(rate.Inf), down)
	if err != nil {
		return nil, err
	}
	defer stop()
	if r.sql, err = pgx.Connect(ctx, r.cfg.Postgres); err != nil {
		return nil, err
	}
	defer r.sql.Close(ctx)
	if err := writeMerged(ctx, r); err != nil {
		return nil, err
	}
	down.limiter.SetLimit(readersLink)
	for i, h := range herds {
		measured, err := h.measure(ctx, r, herdTopic(i), down)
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
func writeMerged(ctx context.Context, r *rig) error {
	if err := r.replaceGateway(ctx); err != nil {
		return err
	}
	var records int64
	for i, h := range herds {
		if err := h.write(ctx, r.addr(), herdTopic(i)); err != nil {
			return fmt.Errorf("write for %s: %w", h, err)
		}
		records += h.partitions() * h.recordsEach()
	}
	if err := errors.Join(r.awaitDue(ctx, records), r.startCompactor(ctx)); err != nil {
		return err
	}
	return errors.Join(r.until(ctx, allMerged, records), r.stopCompactor())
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

func (h herd) measure(ctx context.Context, r *rig, topic string, down *link) ([]float64, error) {
	if err := r.replaceGateway(ctx); err != nil {
		return nil, err
	}
	began, before := time.Now(), down.carried.Load()
	consumers, ctx := errgroup.WithContext(ctx)
	for n := range h.consumers {
		consumers.Go(func() error { return h.consume(ctx, r.addr(), topic, n) })
	}
	if err := consumers.Wait(); err != nil {
		return nil, err
	}
	elapsed, read := time.Since(began), float64(h.partitions()*h.partitionBytes)
	used, err := component{"gateway", r.gateway.PID()}.usage()
	return []float64{100 * read / elapsed.Seconds() / readersLink, float64(down.carried.Load()-before) / read, used.peakMiB}, err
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
