package conformance

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxLong = "9223372036854775807"

// topicConfigs is every topic config that Kafka describes, with values at the edges of what it takes.
var topicConfigs = map[string]struct {
	kind         kmsg.ConfigType
	defaultValue string
	good, bad    []string
}{
	"cleanup.policy":                          {kmsg.ConfigTypeList, "delete", list("compact", "delete,compact", ""), list("COMPACT", "none", "compact,")},
	"compression.gzip.level":                  {kmsg.ConfigTypeInt, "-1", list("1", "9"), list("-2", "0", "10")},
	"compression.lz4.level":                   {kmsg.ConfigTypeInt, "9", list("1", "17"), list("0", "18")},
	"compression.type":                        {kmsg.ConfigTypeString, "producer", list("uncompressed", "gzip", "snappy", "lz4", "zstd"), list("GZIP", "none", "")},
	"compression.zstd.level":                  {kmsg.ConfigTypeInt, "3", list("-131072", "22"), list("-131073", "23")},
	"delete.retention.ms":                     {kmsg.ConfigTypeLong, "86400000", list("0", maxLong), list("-1")},
	"errors.deadletterqueue.group.enable":     {kmsg.ConfigTypeBoolean, "false", list("true"), nil},
	"file.delete.delay.ms":                    {kmsg.ConfigTypeLong, "60000", list("0"), list("-1")},
	"flush.messages":                          {kmsg.ConfigTypeLong, maxLong, list("1"), list("0")},
	"flush.ms":                                {kmsg.ConfigTypeLong, maxLong, list("0"), list("-1")},
	"follower.replication.throttled.replicas": {kmsg.ConfigTypeList, "", list("*", "0:1,1:2"), list("0", "a:b", "*,0:1")},
	"index.interval.bytes":                    {kmsg.ConfigTypeInt, "4096", list("0"), list("-1")},
	"leader.replication.throttled.replicas":   {kmsg.ConfigTypeList, "", list("*", "0:1,1:2"), list("0", "a:b", "*,0:1")},
	"local.retention.bytes":                   {kmsg.ConfigTypeLong, "-2", list("-1", "0"), list("-3")},
	"local.retention.ms":                      {kmsg.ConfigTypeLong, "-2", list("-1", "0"), list("-3")},
	"max.compaction.lag.ms":                   {kmsg.ConfigTypeLong, maxLong, list("1"), list("0")},
	"max.decompressed.message.bytes":          {kmsg.ConfigTypeInt, "2147483639", list("1"), list("0", "2147483640")},
	"max.message.bytes":                       {kmsg.ConfigTypeInt, "1048588", list("0", "2147483647"), list("-1")},
	"message.timestamp.after.max.ms":          {kmsg.ConfigTypeLong, "3600000", list("0", maxLong), list("-1")},
	"message.timestamp.before.max.ms":         {kmsg.ConfigTypeLong, maxLong, list("0"), list("-1")},
	"message.timestamp.type":                  {kmsg.ConfigTypeString, "CreateTime", list("LogAppendTime"), list("createtime", "")},
	"min.cleanable.dirty.ratio":               {kmsg.ConfigTypeDouble, "0.5", list("0", "1"), list("-0.1", "1.1")},
	"min.compaction.lag.ms":                   {kmsg.ConfigTypeLong, "0", list(maxLong), list("-1")},
	"min.insync.replicas":                     {kmsg.ConfigTypeInt, "1", list("5"), list("0")},
	"preallocate":                             {kmsg.ConfigTypeBoolean, "false", list("true"), nil},
	"remote.copy.lag.bytes":                   {kmsg.ConfigTypeLong, "-1", list("0", "1"), list("-2")},
	"remote.copy.lag.ms":                      {kmsg.ConfigTypeLong, "0", list("-1", "1"), list("-2")},
	"remote.log.copy.disable":                 {kmsg.ConfigTypeBoolean, "false", list("true"), nil},
	"remote.log.delete.on.disable":            {kmsg.ConfigTypeBoolean, "false", list("true"), nil},
	"remote.storage.enable":                   {kmsg.ConfigTypeBoolean, "false", nil, list("true")},
	"retention.bytes":                         {kmsg.ConfigTypeLong, "-1", list("-5", "0", maxLong), nil},
	"retention.ms":                            {kmsg.ConfigTypeLong, "604800000", list("-1", "0", maxLong), list("-2")},
	"segment.bytes":                           {kmsg.ConfigTypeInt, "1073741824", list("1048576"), list("1048575")},
	"segment.index.bytes":                     {kmsg.ConfigTypeInt, "10485760", list("4"), list("3")},
	"segment.jitter.ms":                       {kmsg.ConfigTypeLong, "0", list("1"), list("-1")},
	"segment.ms":                              {kmsg.ConfigTypeLong, "604800000", list("1"), list("0")},
	"unclean.leader.election.enable":          {kmsg.ConfigTypeBoolean, "false", list("true"), nil},
}

