//go:build compat

package compat

import (
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/silttest"
	"github.com/silt/silt/internal/testkit/wire"
)

func addresses(gateways []*silttest.Gateway) (addrs []string) {
	for _, g := range gateways {
		addrs = append(addrs, g.Addr())
	}
	return addrs
}

func (c *cluster) connect(gateways []*silttest.Gateway, options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	return c.dial(addresses(gateways), options...)
}

func (c *cluster) dial(brokers []string, options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(100*time.Millisecond))...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) createTopics(client *kgo.Client, partitions int32, topics ...string) {
	c.t.Helper()
	c.createReplicated(client, partitions, -1, topics...)
}

func (c *cluster) createReplicated(client *kgo.Client, partitions int32, replicas int16, topics ...string) {
	c.t.Helper()
	created, err := kadm.NewClient(client).CreateTopics(c.ctx, partitions, replicas, nil, topics...)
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
	return c.readFrom(addresses(gateways), topic, level)
}

func (c *cluster) readFrom(brokers []string, topic string, level kgo.IsolationLevel) *topicReader {
	c.t.Helper()
	// Only the markers show that a partition which ends in one has been read to its end.
	client := c.dial(brokers, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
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

// storedBatches returns all of a partition's batches as they are served, markers and aborted ones included.
func (c *cluster) storedBatches(g *silttest.Gateway, topic string, partition int32) (batches []wire.Batch) {
	c.t.Helper()
	conn, err := wire.Dial(c.ctx, g.Addr())
	must(c.t, err)
	defer conn.Close()

	from := kmsg.NewFetchRequestTopicPartition()
	from.Partition, from.PartitionMaxBytes = partition, 1<<20
	for {
		req := kmsg.NewPtrFetchRequest()
		req.Version = 12
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
		resp, err := req.RequestWith(c.ctx, conn)
		must(c.t, err)
		result := resp.Topics[0].Partitions[0]
		must(c.t, kerr.ErrorForCode(result.ErrorCode))
		if from.FetchOffset == result.HighWatermark {
			return batches
		}
		more, _, err := wire.SplitBatches(result.RecordBatches)
		must(c.t, err)
		if len(more) == 0 {
			c.t.Fatalf("%s has nothing at offset %d, before its end at %d", topic, from.FetchOffset, result.HighWatermark)
		}
		last := more[len(more)-1]
		batches, from.FetchOffset = append(batches, more...), last.FirstOffset+int64(last.LastOffsetDelta)+1
	}
}

// A storedRecord may be a transaction's marker.
type storedRecord struct {
	wire.Record
	isMarker bool
}

func (c *cluster) storedRecords(g *silttest.Gateway, topic string, partition int32) (records []storedRecord) {
	c.t.Helper()
	const controlBit = 0x20
	for _, batch := range c.storedBatches(g, topic, partition) {
		decoded, err := batch.Decode()
		must(c.t, err)
		for _, r := range decoded {
			records = append(records, storedRecord{r, batch.Attributes&controlBit != 0})
		}
	}
	return records
}
