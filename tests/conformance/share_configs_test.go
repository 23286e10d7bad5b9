package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestShareGroupConfigsHaveDefaultsAndBounds(t *testing.T) {
	t.Parallel()
	const number, text, boolean = kmsg.ConfigTypeInt, kmsg.ConfigTypeString, kmsg.ConfigTypeBoolean
	for name, tc := range map[string]struct {
		kind      kmsg.ConfigType
		byDefault string
		good, bad []string
	}{
		"share.record.lock.duration.ms":    {number, "30000", list("1000", "60000"), list("999", "60001", "long", "")},
		"share.delivery.count.limit":       {number, "5", list("2", "10"), list("1", "11", "2.5")},
		"share.partition.max.record.locks": {number, "2000", list("100", "4000"), list("99", "4001")},
		"share.session.timeout.ms":         {number, "45000", list("6000", "60000"), list("5999", "60001")},
		"share.heartbeat.interval.ms":      {number, "5000", list("100", "15000"), list("99", "15001")},
		"share.assignment.interval.ms":     {number, "1000", list("0", "15000"), list("-2", "15001")},
		"share.renew.acknowledge.enable":   {boolean, "true", list("false"), list("0")},
		"share.isolation.level":            {text, "read_uncommitted", list("read_committed"), list("READ_COMMITTED", "serializable", "")},
		"share.auto.offset.reset": {
			text, "latest", list("earliest", "by_duration:PT1H", "by_duration:P1DT2H3M4.5S", "by_duration:pt0s"),
			list("none", "EARLIEST", "", "by_duration", "by_duration:", "by_duration:1h", "by_duration:-PT1H", "by_duration:P1M", "by_duration:PT"),
		},
		"errors.deadletterqueue.topic.name":         {text, "", list("dlq.jobs", "no-prefix", ""), list("__internal")},
		"errors.deadletterqueue.copy.record.enable": {boolean, "false", list("true"), list("yes")},
	} {
		t.Run(name, func(t *testing.T) {
			c, group := connect(t), newGroup(t)
			wantValue := func(value string, source kmsg.ConfigSource) {
				t.Helper()
				config := c.describeConfigs(describeConfigsRequest(kmsg.ConfigResourceTypeGroupConfig, group, name))[name]
				want(t, "value", config.Value, &value)
				want(t, "type", config.ConfigType, tc.kind)
				want(t, "source", config.Source, source)
			}
			for _, value := range tc.bad {
				wantAnswer(t, "setting "+value, c.alterGroup(group, set(name, value)), kerr.InvalidConfig)
			}
			wantValue(tc.byDefault, kmsg.ConfigSourceDefaultConfig)
			for _, value := range tc.good {
				wantAnswer(t, "setting "+value, c.alterGroup(group, set(name, value)), noError)
				wantValue(value, kmsg.ConfigSourceGroupConfig)
			}
		})
	}
}

func TestAShareHeartbeatIntervalMustBeShorterThanTheSession(t *testing.T) {
	t.Parallel()
	changes := changesOf("share.session.timeout.ms=6000", "share.heartbeat.interval.ms=6000")
	wantCode(t, connect(t).alterGroup(newGroup(t), changes...), kerr.InvalidConfig)
}
