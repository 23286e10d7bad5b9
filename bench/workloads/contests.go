package workloads

import (
	"cmp"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
)

func siltAs(variant string, c rig.FleetConfig) entrant {
	return entrant{family: "Silt", variant: variant, start: c.Start}
}

func kafkaAs(variant string, c rig.KafkaConfig) entrant {
	return entrant{family: "Kafka", variant: variant, start: c.Start}
}

// The systems that contests use. Those whose rounds are charged for their merges have an eager compactor.
var (
	oneGateway = siltAs("", rig.FleetConfig{Size: 1})
	oneMerging = siltAs("", rig.FleetConfig{Size: 1, CompactEvery: rig.Eager})
	quorum     = siltAs("quorum", rig.FleetConfig{Size: rig.Nodes, Spools: true, SlowBucket: true})
	object     = siltAs("object", rig.FleetConfig{Size: rig.Nodes, SlowBucket: true})

	oneBroker    = kafkaAs("", rig.PlainKafka)
	oneSyncing   = kafkaAs("fsync", rig.SyncingKafka)
	threeBrokers = kafkaAs("3 brokers", rig.ReplicatedKafka)
)

func versus(w workload, warmups int, entrants ...entrant) contest {
	return contest{workload: w, entrants: entrants, warmups: warmups, ratios: report.FirstOverOthers, parts: true}
}

func (c contest) charting(charts ...report.Chart) contest {
	c.charts = charts
	return c
}

// records returns the records of one round. They add up to the given bytes, unless --round-bytes says otherwise.
func (f Flags) records(bytes byteSize) load.Records {
	return load.NewRecords(int64(cmp.Or(f.RoundBytes, bytes))/int64(f.RecordBytes), int64(f.RecordBytes))
}

func newContests(f Flags) map[string]contest {
	const smallBytes = 100
	size := int64(f.RecordBytes)
	small := stream{
		partitions: f.Partitions, records: load.NewText(int64(cmp.Or(f.RoundBytes, gib/2))/smallBytes, smallBytes),
		options: []kgo.Opt{kgo.ProducerBatchCompression(kgo.Lz4Compression())}, remark: " that lz4 compresses",
	}
	producer := &java{recordBytes: f.RecordBytes, length: f.RoundTime}
	merging := func(variant string, c rig.FleetConfig) entrant {
		c.CompactEvery = rig.Eager
		return siltAs(variant, c)
	}
	spooled := rig.FleetConfig{Size: rig.Nodes, Spools: true, SlowBucket: true}
	undelayed := rig.FleetConfig{Size: rig.Nodes, Spools: true, SlowBucket: true, Undelayed: true}
	onFolder := rig.FleetConfig{Size: rig.Nodes, Spools: true}
	failing := func(partitions int32) entrant {
		return quorum.doing(humanize.Comma(int64(partitions))+" partitions", failover{partitions, size, f.RoundTime, false})
	}
	prompt := func(partitions int32) entrant {
		return quorum.doing(failing(partitions).variant+", prompt client", failover{partitions, size, f.RoundTime, true})
	}
	return map[string]contest{
		"stream":     versus(stream{partitions: f.Partitions, records: f.records(2 * gib)}, 3, oneMerging, oneBroker, oneSyncing),
		"wide":       versus(stream{partitions: 4000, records: f.records(gib)}, 2, oneMerging, oneBroker),
		"late":       versus(late{stream{partitions: 4000, records: f.records(gib)}}, 2, oneMerging, oneBroker),
		"partitions": partitionSweep(f),
		"small":      versus(small, 2, oneMerging, oneBroker),
		"untuned":    versus(producer, jvmWarmups, oneGateway, oneBroker, oneSyncing),
		"idle":       idleContest(),
		"tenfold":    tenfoldContest(f),

		"replicated": versus(stream{partitions: f.Partitions, records: f.records(gib)}, 2,
			merging("quorum", rig.FleetConfig{Size: rig.Nodes, Spools: true, SlowBucket: f.SlowBucket}), threeBrokers),
		"acks": versus(acks{f.Partitions, size, f.RoundTime, 0}, 8, quorum, object, oneSyncing, threeBrokers).
			charting(report.Chart{Name: "acks", Column: 1, Title: "p99 of acknowledgements, ms"}),
		"java": versus(producer, jvmWarmups, quorum, object, threeBrokers),
		"object": versus(acks{64, size, 4 * f.RoundTime, 100 * time.Millisecond}, 0,
			siltAs("1 gateway", rig.FleetConfig{Size: 1, SlowBucket: true})),
		"replay": versus(rereading{stream{partitions: f.Partitions, records: f.records(gib)}}, 1,
			merging("slow bucket", spooled), merging("folder", onFolder), merging("MinIO undelayed", undelayed)),
		"behind":  behindContest(f),
		"distant": distantContest(f),
		"bill":    billContest(f),
		"archive": archiveContest(f),
		"share":   archiveShareContest(f),
		"mirror":  mirrorContest(f),

		"groups":       versus(groups{members: f.Members}, 4, oneGateway, oneBroker),
		"commits":      versus(commits{}, 10, oneGateway, oneBroker),
		"queue":        queueContest(f),
		"idle-queue":   idleQueueContest(),
		"transactions": versus(transactions{}, 4, oneGateway, oneBroker, oneSyncing),
		"scale":        versus(scale{size, f.RoundTime}, 0, quorum),
		"failover":     {workload: failover{}, entrants: []entrant{failing(10), failing(10_000), prompt(10), prompt(10_000)}},
		"heal": {workload: heal{}, entrants: []entrant{
			quorum.doing("10 partitions", heal{10, size, f.RoundTime, false}),
			quorum.doing("4,000 partitions", heal{4000, size, f.RoundTime, false}),
			quorum.doing("10 partitions, a gateway dies too", heal{10, size, f.RoundTime, true}),
		}},
	}
}
