package adminapi

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/topicconfig"
)

// checkBrokerName accepts a node id, or the empty name, which stands for the configs that all brokers share.
func checkBrokerName(name string) error {
	if _, err := strconv.ParseInt(name, 10, 32); err != nil && name != "" {
		return api.Refuse(kerr.InvalidRequest, "a broker's name is its node id, not %.100q", name)
	}
	return nil
}

// brokerConfigs returns this gateway's flags and the defaults for topics, under the names of Kafka's broker configs.
func (h *Handlers) brokerConfigs(name string) ([]configdef.Entry, error) {
	if err := checkBrokerName(name); err != nil || name == "" {
		return nil, err
	}
	var entries []configdef.Entry
	add := func(name string, kind kmsg.ConfigType, value any) {
		e := configdef.Entry{Name: name, Value: fmt.Sprint(value), Type: kind, Source: kmsg.ConfigSourceStaticBrokerConfig}
		e.Synonyms = []configdef.Synonym{{Name: name, Value: e.Value, Source: e.Source}}
		entries = append(entries, e)
	}
	add("auto.create.topics.enable", kmsg.ConfigTypeBoolean, !h.Flags.NoAutoCreateTopics)
	add("broker.id", kmsg.ConfigTypeInt, name)
	add("connections.max.idle.ms", kmsg.ConfigTypeLong, h.Flags.IdleTimeout.Milliseconds())
	add("connections.max.reauth.ms", kmsg.ConfigTypeLong, h.Flags.SessionLifetime.Milliseconds())
	add("default.replication.factor", kmsg.ConfigTypeInt, api.DefaultReplicationFactor)
	add("delete.topic.enable", kmsg.ConfigTypeBoolean, true)
	add("group.initial.rebalance.delay.ms", kmsg.ConfigTypeInt, h.Flags.GroupInitialDelay.Milliseconds())
	add("log.dirs", kmsg.ConfigTypeList, logDir)
	add("max.connections", kmsg.ConfigTypeInt, h.Flags.MaxConnections)
	add("max.connections.per.ip", kmsg.ConfigTypeInt, h.Flags.MaxConnectionsPerAddress)
	add("node.id", kmsg.ConfigTypeInt, name)
	add("num.partitions", kmsg.ConfigTypeInt, h.Flags.DefaultPartitions)
	add("offset.metadata.max.bytes", kmsg.ConfigTypeInt, api.MaxOffsetMetadata)
	add("socket.request.max.bytes", kmsg.ConfigTypeInt, h.Flags.MaxProduceBytes)
	add("transaction.max.timeout.ms", kmsg.ConfigTypeInt, api.MaxTransactionTimeout.Milliseconds())
	if h.Flags.Zone != "" {
		add("broker.rack", kmsg.ConfigTypeString, h.Flags.Zone)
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
