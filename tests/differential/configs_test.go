//go:build compat

package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A setting is a config with values to try. No value makes Kafka start a new segment, because its fetches stop at a segment's end.
type setting struct {
	name      string
	good, bad []string
}

var topicSettings = []setting{
	{"cleanup.policy", []string{"delete", "compact", "compact,delete", " delete , compact"}, []string{"shred", "delete,delete", ""}},
	{"retention.ms", []string{"-1", "86400000", " 604800000 "}, []string{"-2", "soon", "1.5", ""}},
	{"retention.bytes", []string{"-1", "1000000000"}, []string{"9223372036854775808"}},
	{"max.message.bytes", []string{"200", "1048588"}, []string{"-1", "2147483648"}},
	{"message.timestamp.type", []string{"CreateTime", "LogAppendTime"}, []string{"createtime"}},
	{"message.timestamp.before.max.ms", []string{"1000", "86400000"}, []string{"-1"}},
	{"min.cleanable.dirty.ratio", []string{"0.5", "1", ".25", "1e-1"}, []string{"1.1", "half"}},
	{"min.compaction.lag.ms", []string{"0", "900000000"}, []string{"-1"}},
	{"max.compaction.lag.ms", []string{"800000000", "1000000000"}, []string{"0"}},
	{"delete.retention.ms", []string{"0", "+5"}, []string{"-1"}},
	{"min.insync.replicas", []string{"1"}, []string{"0"}},
	{"compression.type", []string{"producer"}, []string{"brotli"}},
	{"compression.gzip.level", []string{"-1", "9"}, []string{"0", "10"}},
	{"segment.bytes", []string{"1073741824", "1048576"}, []string{"14"}},
	{"unclean.leader.election.enable", []string{"true", "FALSE"}, []string{"yes"}},
}

var groupSettings = []setting{
	{"consumer.session.timeout.ms", []string{"45000", "60000"}, []string{"1", "60001", "long"}},
	{"consumer.heartbeat.interval.ms", []string{"5000", "15000"}, []string{"0", "15001"}},
	{"consumer.assignment.interval.ms", []string{"0", "1000"}, []string{"-5"}},
	{"share.record.lock.duration.ms", []string{"1000", "60000"}, []string{"999", "60001"}},
	{"share.delivery.count.limit", []string{"2", " 10"}, []string{"1", "11"}},
	{"share.auto.offset.reset", []string{"earliest", "by_duration:PT1H"}, []string{"none", "by_duration:1h"}},
	{"share.isolation.level", []string{"read_committed"}, []string{"committed"}},
	{"errors.deadletterqueue.topic.name", []string{"dlq.jobs", ""}, []string{"__jobs"}},
}

func (s *sequence) setting(from []setting) (name string, value *string) {
	c := oneOf(s, from...)
	return mostly(s, c.name, "no.such.config"), mostly(s, new(oneOf(s, c.good...)), new(oneOf(s, c.bad...)), new(oneOf(s, c.bad...)), nil)
}

type resource struct {
	kind     kmsg.ConfigResourceType
	name     string
	settings []setting
}

// resources returns some resources to configure. None comes twice, because Kafka would never answer such a
// request. The group among them has no members, so that no member's timeout is ever shortened.
func (s *sequence) resources() (distinct []resource) {
	for _, r := range some(s, func() resource {
		if s.oneIn(4) {
			return resource{kmsg.ConfigResourceTypeGroupConfig, mostly(s, s.prefix+"configured", ""), groupSettings}
		}
		return resource{kmsg.ConfigResourceTypeTopic, s.topic().name, topicSettings}
	}) {
		if !slices.ContainsFunc(distinct, func(other resource) bool { return other.name == r.name }) {
			distinct = append(distinct, r)
		}
	}
	return distinct
}

func (s *sequence) describeConfigs() {
	req := &kmsg.DescribeConfigsRequest{IncludeSynonyms: s.oneIn(2), IncludeDocumentation: s.oneIn(4)}
	for _, r := range s.resources() {
		described := kmsg.DescribeConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
		if s.oneIn(2) {
			described.ConfigNames = some(s, func() string { name, _ := s.setting(r.settings); return name })
		}
		req.Resources = append(req.Resources, described)
	}
	if s.oneIn(8) {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: mostly(s, "1", "", "one"),
			ConfigNames: []string{oneOf(s, "node.id", "num.partitions", "message.max.bytes", "auto.create.topics.enable")},
		})
	}
	ask(s, req)
}

func (s *sequence) alterConfigs() {
	req := &kmsg.AlterConfigsRequest{ValidateOnly: s.oneIn(5)}
	for _, r := range s.resources() {
		req.Resources = append(req.Resources, kmsg.AlterConfigsRequestResource{
			ResourceType: r.kind, ResourceName: r.name,
			Configs: some(s, func() (c kmsg.AlterConfigsRequestResourceConfig) {
				c.Name, c.Value = s.setting(r.settings)
				return c
			}),
		})
	}
	ask(s, req)
	s.settle()
}

func (s *sequence) incrementalAlterConfigs() {
	req := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: s.oneIn(5)}
	for _, r := range s.resources() {
		req.Resources = append(req.Resources, kmsg.IncrementalAlterConfigsRequestResource{
			ResourceType: r.kind, ResourceName: r.name,
			Configs: some(s, func() (c kmsg.IncrementalAlterConfigsRequestResourceConfig) {
				c.Name, c.Value = s.setting(r.settings)
				c.Op = mostly(s, oneOf[kmsg.IncrementalAlterConfigOp](s, 0, 0, 1), 2, 3)
				if c.Name == "cleanup.policy" {
					c.Op = kmsg.IncrementalAlterConfigOp(s.IntN(4))
				}
				if c.Op == kmsg.IncrementalAlterConfigOpSubtract && c.Value != nil {
					c.Value = new(strings.ReplaceAll(*c.Value, " ", "")) // Kafka would find no item that has spaces.
				}
				return c
			}),
		})
	}
	ask(s, req)
	s.settle()
}

func (s *sequence) listConfigResources() {
	ask(s, &kmsg.ListConfigResourcesRequest{ResourceTypes: some(s, func() int8 { return mostly(s, oneOf[int8](s, 2, 4, 32), 16, 3) })})
}
