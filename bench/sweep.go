package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/load"
)

const (
	// batchRecords is few enough for a round to reach each of 100,000 partitions.
	batchRecords = 16
	// mostForKafka is what its controller creates in one request. It also maps two files for each, of the 65,530 that Linux allows.
	mostForKafka = 4000
)

// partitionSweep keeps the batches' size the same, which by itself falls as partitions are added.
func partitionSweep(f flags) contest {
	const batchHeader, recordOverhead = 128, 32
	equalBatches := []kgo.Opt{
		kgo.ProducerBatchMaxBytes(int32(batchHeader + batchRecords*(f.RecordBytes+recordOverhead))),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
			return func(r *kgo.Record, partitions int) int { return int(load.NumberOf(r)/batchRecords) % partitions }
		})),
	}
	c := contest{
		workload: stream{}, warmups: 1,
		caption: fmt.Sprintf("An idempotent producer fills a batch of %d records of %s for each partition in turn, and a consumer follows",
			batchRecords, humanize.IBytes(uint64(f.RecordBytes))),
		charts: []chart{
			{name: "partitions-throughput", column: 1, title: "MiB/s", across: "partitions"},
			{name: "partitions-cpu", column: 2, title: "CPU seconds per GiB", across: "partitions"},
		},
	}
	for _, system := range []entrant{oneMerging, oneBroker} {
		for _, partitions := range []int32{1, 16, 256, 4000, 20_000, 100_000} {
			if system.family == oneBroker.family && partitions > mostForKafka {
				break
			}
			// With few partitions there are few batches in flight, and a whole round would take minutes.
			bytes := min(2*gib, 128*mib*byteSize(partitions))
			e := system.doing(humanize.Comma(int64(partitions)), stream{partitions: partitions, records: f.records(bytes), options: equalBatches})
			e.x = float64(partitions)
			c.entrants = append(c.entrants, e)
		}
	}
	return c
}
