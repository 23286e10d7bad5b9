//go:build compat

package compat

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/child"
)

// KafkaJS retries a whole send, with its records dealt to the partitions afresh, and skips the brokers that have answered.
func TestKafkaJSWritesEachRecordOnceWhileGatewaysComeAndGo(t *testing.T) {
	const partitions = 64
	c := newCluster(t)
	gateways := c.startAll(2)
	client := c.connect(gateways)
	producers := map[string]*child.Process{}
	for topic, flags := range map[string][]string{"plain": nil, "idempotent": {"--idempotent"}} {
		c.createTopics(client, partitions, topic)
		args := []string{"count", "--brokers", strings.Join(addresses(gateways), ","), "--topic", topic, "--records", "50"}
		producers[topic] = c.background(topic+" producer", c.kafkaJSDriver().command(append(args, flags...)...))
	}
	written := func(topic string) (records int64) {
		ends, err := kadm.NewClient(client).ListEndOffsets(c.ctx, topic)
		must(t, err)
		ends.Each(func(end kadm.ListedOffset) { records += max(end.Offset, 0) })
		return records
	}
	flow := func(what string) {
		for topic := range producers {
			before := written(topic)
			c.eventually("the "+topic+" producer "+what, func() bool { return written(topic) > before+2*partitions })
		}
	}

	flow("to begin")
	gateways = append(gateways, c.start())
	c.awaitMembers(gateways)
	time.Sleep(nudgeSpan)
	flow("to go on with a new gateway")
	for len(gateways) > 1 {
		must(t, gateways[0].Stop())
		gateways = gateways[1:]
		client = c.connect(gateways)
		flow("to go on after a drain")
	}

	for topic, producer := range producers {
		must(t, producer.Stop(waitTimeout))
		var sent int
		_, report, _ := strings.Cut(producer.Log(), "wrote ")
		_, err := fmt.Sscan(report, &sent)
		must(t, err)
		stored, distinct := c.read(gateways, topic, kgo.ReadUncommitted()).toEnd(), map[int]bool{}
		for _, record := range stored {
			n, err := strconv.Atoi(string(record.Value))
			must(t, err)
			distinct[n] = true
		}
		if lost, repeated := sent-len(distinct), len(stored)-len(distinct); lost != 0 || repeated != 0 {
			t.Errorf("of the %s producer's %d records, %d were lost and %d repeated", topic, sent, lost, repeated)
		}
	}
}
