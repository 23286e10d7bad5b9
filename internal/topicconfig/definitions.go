package topicconfig

import "math"

// The names and values that code refers to.
const (
	cleanupPolicy        = "cleanup.policy"
	maxMessageBytes      = "max.message.bytes"
	maxDecompressedBytes = "max.decompressed.message.bytes"
	timestampType        = "message.timestamp.type"
	timestampBeforeMaxMs = "message.timestamp.before.max.ms"
	timestampAfterMaxMs  = "message.timestamp.after.max.ms"
	minCompactionLagMs   = "min.compaction.lag.ms"
	maxCompactionLagMs   = "max.compaction.lag.ms"

	compact       = "compact"
	logAppendTime = "LogAppendTime"
	maxLong       = "9223372036854775807"
)

// The documentation that several configs share.
const (
	notEnforced     = "No effect yet: Silt keeps every record."
	noRecompression = "No effect: Silt stores batches as their producer compressed them."
	noLogFiles      = "No effect: Silt keeps no log files per partition."
	noReplicas      = "No effect: the bucket replicates Silt's records."
	noTiers         = "No effect: Silt keeps all records in the bucket, without tiers."
)

type definition struct {
	kind       kind
	byDefault  string
	brokerName string // The broker config that Kafka lists as the default's synonym, if any.
	doc        string

	// onlyWhereSet hides the default. Mirroring tools copy every described name, and Kafka refuses Silt's own.
	onlyWhereSet bool
}

