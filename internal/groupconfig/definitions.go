package groupconfig

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
)

// The names that code refers to.
const (
	sessionTimeoutMs     = "consumer.session.timeout.ms"
	heartbeatIntervalMs  = "consumer.heartbeat.interval.ms"
	assignmentIntervalMs = "consumer.assignment.interval.ms"
)

// The documentation that several configs share.
const (
	noOffload = "No effect: Silt has no background threads for assignors."
	noShare   = "No effect: Silt has no share groups."
	noStreams = "No effect: Silt has no streams groups."
)

var (
	offsetReset = configdef.Matching(kmsg.ConfigTypeString,
		`latest|earliest|by_duration:(?i:P(\d+D|(\d+D)?T(\d+[HM]|\d+(\.\d*)?S)+))`,
		"latest, earliest or by_duration:PnDTnHnMn.nS")
	topicName = configdef.Matching(kmsg.ConfigTypeString, `[\w.-]{0,249}`, "a topic's name")
	tagList   = configdef.Matching(kmsg.ConfigTypeList, `([\w.-]+(,[\w.-]+)*)?`, "a list of names")
)

// definitions are the group configs of Kafka 4.4, within the bounds that its brokers have by default.
var definitions = map[string]configdef.Definition{
	// Consumer groups. The session timeout and the heartbeat interval may be lower than Kafka's default bounds,
	// which on Kafka takes a change to a broker config.
	sessionTimeoutMs: {
		Kind:       configdef.IntBetween(6000, 60000),
		Default:    "45000",
		BrokerName: "group.consumer.session.timeout.ms",
		Doc:        "How long a member may go without a heartbeat before it is removed.",
	},
	heartbeatIntervalMs: {
		Kind:       configdef.IntBetween(100, 15000),
		Default:    "5000",
		BrokerName: "group.consumer.heartbeat.interval.ms",
		Doc:        "How often members are told to send a heartbeat.",
	},
	assignmentIntervalMs: {
		Kind:       configdef.IntBetween(0, 15000),
		Default:    "1000",
		BrokerName: "group.consumer.assignment.interval.ms",
		Doc:        "The least time between two computations of the target assignment.",
	},
	"consumer.assignor.offload.enable": {
		Kind:         configdef.Boolean,
		Default:      "true",
		BrokerName:   "group.consumer.assignor.offload.enable",
		Doc:          noOffload,
		OnlyWhereSet: true,
	},

	// Share groups.
	"share.session.timeout.ms": {
		Kind:       configdef.IntBetween(45000, 60000),
		Default:    "45000",
		BrokerName: "group.share.session.timeout.ms",
		Doc:        noShare,
	},
	"share.heartbeat.interval.ms": {
		Kind:       configdef.IntBetween(5000, 15000),
		Default:    "5000",
		BrokerName: "group.share.heartbeat.interval.ms",
		Doc:        noShare,
	},
	"share.assignment.interval.ms": {
		Kind:       configdef.IntBetween(0, 15000),
		Default:    "1000",
		BrokerName: "group.share.assignment.interval.ms",
		Doc:        noShare,
	},
	"share.assignor.offload.enable": {
		Kind:         configdef.Boolean,
		Default:      "true",
		BrokerName:   "group.share.assignor.offload.enable",
		Doc:          noShare,
		OnlyWhereSet: true,
	},
	"share.record.lock.duration.ms": {
		Kind:       configdef.IntBetween(15000, 60000),
		Default:    "30000",
		BrokerName: "group.share.record.lock.duration.ms",
		Doc:        noShare,
	},
	"share.delivery.count.limit": {
		Kind: configdef.IntBetween(2, 10), Default: "5", BrokerName: "group.share.delivery.count.limit", Doc: noShare,
	},
	"share.partition.max.record.locks": {
		Kind:       configdef.IntBetween(100, 4000),
		Default:    "2000",
		BrokerName: "group.share.partition.max.record.locks",
		Doc:        noShare,
	},
	"share.auto.offset.reset": {
		Kind: offsetReset, Default: "latest", BrokerName: "share.auto.offset.reset", Doc: noShare,
	},
	"share.isolation.level": {
		Kind:       configdef.OneOf("read_committed", "read_uncommitted"),
		Default:    "read_uncommitted",
		BrokerName: "share.isolation.level",
		Doc:        noShare,
	},
	"share.renew.acknowledge.enable": {
		Kind: configdef.Boolean, Default: "true", BrokerName: "share.renew.acknowledge.enable", Doc: noShare,
	},
	"errors.deadletterqueue.topic.name": {
		Kind: topicName, BrokerName: "errors.deadletterqueue.topic.name", Doc: noShare,
	},
	"errors.deadletterqueue.copy.record.enable": {
		Kind:       configdef.Boolean,
		Default:    "false",
		BrokerName: "errors.deadletterqueue.copy.record.enable",
		Doc:        noShare,
	},

	// Streams groups.
	"streams.session.timeout.ms": {
		Kind:       configdef.IntBetween(45000, 60000),
		Default:    "45000",
		BrokerName: "group.streams.session.timeout.ms",
		Doc:        noStreams,
	},
	"streams.heartbeat.interval.ms": {
		Kind:       configdef.IntBetween(5000, 15000),
		Default:    "5000",
		BrokerName: "group.streams.heartbeat.interval.ms",
		Doc:        noStreams,
	},
	"streams.assignment.interval.ms": {
		Kind:       configdef.IntBetween(0, 15000),
		Default:    "1000",
		BrokerName: "group.streams.assignment.interval.ms",
		Doc:        noStreams,
	},
	"streams.assignor.offload.enable": {
		Kind:         configdef.Boolean,
		Default:      "true",
		BrokerName:   "group.streams.assignor.offload.enable",
		Doc:          noStreams,
		OnlyWhereSet: true,
	},
	"streams.num.standby.replicas": {
		Kind:       configdef.IntBetween(0, 2),
		Default:    "0",
		BrokerName: "group.streams.num.standby.replicas",
		Doc:        noStreams,
	},
	"streams.initial.rebalance.delay.ms": {
		Kind:       configdef.IntFrom(0),
		Default:    "3000",
		BrokerName: "group.streams.initial.rebalance.delay.ms",
		Doc:        noStreams,
	},
	"streams.task.offset.interval.ms": {
		Kind:         configdef.IntFrom(15000),
		Default:      "60000",
		BrokerName:   "group.streams.task.offset.interval.ms",
		Doc:          noStreams,
		OnlyWhereSet: true,
	},
	"streams.num.warmup.replicas": {
		Kind:         configdef.IntBetween(0, 20),
		Default:      "2",
		BrokerName:   "group.streams.num.warmup.replicas",
		Doc:          noStreams,
		OnlyWhereSet: true,
	},
	"streams.acceptable.recovery.lag": {
		Kind:         configdef.LongFrom(0),
		Default:      "10000",
		BrokerName:   "group.streams.acceptable.recovery.lag",
		Doc:          noStreams,
		OnlyWhereSet: true,
	},
	"streams.rack.aware.assignment.tags": {
		Kind: tagList, BrokerName: "group.streams.rack.aware.assignment.tags", Doc: noStreams,
	},
	"streams.assignor.name": {
		Kind: configdef.OneOf("sticky"), Default: "sticky", BrokerName: "group.streams.assignors", Doc: noStreams,
	},
}
