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
	// mostForKafka is the last size that its controller creates in one request.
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
	records := func(partitions int32) load.Records {
		if partitions == 1 {
			return f.records(128 * mib) // So few batches are in flight that a whole round would take minutes.
		}
		return f.records(2 * gib)
	}
	c := contest{
		workload: stream{}, warmups: 1,
		caption: fmt.Sprintf("An idempotent producer fills a batch of %d records of %s for each partition in turn, and a consumer follows. "+
			"A round is %s, or %s with one partition", batchRecords, humanize.IBytes(uint64(f.RecordBytes)),
			humanize.IBytes(uint64(records(2).Bytes())), humanize.IBytes(uint64(records(1).Bytes()))),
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
			e := system.doing(humanize.Comma(int64(partitions)), stream{partitions: partitions, records: records(partitions), options: equalBatches})
			e.x = float64(partitions)
			c.entrants = append(c.entrants, e)
		}
	}
	return c
}
