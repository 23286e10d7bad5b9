package topicconfig

import (
	"math"

	"github.com/silt/silt/internal/configdef"
)

// The names and values that code refers to.
const (
	cleanupPolicy        = "cleanup.policy"
	maxMessageBytes      = "max.message.bytes"
	maxDecompressedBytes = "max.decompressed.message.bytes"
	timestampType        = "message.timestamp.type"
	timestampBeforeMaxMs = "message.timestamp.before.max.ms"
	timestampAfterMaxMs  = "message.timestamp.after.max.ms"
	retentionMs          = "retention.ms"
	retentionBytes       = "retention.bytes"
	segmentMs            = "segment.ms"
	deleteRetentionMs    = "delete.retention.ms"
	minDirtyRatio        = "min.cleanable.dirty.ratio"
	minCompactionLagMs   = "min.compaction.lag.ms"
	maxCompactionLagMs   = "max.compaction.lag.ms"
	compressionType      = "compression.type"
	durability           = "durability"
	minInsyncReplicas    = "min.insync.replicas"
	takesDeadLetters     = "errors.deadletterqueue.group.enable"
	icebergMode          = "iceberg.mode"
	icebergCommitMs      = "iceberg.commit.interval.ms"

	quorum        = "quorum"
	compact       = "compact"
	logAppendTime = "LogAppendTime"
	maxLong       = "9223372036854775807"
)

// The documentation that several configs share.
const (
	noLevels   = "No effect: Silt compresses at each codec's default level."
	noLogFiles = "No effect: Silt keeps no log files per partition."
	noReplicas = "No effect: the bucket replicates Silt's records."
	noTiers    = "No effect: Silt keeps all records in the bucket, without tiers."
)

