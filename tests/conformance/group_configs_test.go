package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sessionTimeoutConfig    = "consumer.session.timeout.ms"
	heartbeatIntervalConfig = "consumer.heartbeat.interval.ms"
)

// alterGroup returns once the changes have taken effect.
func (c *client) alterGroup(group string, changes ...configChange) (code int16) {
	c.t.Helper()
	req := incrementalAlterRequest(group, changes...)
	req.Resources[0].ResourceType = kmsg.ConfigResourceTypeGroupConfig
	code = only(c.t, ask(c, req).Resources).ErrorCode
	c.settle()
	return code
}

func (c *client) wantGroupConfig(group, name, value string, source kmsg.ConfigSource) {
	c.t.Helper()
	config := c.describeConfigs(describeConfigsRequest(kmsg.ConfigResourceTypeGroupConfig, group, name))[name]
	want(c.t, name, config.Value, &value)
	want(c.t, "source of "+name, config.Source, source)
	want(c.t, "type of "+name, config.ConfigType, kmsg.ConfigTypeInt)
}

func TestGroupConfigsNeedNoGroupAndReachItsMembers(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.IncrementalAlterConfigs, func(t *testing.T, c *client, _ int16) {
		group := newGroup(t)
		wantCode(t, c.alterGroup(group, set(heartbeatIntervalConfig, "100")), noError)
		c.wantGroupConfig(group, heartbeatIntervalConfig, "100", kmsg.ConfigSourceGroupConfig)
		c.wantGroupConfig(group, sessionTimeoutConfig, "45000", kmsg.ConfigSourceDefaultConfig)
		c.wantNoGroup(group)
		m := newConsumer(t, group, unknownTopic())
		want(t, "interval", m.beat().HeartbeatIntervalMillis, 100)

		wantCode(t, c.alterGroup(group, unset(heartbeatIntervalConfig)), noError)
		c.wantGroupConfig(group, heartbeatIntervalConfig, "5000", kmsg.ConfigSourceDefaultConfig)
		want(t, "interval", m.beat().HeartbeatIntervalMillis, 5000)
	})
}

func TestGroupConfigsOutliveTheGroup(t *testing.T) {
	t.Parallel()
	c, group := connect(t), newGroup(t)
	wantCode(t, c.commitTo(group, c.newPartition().at(1)), noError)
	wantCode(t, c.alterGroup(group, set(sessionTimeoutConfig, "60000")), noError)
	wantCode(t, c.deleteGroup(group), noError)
	c.wantGroupConfig(group, sessionTimeoutConfig, "60000", kmsg.ConfigSourceGroupConfig)
}

func TestRefusedGroupConfigsChangeNothing(t *testing.T) {
	t.Parallel()
	group := newGroup(t)
	for name, changes := range map[string][]configChange{
		"an unknown name":                    {set("no.such.config", "1")},
		"no number":                          {set(sessionTimeoutConfig, "soon")},
		"a short session":                    {set(sessionTimeoutConfig, "5999")},
		"a long session":                     {set(sessionTimeoutConfig, "60001")},
		"a short interval":                   {set(heartbeatIntervalConfig, "99")},
		"a long interval":                    {set(heartbeatIntervalConfig, "15001")},
		"an interval as long as the session": {set(sessionTimeoutConfig, "6000"), set(heartbeatIntervalConfig, "6000")},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			wantCode(t, c.alterGroup(group, changes...), kerr.InvalidConfig)
			c.wantGroupConfig(group, sessionTimeoutConfig, "45000", kmsg.ConfigSourceDefaultConfig)
			c.wantGroupConfig(group, heartbeatIntervalConfig, "5000", kmsg.ConfigSourceDefaultConfig)
		})
	}
	c := connect(t)
	wantCode(t, c.alterGroup("", set(sessionTimeoutConfig, "6000")), kerr.InvalidRequest)
	wantCode(t, only(t, ask(c, describeConfigsRequest(kmsg.ConfigResourceTypeGroupConfig, "")).Resources).ErrorCode, kerr.InvalidRequest)
}
