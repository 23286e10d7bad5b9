//go:build compat && full

package compat

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

const mirroredGroup = "billing"

// The settings are those of the way back in docs/use/migrating.md. For the way there, the two clusters swap their places in them.
func TestMirrorMakerMovesRecordsConfigsAndGroupsFromKafkaAndBack(t *testing.T) {
	c, gateways := newFrameworkCluster(t)
	silt, kafka := c.newSite(addresses(gateways)...), c.newKafkaSite()
	kafka.create("orders", 3, map[string]*string{"retention.ms": new("-1"), "max.message.bytes": new("2000000")})
	kafka.write("orders", 3, kgo.TryCommit)
	kafka.trim("orders")
	kafka.write("orders", 3, kgo.TryAbort)
	kafka.write("orders", 3, kgo.TryCommit)
	kafka.catchUpGroup()

	mirror := c.startMirrorMaker(kafka, silt)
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
	mirror = c.startMirrorMaker(silt, kafka, oneBroker...)
	kafka.awaitCopy(mirror, silt)
	_ = mirror.Stop(waitTimeout)
	wantSame(t, kafka.records(), silt.records())
	kafka.write("orders", 4, kgo.TryCommit)
	kafka.wantGroupToRead(4 * siteBatch)
}

// startMirrorMaker runs MirrorMaker 2 with the properties file in docs/use/migrating.md, whose source is named silt.
func (c *cluster) startMirrorMaker(from, to *site, overrides ...string) *child.Process {
	c.t.Helper()
	guide, err := os.ReadFile("../../docs/use/migrating.md")
	must(c.t, err)
	file := regexp.MustCompile("(?s)```properties\n(.*?)```").FindStringSubmatch(string(guide))[1]
	// The guide's hosts are examples, and must never be dialled.
	file = regexp.MustCompile(`.*\.bootstrap\.servers.*`).ReplaceAllString(file, "")
	settings := c.propertiesFile(append([]string{
		file, "kafka.bootstrap.servers=" + strings.Join(to.brokers, ","), "silt.bootstrap.servers=" + strings.Join(from.brokers, ","),
	}, overrides...)...)
	return c.background("mirror", c.framework(kafkatest.Framework("connect"), "org.apache.kafka.connect.mirror.MirrorMaker", settings))
}

func (c *cluster) newKafkaSite() *site {
	c.t.Helper()
	broker, err := kafkatest.Start(c.ctx, kafkatest.Config{Dir: c.t.TempDir()})
	must(c.t, err)
	c.t.Cleanup(broker.Stop)
	s := c.newSite(broker.Addr())
	s.stop = broker.Stop
	return s
}

func (s *site) catchUpGroup() {
	s.t.Helper()
	var offsets kadm.Offsets
	for topic, ends := range s.ends(s.admin.ListEndOffsets) {
		for partition, end := range ends {
			offsets.AddOffset(topic, partition, end, -1)
		}
	}
	must(s.t, s.admin.CommitAllOffsets(s.ctx, mirroredGroup, offsets))
}

// wantGroupToRead joins the group, and checks that it reads the last write and nothing else.
func (s *site) wantGroupToRead(count int) {
	s.t.Helper()
	client := s.dial(s.brokers, kgo.ConsumerGroup(mirroredGroup), kgo.ConsumeTopics(s.topics(false)...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	for count > 0 {
		fetches := client.PollFetches(s.ctx)
		must(s.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if string(r.Headers[0].Value) != s.brokers[0] || !strings.HasPrefix(string(r.Key), fmt.Sprint(s.writes, ".")) {
				s.t.Fatalf("the group read the old record %s at offset %d of %s", r.Key, r.Offset, r.Topic)
			}
			count--
		}
	}
}

// records prints all that is committed, without offsets.
func (s *site) records() string {
	s.t.Helper()
	var text strings.Builder
	for _, topic := range s.topics(false) {
		reader := s.readFrom(s.brokers, topic, kgo.ReadCommitted())
		records := reader.toEnd()
		reader.client.Close()
		slices.SortStableFunc(records, func(a, b *kgo.Record) int { return int(a.Partition - b.Partition) })
		for _, r := range records {
			fmt.Fprintf(&text, "%s %d %d %s %#v %s\n", topic, r.Partition, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers)
		}
	}
	return text.String()
}

// outline prints the configs that are set on the topics, and the group's lag on each partition.
func (s *site) outline() string {
	s.t.Helper()
	committed, _ := s.admin.FetchOffsets(s.ctx, mirroredGroup) // Kafka refuses while it creates its offsets topic.
	var lines []string
	for topic, ends := range s.ends(s.admin.ListEndOffsets) {
		for partition, end := range ends {
			offset, ok := committed.Lookup(topic, partition)
			lines = append(lines, fmt.Sprintln(topic, partition, "committed:", ok, "lag:", end-offset.At))
		}
		described, err := s.admin.DescribeTopicConfigs(s.ctx, topic)
		must(s.t, err)
		for _, config := range described[0].Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig && config.Key != "durability" {
				lines = append(lines, fmt.Sprintln(topic, config.Key, config.MaybeValue()))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// awaitCopy waits until this site has the source's topics, configs and as many records, with the group at their end.
func (s *site) awaitCopy(mirror *child.Process, source *site) {
	s.t.Helper()
	outline, count := source.outline(), int64(strings.Count(source.records(), "\n"))
	var got string
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the copy has:\n%s\nThe source has:\n%s", got, outline)
		}
	}()
	s.whileRunning(mirror, "the mirror to catch up", func() bool {
		time.Sleep(roundPace)
		missing := count
		for _, ends := range s.ends(s.admin.ListEndOffsets) {
			for _, end := range ends {
				missing -= end
			}
		}
		got = s.outline()
		return missing <= 0 && got == outline
	})
}