// unparsable holds values that no config of a type takes.
var unparsable = map[kmsg.ConfigType][]string{
	kmsg.ConfigTypeBoolean: {"", "yes", "1"},
	kmsg.ConfigTypeInt:     {"", "x", "1.5", "0x10", "2147483648"},
	kmsg.ConfigTypeLong:    {"", "x", "1.5", "1_000", "9223372036854775808"},
	kmsg.ConfigTypeDouble:  {"", "x"},
}

func list(values ...string) []string { return values }

func TestNewTopicHasEveryConfigAtItsDefault(t *testing.T) {
	c := connect(t)
	described := c.configs(c.newTopic(1).name)
	want(t, "number of configs", len(described), len(topicConfigs))
	for name, expected := range topicConfigs {
		config := described[name]
		want(t, name, config.Value, &expected.defaultValue)
		want(t, "type of "+name, config.ConfigType, expected.kind)
		want(t, name+" is read-only or sensitive", config.ReadOnly || config.IsSensitive, false)
		// Kafka's controller stores this one default as if an operator had set it for the cluster.
		if name != "min.insync.replicas" || config.Source != kmsg.ConfigSourceDynamicDefaultBrokerConfig {
			want(t, "source of "+name, config.Source, kmsg.ConfigSourceDefaultConfig)
		}
	}
}

func TestTopicConfigValuesAreValidated(t *testing.T) {
	for name, config := range topicConfigs {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			wantAll := func(code *kerr.Error, values ...string) {
				for _, value := range values {
					want(t, "error for "+name+"="+value, c.validate(topicSpec(newName(), 1, name+"="+value)).ErrorCode, code.Code)
				}
			}
			wantAll(noError, config.defaultValue)
			wantAll(noError, config.good...)
			wantAll(kerr.InvalidConfig, config.bad...)
			wantAll(kerr.InvalidConfig, unparsable[config.kind]...)
		})
	}
}

func TestCreateTopicsRefusesBadConfigs(t *testing.T) {
	for name, configs := range map[string][]string{
		"an unknown name":          {"no.such.config=1"},
		"a name in capitals":       {"RETENTION.MS=1"},
		"a name Kafka has dropped": {"message.format.version=3.0"},
		"a null value":             {"retention.ms"},
		"lags that contradict":     {"min.compaction.lag.ms=10", "max.compaction.lag.ms=9"},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			created := c.create(topicSpec(newName(), 1, configs...))
			wantCode(t, created.ErrorCode, kerr.InvalidConfig)
			c.wantNoTopic(created.Topic)
		})
	}
}

func TestCreateTopicsKeepsTheLastValueOfAConfigNamedTwice(t *testing.T) {
	c := connect(t)
	want(t, "overrides", c.overrides(c.newTopic(1, "retention.ms=1", "retention.ms=2").name), settings{"retention.ms": "2"})
}

func TestTopicConfigsAreDescribedInNormalForm(t *testing.T) {
	for config, normal := range map[string]string{
		"cleanup.policy= compact, delete ": "compact,delete",
		"cleanup.policy=delete,compact":    "delete,compact",
		"cleanup.policy=compact,compact":   "compact",
		"compression.type= zstd ":          "zstd",
		"preallocate=FALSE":                "false",
		"retention.ms= +007 ":              "7",
		"min.cleanable.dirty.ratio=1":      "1.0",
		"min.cleanable.dirty.ratio=.250":   "0.25",
		"min.cleanable.dirty.ratio=1e-2":   "0.01",
	} {
		t.Run(config, func(t *testing.T) {
			c := connect(t)
			name, _, _ := strings.Cut(config, "=")
			want(t, "overrides", c.overrides(c.newTopic(1, config).name), settings{name: normal})
		})
	}
}

func TestDurabilityIsDescribedOnlyWhereItWasSet(t *testing.T) {
	c := connect(t)
	name := c.newTopic(1).name
	_, described := c.configs(name)["durability"]
	want(t, "described by default", described, false)

	wantCode(t, c.incrementalAlter(name, set("durability", "hopeful")), kerr.InvalidConfig)
	wantCode(t, c.incrementalAlter(name, set("durability", "object")), pick(durabilityConfig, kerr.InvalidConfig, noError))
	want(t, "overrides", c.overrides(name), pick(durabilityConfig, settings{}, settings{"durability": "object"}))
}