// definitions are the topic configs of Kafka 4.4, and Silt's durability.
var definitions = map[string]definition{
	// What the write path obeys.
	cleanupPolicy: {
		kind:       someOf(compact, "delete"),
		byDefault:  "delete",
		brokerName: "log.cleanup.policy",
		doc:        "With compact, every record needs a key; Silt neither compacts nor deletes records yet.",
	},
	maxMessageBytes: {
		kind:       intFrom(0),
		byDefault:  "1048588",
		brokerName: "message.max.bytes",
		doc:        "The size of the largest batch that a producer may send, after compression.",
	},
	maxDecompressedBytes: {
		kind:       intBetween(1, 2147483639),
		byDefault:  "2147483639",
		brokerName: "max.decompressed.message.bytes",
		doc:        "The size of the largest record that a compressed batch may hold.",
	},
	timestampType: {
		kind:       oneOf("CreateTime", logAppendTime),
		byDefault:  "CreateTime",
		brokerName: "log.message.timestamp.type",
		doc:        "Whether records keep the producer's timestamp or get the gateway's.",
	},
	timestampBeforeMaxMs: {
		kind:       longFrom(0),
		byDefault:  maxLong,
		brokerName: "log.message.timestamp.before.max.ms",
		doc:        "How far a producer's timestamp may lag the gateway's clock.",
	},
	timestampAfterMaxMs: {
		kind:       longFrom(0),
		byDefault:  "3600000",
		brokerName: "log.message.timestamp.after.max.ms",
		doc:        "How far a producer's timestamp may lead the gateway's clock.",
	},
	"durability": {
		kind:         oneOf("object", "quorum").except("quorum", "only object is available yet"),
		byDefault:    "object",
		doc:          "Where a record must be before it is acknowledged; object means in the bucket.",
		onlyWhereSet: true,
	},

	// Retention and key compaction.
	"retention.ms": {
		kind: longFrom(-1), byDefault: "604800000", doc: notEnforced,
	},
	"retention.bytes": {
		kind: longFrom(math.MinInt64), byDefault: "-1", brokerName: "log.retention.bytes", doc: notEnforced,
	},
	"delete.retention.ms": {
		kind: longFrom(0), byDefault: "86400000", brokerName: "log.cleaner.delete.retention.ms", doc: notEnforced,
	},
	minCompactionLagMs: {
		kind: longFrom(0), byDefault: "0", brokerName: "log.cleaner.min.compaction.lag.ms", doc: notEnforced,
	},
	maxCompactionLagMs: {
		kind: longFrom(1), byDefault: maxLong, brokerName: "log.cleaner.max.compaction.lag.ms", doc: notEnforced,
	},
	"min.cleanable.dirty.ratio": {
		kind: ratio, byDefault: "0.5", brokerName: "log.cleaner.min.cleanable.ratio", doc: notEnforced,
	},

	// Compression by the broker.
	"compression.type": {
		kind:       oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
		byDefault:  "producer",
		brokerName: "compression.type",
		doc:        noRecompression,
	},
	"compression.gzip.level": {
		kind:       intBetween(-1, 9).except("0", "it must be -1 or from 1 to 9"),
		byDefault:  "-1",
		brokerName: "compression.gzip.level",
		doc:        noRecompression,
	},
	"compression.lz4.level": {
		kind: intBetween(1, 17), byDefault: "9", brokerName: "compression.lz4.level", doc: noRecompression,
	},
	"compression.zstd.level": {
		kind: intBetween(-131072, 22), byDefault: "3", brokerName: "compression.zstd.level", doc: noRecompression,
	},

	// A Kafka broker's log files.
	"file.delete.delay.ms": {
		kind: longFrom(0), byDefault: "60000", brokerName: "log.segment.delete.delay.ms", doc: noLogFiles,
	},
	"flush.messages": {
		kind: longFrom(1), byDefault: maxLong, brokerName: "log.flush.interval.messages", doc: noLogFiles,
	},
	"flush.ms": {
		kind: longFrom(0), byDefault: maxLong, doc: noLogFiles,
	},
	"index.interval.bytes": {
		kind: intFrom(0), byDefault: "4096", brokerName: "log.index.interval.bytes", doc: noLogFiles,
	},
	"internal.segment.bytes": {
		kind: intFrom(math.MinInt32), doc: noLogFiles, onlyWhereSet: true,
	},
	"preallocate": {
		kind: boolean, byDefault: "false", brokerName: "log.preallocate", doc: noLogFiles,
	},
	"segment.bytes": {
		kind: intFrom(1 << 20), byDefault: "1073741824", brokerName: "log.segment.bytes", doc: noLogFiles,
	},
	"segment.index.bytes": {
		kind: intFrom(4), byDefault: "10485760", brokerName: "log.index.size.max.bytes", doc: noLogFiles,
	},
	"segment.jitter.ms": {
		kind: longFrom(0), byDefault: "0", doc: noLogFiles,
	},
	"segment.ms": {
		kind: longFrom(1), byDefault: "604800000", doc: noLogFiles,
	},

	// Replication between brokers.
	"min.insync.replicas": {
		kind: intFrom(1), byDefault: "1", brokerName: "min.insync.replicas", doc: noReplicas,
	},
	"unclean.leader.election.enable": {
		kind: boolean, byDefault: "false", brokerName: "unclean.leader.election.enable", doc: noReplicas,
	},
	"leader.replication.throttled.replicas": {
		kind: replicaList, doc: noReplicas,
	},
	"follower.replication.throttled.replicas": {
		kind: replicaList, doc: noReplicas,
	},

	// Tiered storage.
	"remote.storage.enable": {
		kind:      boolean.except("true", "Silt has no tiered storage, as all records are in the bucket already"),
		byDefault: "false",
		doc:       "Always false: Silt keeps all records in the bucket, without tiers.",
	},
	"remote.log.copy.disable": {
		kind: boolean, byDefault: "false", doc: noTiers,
	},
	"remote.log.delete.on.disable": {
		kind: boolean, byDefault: "false", doc: noTiers,
	},
	"remote.copy.lag.ms": {
		kind: longFrom(-1), byDefault: "0", brokerName: "log.remote.copy.lag.ms", doc: noTiers,
	},
	"remote.copy.lag.bytes": {
		kind: longFrom(-1), byDefault: "-1", brokerName: "log.remote.copy.lag.bytes", doc: noTiers,
	},
	"local.retention.ms": {
		kind: longFrom(-2), byDefault: "-2", brokerName: "log.local.retention.ms", doc: noTiers,
	},
	"local.retention.bytes": {
		kind: longFrom(-2), byDefault: "-2", brokerName: "log.local.retention.bytes", doc: noTiers,
	},

	// Share groups.
	"errors.deadletterqueue.group.enable": {
		kind: boolean, byDefault: "false", doc: "No effect: Silt has no share groups.",
	},
}
