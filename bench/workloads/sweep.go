package workloads

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/load"
)

const (
	// batchRecords is how many records a batch has. It is small enough that a round has a batch for each of 100,000 partitions.
	batchRecords = 16
	// mostForKafka is the largest topic in the sweep that Kafka's controller will create in one request.
	mostForKafka = 4000
)

// partitionSweep measures a stream at several numbers of partitions. It holds the size of batches fixed, since otherwise they would
// get smaller as partitions are added.
func partitionSweep(f Flags) contest {
	const batchHeader, recordOverhead = 128, 32
	equalBatches := []kgo.Opt{
		kgo.ProducerBatchMaxBytes(int32(batchHeader + batchRecords*(f.RecordBytes+recordOverhead))),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
			return func(r *kgo.Record, partitions int) int { return int(load.NumberOf(r)/batchRecords) % partitions }
		})),
	}
	records := func(partitions int32) load.Records {
		if partitions == 1 {
			return f.records(128 * mib) // One partition has so few batches in flight that a full round would take minutes.
		}
		return f.records(2 * gib)
	}
	c := contest{
		workload: stream{}, warmups: 1,
		caption: fmt.Sprintf("An idempotent producer fills a batch of %d records of %s for each partition in turn, and a consumer follows. "+
			"A round is %s, or %s with one partition", batchRecords, humanize.IBytes(uint64(f.RecordBytes)),
			humanize.IBytes(uint64(records(2).Bytes())), humanize.IBytes(uint64(records(1).Bytes()))),
	}
	for _, system := range []entrant{oneMerging, oneBroker} {
		for _, partitions := range []int32{1, 16, 256, 4000, 20_000, 100_000} {
			if system.family == oneBroker.family && partitions > mostForKafka {
				break
			}
			e := system.doing(humanize.Comma(int64(partitions)), stream{partitions: partitions, records: records(partitions), options: equalBatches})
			c.entrants = append(c.entrants, e)
		}
	}
	return c
}
