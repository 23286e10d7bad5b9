package main

import (
	"cmp"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/load"
)

func siltAs(variant string, c fleetConfig) entrant {
	return entrant{family: "Silt", variant: variant, start: c.start}
}

func kafkaAs(variant string, c kafkaConfig) entrant {
	return entrant{family: "Kafka", variant: variant, start: c.start}
}

// The systems. Where a round is charged for its merges, the compactor is eager.
var (
	oneGateway = siltAs("", fleetConfig{size: 1})
	oneMerging = siltAs("", fleetConfig{size: 1, compactEvery: eager})
	quorum     = siltAs("quorum", fleetConfig{size: nodes, spools: true, slowBucket: true})
	object     = siltAs("object", fleetConfig{size: nodes, slowBucket: true})

	oneBroker    = kafkaAs("", plainKafka)
	oneSyncing   = kafkaAs("fsync", syncingKafka)
	threeBrokers = kafkaAs("3 brokers", replicatedKafka)
)

func versus(w workload, warmups int, entrants ...entrant) contest {
	return contest{workload: w, entrants: entrants, warmups: warmups, ratios: firstOverOthers, parts: true}
}

func (c contest) charting(charts ...chart) contest {
	c.charts = charts
	return c
}

// records returns a round's, unless a flag gives them another size.
func (f flags) records(bytes byteSize) load.Records {
	return load.NewRecords(int64(cmp.Or(f.RoundBytes, bytes))/int64(f.RecordBytes), int64(f.RecordBytes))
}

func newContests(f flags) map[string]contest {
	const smallBytes = 100
	size := int64(f.RecordBytes)
	small := stream{
		partitions: f.Partitions, records: load.NewText(int64(cmp.Or(f.RoundBytes, gib/2))/smallBytes, smallBytes),
		options: []kgo.Opt{kgo.ProducerBatchCompression(kgo.Lz4Compression())}, remark: " that lz4 compresses",
	}
	producer := &java{recordBytes: f.RecordBytes, length: f.RoundTime}
	merging := func(variant string, c fleetConfig) entrant {
		c.compactEvery = eager
		return siltAs(variant, c)
	}
	spooled := fleetConfig{size: nodes, spools: true, slowBucket: true}
	undelayed := fleetConfig{size: nodes, spools: true, slowBucket: true, undelayed: true}
	onFolder := fleetConfig{size: nodes, spools: true}
	failing := func(partitions int32) entrant {
		return quorum.doing(humanize.Comma(int64(partitions))+" partitions", failover{partitions, size, f.RoundTime})
	}
	return map[string]contest{
		"stream":     versus(stream{partitions: f.Partitions, records: f.records(2 * gib)}, 3, oneMerging, oneBroker, oneSyncing),
		"wide":       versus(stream{partitions: 4000, records: f.records(gib)}, 2, oneMerging, oneBroker),
		"partitions": partitionSweep(f),
		"small":      versus(small, 2, oneMerging, oneBroker),
		"untuned":    versus(producer, jvmWarmups, oneGateway, oneBroker, oneSyncing),
		"idle":       idleContest(),
		"tenfold":    tenfoldContest(f),

		"replicated": versus(stream{partitions: f.Partitions, records: f.records(gib)}, 2,
			merging("quorum", fleetConfig{size: nodes, spools: true, slowBucket: f.SlowBucket}), threeBrokers),
		"acks": versus(acks{f.Partitions, size, f.RoundTime, 0}, 8, quorum, object, oneSyncing, threeBrokers).
			charting(chart{name: "acks", column: 1, title: "p99 of acknowledgements, ms"}),
		"java": versus(producer, jvmWarmups, quorum, object, threeBrokers),
		"object": versus(acks{64, size, 4 * f.RoundTime, 100 * time.Millisecond}, 0,
			siltAs("1 gateway", fleetConfig{size: 1, slowBucket: true})),
		"replay": versus(rereading{stream{partitions: f.Partitions, records: f.records(gib)}}, 1,
			merging("slow bucket", spooled), merging("folder", onFolder), merging("MinIO undelayed", undelayed)),
		"bill": billContest(f),

		"groups":       versus(groups{members: f.Members}, 4, oneGateway, oneBroker),
		"commits":      versus(commits{}, 10, oneGateway, oneBroker),
		"transactions": versus(transactions{}, 4, oneGateway, oneBroker, oneSyncing),
		"scale":        versus(scale{size, f.RoundTime}, 0, quorum),
		"failover":     {workload: failover{}, entrants: []entrant{failing(10), failing(10_000)}},
	}
}
