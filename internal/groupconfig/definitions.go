package groupconfig

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
)

// The documentation that several configs share.
const (
	sessionDoc    = "How long a member may go without a heartbeat before it is removed."
	heartbeatDoc  = "How often members are told to send a heartbeat."
	assignmentDoc = "The least time between two computations of the target assignment."
	noOffload     = "No effect: Silt has no background threads for assignors."
)

var (
	offsetReset = configdef.Matching(kmsg.ConfigTypeString,
		`latest|earliest|by_duration:(?i:P(\d+D|(\d+D)?T(\d+[HM]|\d+(\.\d*)?S)+))`,
		"latest, earliest or by_duration:PnDTnHnMn.nS")
	topicName = configdef.Matching(kmsg.ConfigTypeString, `(_?[a-zA-Z\d.-][\w.-]{0,248})?`, "a topic's name that does not begin with __")
	tagList   = configdef.Matching(kmsg.ConfigTypeList, `([\w.-]+(,[\w.-]+)*)?`, "a list of names")
)

// definitions are the group configs of Kafka 4.4, within the bounds that its brokers have by default. Only session timeouts,
// heartbeat intervals and locks' durations may be lower, which on Kafka takes a change to a broker config.
var definitions = map[string]configdef.Definition{
	// Consumer groups.
	"consumer.session.timeout.ms": {
		Kind:       configdef.IntBetween(6000, 60000),
		Default:    "45000",
		BrokerName: "group.consumer.session.timeout.ms",
		Doc:        sessionDoc,
	},
	"consumer.heartbeat.interval.ms": {
		Kind:       configdef.IntBetween(100, 15000),
		Default:    "5000",
		BrokerName: "group.consumer.heartbeat.interval.ms",
		Doc:        heartbeatDoc,
	},
	"consumer.assignment.interval.ms": {
		Kind:       configdef.IntBetween(0, 15000),
		Default:    "1000",
		BrokerName: "group.consumer.assignment.interval.ms",
		Doc:        assignmentDoc,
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
		Kind:       configdef.IntBetween(6000, 60000),
		Default:    "45000",
		BrokerName: "group.share.session.timeout.ms",
		Doc:        sessionDoc,
	},
	"share.heartbeat.interval.ms": {
		Kind:       configdef.IntBetween(100, 15000),
		Default:    "5000",
		BrokerName: "group.share.heartbeat.interval.ms",
		Doc:        heartbeatDoc,
	},
	"share.assignment.interval.ms": {
		Kind:       configdef.IntBetween(0, 15000),
		Default:    "1000",
		BrokerName: "group.share.assignment.interval.ms",
		Doc:        assignmentDoc,
	},
	"share.assignor.offload.enable": {
		Kind:         configdef.Boolean,
		Default:      "true",
		BrokerName:   "group.share.assignor.offload.enable",
		Doc:          noOffload,
		OnlyWhereSet: true,
	},
	"share.record.lock.duration.ms": {
		Kind:       configdef.IntBetween(1000, 60000),
		Default:    "30000",
		BrokerName: "group.share.record.lock.duration.ms",
		Doc:        "How long a member may keep a record before it is offered to another.",
	},
	"share.delivery.count.limit": {
		Kind: configdef.IntBetween(2, 10), Default: "5", BrokerName: "group.share.delivery.count.limit",
		Doc: "How many times a record is delivered before it is given up.",
	},
	"share.partition.max.record.locks": {
		Kind:       configdef.IntBetween(100, 4000),
		Default:    "2000",
		BrokerName: "group.share.partition.max.record.locks",
		Doc:        "How far past a partition's oldest unfinished record the group may read.",
	},
	"share.auto.offset.reset": {
		Kind: offsetReset, Default: "latest", BrokerName: "share.auto.offset.reset",
		Doc: "Where the group begins in a partition that it has not read yet.",
	},
	"share.isolation.level": {
		Kind:       configdef.OneOf("read_committed", "read_uncommitted"),
		Default:    "read_uncommitted",
		BrokerName: "share.isolation.level",
		Doc:        "With read_committed, records of open and aborted transactions are not delivered.",
	},
	"share.renew.acknowledge.enable": {
		Kind: configdef.Boolean, Default: "true", BrokerName: "share.renew.acknowledge.enable",
		Doc: "Whether a member may renew its lock on a record.",
	},
	"errors.deadletterqueue.topic.name": {
		Kind: topicName, BrokerName: "errors.deadletterqueue.topic.name",
		Doc: "The topic that gets a letter for each record that is rejected or given up. Empty means none.",
	},
	"errors.deadletterqueue.copy.record.enable": {
		Kind:       configdef.Boolean,
		Default:    "false",
		BrokerName: "errors.deadletterqueue.copy.record.enable",
		Doc:        "Whether a dead letter has the record's key and value.",
	},

	// Streams groups.
	"streams.session.timeout.ms": {
		Kind:       configdef.IntBetween(6000, 60000),
		Default:    "45000",
		BrokerName: "group.streams.session.timeout.ms",
		Doc:        sessionDoc,
	},
	"streams.heartbeat.interval.ms": {
		Kind:       configdef.IntBetween(100, 15000),
		Default:    "5000",
		BrokerName: "group.streams.heartbeat.interval.ms",
		Doc:        heartbeatDoc,
	},
	"streams.assignment.interval.ms": {
		Kind:       configdef.IntBetween(0, 15000),
		Default:    "1000",
		BrokerName: "group.streams.assignment.interval.ms",
		Doc:        assignmentDoc,
	},
	"streams.assignor.offload.enable": {
		Kind:         configdef.Boolean,
		Default:      "true",
		BrokerName:   "group.streams.assignor.offload.enable",
		Doc:          noOffload,
		OnlyWhereSet: true,
	},
	"streams.num.standby.replicas": {
		Kind:       configdef.IntBetween(0, 2),
		Default:    "0",
		BrokerName: "group.streams.num.standby.replicas",
		Doc:        "How many other instances keep a copy of each stateful task's stores.",
	},
	"streams.initial.rebalance.delay.ms": {
		Kind:       configdef.IntFrom(0),
		Default:    "3000",
		BrokerName: "group.streams.initial.rebalance.delay.ms",
		Doc:        "How long an empty group waits for more members before it assigns tasks.",
	},
	"streams.task.offset.interval.ms": {
		Kind:         configdef.IntFrom(15000),
		Default:      "60000",
		BrokerName:   "group.streams.task.offset.interval.ms",
		Doc:          "How often members are told to report how far their stores have got.",
		OnlyWhereSet: true,
	},
	"streams.num.warmup.replicas": {
		Kind:         configdef.IntBetween(0, 20),
		Default:      "2",
		BrokerName:   "group.streams.num.warmup.replicas",
		Doc:          "No effect: Silt assigns no warm-up tasks.",
		OnlyWhereSet: true,
	},
	"streams.acceptable.recovery.lag": {
		Kind:         configdef.LongFrom(0),
		Default:      "10000",
		BrokerName:   "group.streams.acceptable.recovery.lag",
		Doc:          "Passed on to the members, which use it only for warm-up tasks. Silt assigns none.",
		OnlyWhereSet: true,
	},
	"streams.rack.aware.assignment.tags": {
		Kind: tagList, BrokerName: "group.streams.rack.aware.assignment.tags",
		Doc: "The client tags in which a task's active and standby copies should differ.",
	},
	"streams.assignor.name": {
		Kind: configdef.OneOf("sticky"), Default: "sticky", BrokerName: "group.streams.assignors",
		Doc: "The assignor of tasks. There is only one.",
	},
}
