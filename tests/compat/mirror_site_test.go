//go:build compat && full

package compat

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

const mirroredGroup = "billing"

// A site is one end of a mirror: Silt or Kafka.
type site struct {
	*cluster
	brokers []string
	admin   *kadm.Client
	stop    func() // Only Kafka has it.
	writes  int
}

// siteBatch is how many records one write adds to each partition.
const siteBatch = 100

func (c *cluster) newSite(brokers ...string) *site {
	c.t.Helper()
	s := &site{cluster: c, brokers: brokers}
	s.admin = kadm.NewClient(c.dial(brokers))
	return s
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

func (s *site) create(topic string, partitions int32, configs map[string]*string) {
	s.t.Helper()
	_, err := s.admin.CreateTopic(s.ctx, partitions, -1, configs, topic)
	must(s.t, err)
}

func (s *site) alter(topic string, changes ...kadm.AlterConfig) {
	s.t.Helper()
	altered, err := s.admin.AlterTopicConfigs(s.ctx, changes, topic)
	must(s.t, err)
	must(s.t, altered[0].Err)
}

// write adds month-old records in one transaction, with a tombstone among them. It returns once the transaction has ended.
func (s *site) write(topic string, partitions int, end kgo.TransactionEndTry) {
	s.t.Helper()
	s.eventually("the partitions of "+topic, func() bool { return len(s.ends(s.admin.ListEndOffsets)[topic]) == partitions })
	client := s.dial(s.brokers, kgo.TransactionalID("writer"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	s.writes++
	records := make([]*kgo.Record, partitions*siteBatch)
	for i := range records {
		records[i] = &kgo.Record{
			Topic: topic, Partition: int32(i % partitions), Timestamp: time.Now().AddDate(0, -1, 0).Add(time.Duration(i) * time.Second),
			Key: fmt.Appendf(nil, "%d.%d", s.writes, i), Value: fmt.Append(nil, "committed: ", end),
			Headers: []kgo.RecordHeader{{Key: "from", Value: []byte(s.brokers[0])}},
		}
	}
	records[0].Value = nil
	must(s.t, client.BeginTransaction())
	must(s.t, client.ProduceSync(s.ctx, records...).FirstErr())
	must(s.t, client.EndTransaction(s.ctx, end))
	s.eventually("the markers", func() bool {
		return maps.Equal(s.ends(s.admin.ListCommittedOffsets)[topic], s.ends(s.admin.ListEndOffsets)[topic])
	})
}

// trim deletes the first few records of each partition.
func (s *site) trim(topic string) {
	s.t.Helper()
	var starts kadm.Offsets
	for partition := range s.ends(s.admin.ListEndOffsets)[topic] {
		starts.AddOffset(topic, partition, 7+int64(partition), -1)
	}
	deleted, err := s.admin.DeleteRecords(s.ctx, starts)
	must(s.t, err)
	must(s.t, deleted.Error())
}

// topics lists the application's topics, and MirrorMaker's if asked.
func (s *site) topics(withMirrors bool) []string {
	s.t.Helper()
	listed, err := s.admin.ListTopics(s.ctx)
	must(s.t, err)
	return slices.DeleteFunc(listed.Names(), func(name string) bool { return !withMirrors && !isApplicationTopic(name) })
}

func isApplicationTopic(name string) bool {
	return name != "heartbeats" && !strings.HasSuffix(name, ".internal")
}

// ends returns the offset that list gives for each partition of the application's topics. It leaves
// out partitions that answer with an error, as a new one on Kafka may.
func (s *site) ends(list func(context.Context, ...string) (kadm.ListedOffsets, error)) map[string]map[int32]int64 {
	s.t.Helper()
	ends := map[string]map[int32]int64{}
	for _, topic := range s.topics(false) {
		ends[topic] = map[int32]int64{}
		listed, _ := list(s.ctx, topic)
		for partition, end := range listed[topic] {
			if end.Err == nil {
				ends[topic][partition] = end.Offset
			}
		}
	}
	return ends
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
