//go:build compat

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
)

// A site is one end of a mirror: Silt or Kafka.
type site struct {
	*cluster
	brokers []string
	admin   *kadm.Client
	stop    func() // Only Kafka has it.
	prefix  string // If set, the site sees only the topics that begin with it, so that tests can share a broker.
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
	client := s.dial(s.brokers, kgo.TransactionalID("writer of "+topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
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
	return slices.DeleteFunc(listed.Names(), func(name string) bool {
		return !strings.HasPrefix(name, s.prefix) || !withMirrors && !isApplicationTopic(name)
	})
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
