//go:build compat

package compat

import (
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/silttest"
)

func addresses(gateways []*silttest.Gateway) (addrs []string) {
	for _, g := range gateways {
		addrs = append(addrs, g.Addr())
	}
	return addrs
}

func (c *cluster) connect(gateways []*silttest.Gateway, options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addresses(gateways)...), kgo.MetadataMinAge(100*time.Millisecond))...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) createTopics(client *kgo.Client, partitions int32, topics ...string) {
	c.t.Helper()
	created, err := kadm.NewClient(client).CreateTopics(c.ctx, partitions, -1, nil, topics...)
	must(c.t, err)
	must(c.t, created.Error())
}

// A topicReader follows a topic from its start.
type topicReader struct {
	*cluster
	client *kgo.Client
	topic  string
	next   map[int32]int64 // By partition.
}

func (c *cluster) read(gateways []*silttest.Gateway, topic string, level kgo.IsolationLevel) *topicReader {
	c.t.Helper()
	// Only the markers show that a partition which ends in one has been read to its end.
	client := c.connect(gateways, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	return &topicReader{cluster: c, client: client, topic: topic, next: map[int32]int64{}}
}

// arrived returns the new records, without waiting for any.
func (r *topicReader) arrived() (records []*kgo.Record) {
	r.t.Helper()
	fetches := r.client.PollFetches(nil) //nolint:staticcheck // A nil context is how franz-go is told not to wait.
	must(r.t, fetches.Err())
	for record := range fetches.RecordsAll() {
		r.next[record.Partition] = record.Offset + 1
		if !record.Attrs.IsControl() {
			records = append(records, record)
		}
	}
	return records
}

// toEnd returns the new records up to the high watermarks. With read_committed it waits out open transactions.
func (r *topicReader) toEnd() (records []*kgo.Record) {
	r.t.Helper()
	ends, err := kadm.NewClient(r.client).ListEndOffsets(r.ctx, r.topic)
	must(r.t, err)
	must(r.t, ends.Error())
	for partition, end := range ends[r.topic] {
		r.eventually("the end of "+r.topic, func() bool {
			records = append(records, r.arrived()...)
			return r.next[partition] >= end.Offset
		})
	}
	return records
}
