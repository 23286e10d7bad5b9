//go:build compat && full

package compat

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

// The settings are those of docs/use/migrating.md.
func TestMirrorMakerMovesRecordsConfigsAndGroupsFromKafkaAndBack(t *testing.T) {
	c, gateways := newFrameworkCluster(t)
	silt, kafka := c.newSite(addresses(gateways)...), c.newKafkaSite()
	kafka.create("orders", 3, map[string]*string{"retention.ms": new("-1"), "max.message.bytes": new("2000000")})
	kafka.write("orders", 3, kgo.TryCommit)
	kafka.trim("orders")
	kafka.write("orders", 3, kgo.TryAbort)
	kafka.write("orders", 3, kgo.TryCommit)
	kafka.catchUpGroup()

	mirror := c.startMirror(0, kafka, silt)
	silt.awaitCopy(mirror, kafka)

	kafka.create("prices", 1, map[string]*string{"cleanup.policy": new("compact"), "min.compaction.lag.ms": new("8640000000")})
	kafka.write("prices", 1, kgo.TryCommit)
	kafka.alter("orders", kadm.AlterConfig{Name: "retention.bytes", Value: new("1000000000")}, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: "max.message.bytes"})
	grown, err := kafka.admin.UpdatePartitions(c.ctx, 4, "orders")
	must(t, err)
	must(t, grown.Error())
	kafka.write("orders", 4, kgo.TryCommit)
	kafka.catchUpGroup()
	silt.awaitCopy(mirror, kafka)
	_ = mirror.Stop(waitTimeout) // A JVM exits 143 on SIGTERM.
	wantSame(t, silt.records(), kafka.records())
	if got := kafka.topics(true); !slices.Equal(got, []string{"orders", "prices"}) {
		t.Fatalf("the mirror left Kafka with the topics %v", got)
	}
	kafka.stop()
	deleted, err := silt.admin.DeleteTopics(c.ctx, slices.DeleteFunc(silt.topics(true), isApplicationTopic)...)
	must(t, err)
	must(t, deleted.Error())

	silt.alter("orders", kadm.AlterConfig{Name: "durability", Value: new("object")})
	silt.write("orders", 4, kgo.TryAbort)
	silt.write("orders", 4, kgo.TryCommit)
	silt.wantGroupToRead(4 * siteBatch)
	silt.catchUpGroup()

	kafka = c.newKafkaSite()
	var oneBroker []string
	for _, kind := range []string{"", "checkpoints.topic.", "heartbeats.topic.", "offset-syncs.topic.", "config.storage.", "offset.storage.", "status.storage."} {
		oneBroker = append(oneBroker, kind+"replication.factor=1")
	}
	mirror = c.startMirror(1, kafka, silt, oneBroker...)
	kafka.awaitCopy(mirror, silt)
	_ = mirror.Stop(waitTimeout)
	wantSame(t, kafka.records(), silt.records())
	kafka.write("orders", 4, kgo.TryCommit)
	kafka.wantGroupToRead(4 * siteBatch)
}

// startMirror runs MirrorMaker 2 with the nth properties file in docs/use/migrating.md.
func (c *cluster) startMirror(n int, kafka, silt *site, overrides ...string) *child.Process {
	c.t.Helper()
	guide, err := os.ReadFile("../../docs/use/migrating.md")
	must(c.t, err)
	file := regexp.MustCompile("(?s)```properties\n(.*?)```").FindAllStringSubmatch(string(guide), -1)[n][1]
	// The guide's hosts are examples, and must never be dialled.
	file = regexp.MustCompile(`.*\.bootstrap\.servers.*`).ReplaceAllString(file, "")
	settings := c.propertiesFile(append([]string{
		file, "kafka.bootstrap.servers=" + strings.Join(kafka.brokers, ","), "silt.bootstrap.servers=" + strings.Join(silt.brokers, ","),
	}, overrides...)...)
	return c.background("mirror", c.framework(kafkatest.Framework("connect"), "org.apache.kafka.connect.mirror.MirrorMaker", settings))
}