// definitions are the topic configs of Kafka 4.4, and Silt's own for durability and tables.
var definitions = map[string]configdef.Definition{
	// What the write path obeys.
	cleanupPolicy: {
		Kind:       configdef.SomeOf(compact, "delete"),
		Default:    "delete",
		BrokerName: "log.cleanup.policy",
		Doc:        "With delete, old records go by age or size. With compact, every record needs a key, and goes once a newer one has it.",
	},
	maxMessageBytes: {
		Kind:       configdef.IntFrom(0),
		Default:    "1048588",
		BrokerName: "message.max.bytes",
		Doc:        "The size of the largest batch that a producer may send, after compression.",
	},
	maxDecompressedBytes: {
		Kind:       configdef.IntBetween(1, 2147483639),
		Default:    "2147483639",
		BrokerName: "max.decompressed.message.bytes",
		Doc:        "The size of the largest record that a compressed batch may hold.",
	},
	timestampType: {
		Kind:       configdef.OneOf("CreateTime", logAppendTime),
		Default:    "CreateTime",
		BrokerName: "log.message.timestamp.type",
		Doc:        "Whether records keep the producer's timestamp or get the time of their commit.",
	},
	timestampBeforeMaxMs: {
		Kind:       configdef.LongFrom(0),
		Default:    maxLong,
		BrokerName: "log.message.timestamp.before.max.ms",
		Doc:        "How far a producer's timestamp may lag the gateway's clock.",
	},
	timestampAfterMaxMs: {
		Kind:       configdef.LongFrom(0),
		Default:    "3600000",
		BrokerName: "log.message.timestamp.after.max.ms",
		Doc:        "How far a producer's timestamp may lead the gateway's clock.",
	},
	durability: {
		Kind:         configdef.OneOf("object", quorum),
		Default:      quorum,
		Doc:          "Where a record must be before it is acknowledged: with object in the bucket, with quorum there or on several gateways' spools.",
		OnlyWhereSet: true, // Mirroring tools copy every described name, and Kafka would refuse this one, which only Silt has.
	},
	minInsyncReplicas: {
		Kind:       configdef.IntFrom(1),
		Default:    "1",
		BrokerName: "min.insync.replicas",
		Doc:        "How many spools make a quorum, if more than 2. With fewer, a record goes to the bucket before it is acknowledged.",
	},

	// Retention and key compaction.
	retentionMs: {
		Kind: configdef.LongFrom(-1), Default: "604800000",
		Doc: "The age at which the delete policy drops records, or -1 for none.",
	},
	segmentMs: {
		Kind: configdef.LongFrom(1), Default: "604800000",
		Doc: "How long a record is kept after it is written, however old its timestamp, unless retention.ms is less.",
	},
	retentionBytes: {
		Kind: configdef.LongFrom(math.MinInt64), Default: "-1", BrokerName: "log.retention.bytes",
		Doc: "How many of a partition's newest bytes the delete policy keeps, or -1 for all.",
	},
	deleteRetentionMs: {
		Kind: configdef.LongFrom(0), Default: "86400000", BrokerName: "log.cleaner.delete.retention.ms",
		Doc: "How long key compaction keeps a tombstone after it has removed the key's older records.",
	},
	minCompactionLagMs: {
		Kind: configdef.LongFrom(0), Default: "0", BrokerName: "log.cleaner.min.compaction.lag.ms",
		Doc: "The age below which key compaction leaves a record alone.",
	},
	maxCompactionLagMs: {
		Kind: configdef.LongFrom(1), Default: maxLong, BrokerName: "log.cleaner.max.compaction.lag.ms",
		Doc: "The age at which a record makes its partition due for key compaction, whatever the dirty ratio.",
	},
	minDirtyRatio: {
		Kind: ratio, Default: "0.5", BrokerName: "log.cleaner.min.cleanable.ratio",
		Doc: "A partition is due for key compaction once more than this share of its bytes is new since the last.",
	},

	// Compression by the broker.
	compressionType: {
		Kind:       configdef.OneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
		Default:    "producer",
		BrokerName: "compression.type",
		Doc:        "The codec in which batches are stored and served. With producer, each keeps its own.",
	},
	"compression.gzip.level": {
		Kind:       configdef.IntBetween(-1, 9).Except("0", "it must be -1 or from 1 to 9"),
		Default:    "-1",
		BrokerName: "compression.gzip.level",
		Doc:        noLevels,
	},
	"compression.lz4.level": {
		Kind: configdef.IntBetween(1, 17), Default: "9", BrokerName: "compression.lz4.level", Doc: noLevels,
	},
	"compression.zstd.level": {
		Kind: configdef.IntBetween(-131072, 22), Default: "3", BrokerName: "compression.zstd.level",
		Doc: noLevels,
	},

	// A Kafka broker's log files.
	"file.delete.delay.ms": {
		Kind: configdef.LongFrom(0), Default: "60000", BrokerName: "log.segment.delete.delay.ms", Doc: noLogFiles,
	},
	"flush.messages": {
		Kind: configdef.LongFrom(1), Default: maxLong, BrokerName: "log.flush.interval.messages", Doc: noLogFiles,
	},
	"flush.ms": {
		Kind: configdef.LongFrom(0), Default: maxLong, Doc: noLogFiles,
	},
	"index.interval.bytes": {
		Kind: configdef.IntFrom(0), Default: "4096", BrokerName: "log.index.interval.bytes", Doc: noLogFiles,
	},
	"internal.segment.bytes": {
		Kind: configdef.IntFrom(math.MinInt32), Doc: noLogFiles, OnlyWhereSet: true,
	},
	"preallocate": {
		Kind: configdef.Boolean, Default: "false", BrokerName: "log.preallocate", Doc: noLogFiles,
	},
	"segment.bytes": {
		Kind: configdef.IntFrom(1 << 20), Default: "1073741824", BrokerName: "log.segment.bytes", Doc: noLogFiles,
	},
	"segment.index.bytes": {
		Kind: configdef.IntFrom(4), Default: "10485760", BrokerName: "log.index.size.max.bytes", Doc: noLogFiles,
	},
	"segment.jitter.ms": {
		Kind: configdef.LongFrom(0), Default: "0", Doc: noLogFiles,
	},

	// Replication between brokers.
	"unclean.leader.election.enable": {
		Kind: configdef.Boolean, Default: "false", BrokerName: "unclean.leader.election.enable", Doc: noReplicas,
	},
	"leader.replication.throttled.replicas": {
		Kind: replicaList, Doc: noReplicas,
	},
	"follower.replication.throttled.replicas": {
		Kind: replicaList, Doc: noReplicas,
	},

	// Tiered storage.
	"remote.storage.enable": {
		Kind:    configdef.Boolean.Except("true", "Silt has no tiered storage, as all records are in the bucket already"),
		Default: "false",
		Doc:     "Always false: Silt keeps all records in the bucket, without tiers.",
	},
	"remote.log.copy.disable": {
		Kind: configdef.Boolean, Default: "false", Doc: noTiers,
	},
	"remote.log.delete.on.disable": {
		Kind: configdef.Boolean, Default: "false", Doc: noTiers,
	},
	"remote.copy.lag.ms": {
		Kind: configdef.LongFrom(-1), Default: "0", BrokerName: "log.remote.copy.lag.ms", Doc: noTiers,
	},
	"remote.copy.lag.bytes": {
		Kind: configdef.LongFrom(-1), Default: "-1", BrokerName: "log.remote.copy.lag.bytes", Doc: noTiers,
	},
	"local.retention.ms": {
		Kind: configdef.LongFrom(-2), Default: "-2", BrokerName: "log.local.retention.ms", Doc: noTiers,
	},
	"local.retention.bytes": {
		Kind: configdef.LongFrom(-2), Default: "-2", BrokerName: "log.local.retention.bytes", Doc: noTiers,
	},

	// Share groups.
	takesDeadLetters: {
		Kind: configdef.Boolean, Default: "false", Doc: "Whether share groups may write their dead letters to this topic.",
	},

	// Iceberg tables. Kafka would refuse these names, as it would durability.
	icebergMode: {
		Kind:         configdef.OneOf(string(NoTable), string(RawTable), string(SchemaTable)),
		Default:      string(NoTable),
		Doc:          "Whether the topic is also an Iceberg table: with raw its values stay bytes, and with schema their fields are the columns.",
		OnlyWhereSet: true,
	},
	icebergCommitMs: {
		Kind:         configdef.IntBetween(100, 24*60*60*1000),
		Default:      "60000",
		Doc:          "How often the topic's new records are added to its Iceberg table.",
		OnlyWhereSet: true,
	},
}
