package gateway

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/topicconfig"
)

// checkBrokerName accepts the empty name, which stands for what was set for all brokers.
func checkBrokerName(name string) error {
	if _, err := strconv.ParseInt(name, 10, 32); err != nil && name != "" {
		return refuse(kerr.InvalidRequest, "a broker's name is its node id, not %.100q", name)
	}
	return nil
}

// brokerConfigs gives this gateway's flags, and the defaults of topics, the names that Kafka has for them.
func (c *conn) brokerConfigs(name string) ([]configdef.Entry, error) {
	if err := checkBrokerName(name); err != nil || name == "" {
		return nil, err
	}
	var entries []configdef.Entry
	add := func(name string, kind kmsg.ConfigType, value any) {
		e := configdef.Entry{Name: name, Value: fmt.Sprint(value), Type: kind, Source: kmsg.ConfigSourceStaticBrokerConfig}
		e.Synonyms = []configdef.Synonym{{Name: name, Value: e.Value, Source: e.Source}}
		entries = append(entries, e)
	}
	limits := c.cfg.Limits
	add("auto.create.topics.enable", kmsg.ConfigTypeBoolean, !c.cfg.NoAutoCreateTopics)
	add("broker.id", kmsg.ConfigTypeInt, name)
	add("connections.max.idle.ms", kmsg.ConfigTypeLong, limits.IdleTimeout.Milliseconds())
	add("connections.max.reauth.ms", kmsg.ConfigTypeLong, c.cfg.Security.SessionLifetime.Milliseconds())
	add("default.replication.factor", kmsg.ConfigTypeInt, defaultReplicationFactor)
	add("delete.topic.enable", kmsg.ConfigTypeBoolean, true)
	add("group.initial.rebalance.delay.ms", kmsg.ConfigTypeInt, c.cfg.GroupInitialDelay.Milliseconds())
	add("log.dirs", kmsg.ConfigTypeList, logDir)
	add("max.connections", kmsg.ConfigTypeInt, limits.MaxConnections)
	add("max.connections.per.ip", kmsg.ConfigTypeInt, limits.MaxConnectionsPerAddress)
	add("node.id", kmsg.ConfigTypeInt, name)
	add("num.partitions", kmsg.ConfigTypeInt, c.cfg.DefaultPartitions)
	add("offset.metadata.max.bytes", kmsg.ConfigTypeInt, maxOffsetMetadata)
	add("socket.request.max.bytes", kmsg.ConfigTypeInt, limits.MaxProduceBytes)
	add("transaction.max.timeout.ms", kmsg.ConfigTypeInt, maxTransactionTimeout.Milliseconds())
	if c.cfg.Zone != "" {
		add("broker.rack", kmsg.ConfigTypeString, c.cfg.Zone)
	}
	for _, e := range (topicconfig.Overrides{}).Describe() {
		if len(e.Synonyms) > 0 {
			e.Name = e.Synonyms[0].Name
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b configdef.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}
