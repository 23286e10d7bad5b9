package cluster

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

// versions has, for each API, a version whose requests name topics and do not give their ids. Other APIs are sent at v0.
var versions = map[kmsg.Key]int16{
	kmsg.Produce: 12, kmsg.Fetch: 12, kmsg.ListOffsets: 7, kmsg.Metadata: 12, kmsg.InitProducerID: 4,
	kmsg.CreateTopics: 7, kmsg.DeleteTopics: 5, kmsg.CreatePartitions: 3, kmsg.IncrementalAlterConfigs: 1,
	kmsg.FindCoordinator: 3, kmsg.JoinGroup: 9, kmsg.ConsumerGroupHeartbeat: 1, kmsg.OffsetCommit: 8, kmsg.OffsetFetch: 7,
	kmsg.EndTxn: 5,
}

const (
	someTime int64 = 1_700_000_000_000 // In milliseconds.
	latest   int64 = -1
)

type partition struct {
	topic string
	index int32
}

// A client is one raw connection. It follows no route and retries nothing, so a test sees each gateway's own answer.
type client struct {
	t    *testing.T
	conn *wire.Conn
}

func connect(t *testing.T, addr string) *client {
	t.Helper()
	conn, err := wire.Dial(t.Context(), addr)
	must(t, err)
	conn.Timeout = waitTimeout
	t.Cleanup(func() { _ = conn.Close() })
	return &client{t, conn}
}

func versioned(req kmsg.Request) kmsg.Request {
	req.SetVersion(versions[kmsg.Key(req.Key())])
	return req
}

func (c *client) send(req kmsg.Request) {
	c.t.Helper()
	must(c.t, c.conn.Send(versioned(req)))
}

func receive[Response kmsg.Response](c *client) Response {
	c.t.Helper()
	resp, err := c.conn.Receive()
	must(c.t, err)
	return resp.(Response)
}

// requestFor lets the compiler infer a request's type of response.
type requestFor[Response kmsg.Response] interface {
	kmsg.Request
	RequestWith(context.Context, kmsg.Requestor) (Response, error)
}

func ask[Response kmsg.Response](c *client, req requestFor[Response]) Response {
	c.t.Helper()
	c.send(req)
	return receive[Response](c)
}

// brokers returns each listed broker's address by its id.
func (c *client) brokers() map[int32]string {
	c.t.Helper()
	byID := map[int32]string{}
	for _, b := range ask(c, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).Brokers {
		byID[b.NodeID] = fmt.Sprintf("%s:%d", b.Host, b.Port)
	}
	return byID
}

func (c *client) describe(topic string) kmsg.MetadataResponseTopic {
	c.t.Helper()
	return ask(c, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).Topics[0]
}

// leaders returns the node id for each partition.
func (c *client) leaders(topic string) (ids []int32) {
	c.t.Helper()
	for _, p := range c.describe(topic).Partitions {
		ids = append(ids, p.Leader)
	}
	return ids
}

// createTopic returns the new topic's first partition.
func (c *client) createTopic(name string, partitions int32) partition {
	c.t.Helper()
	resp := ask(c, &kmsg.CreateTopicsRequest{
		TimeoutMillis: millis(waitTimeout),
		Topics:        []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}},
	})
	wantCode(c.t, resp.Topics[0].ErrorCode, noError)
	return partition{name, 0}
}

func (c *client) growToTwoPartitions(name string) {
	c.t.Helper()
	resp := ask(c, &kmsg.CreatePartitionsRequest{
		TimeoutMillis: millis(waitTimeout), Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: 2}},
	})
	wantCode(c.t, resp.Topics[0].ErrorCode, noError)
}

func (c *client) deleteTopic(name string) {
	c.t.Helper()
	resp := ask(c, &kmsg.DeleteTopicsRequest{TimeoutMillis: millis(waitTimeout), TopicNames: []string{name}})
	wantCode(c.t, resp.Topics[0].ErrorCode, noError)
}

func (c *client) configureTopic(name, key, value string) {
	c.t.Helper()
	c.configure(kmsg.ConfigResourceTypeTopic, name, key, value)
}

func (c *client) configure(kind kmsg.ConfigResourceType, name, key, value string) {
	c.t.Helper()
	resp := ask(c, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kind, ResourceName: name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}})
	wantCode(c.t, resp.Resources[0].ErrorCode, noError)
}

func batchOf(values ...string) wire.Batch {
	var records []wire.Record
	for _, value := range values {
		records = append(records, wire.Record{Timestamp: someTime, Value: []byte(value)})
	}
	return wire.NewBatch(wire.Uncompressed, records...)
}

func produceRequest(p partition, b wire.Batch) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: millis(waitTimeout), Topics: []kmsg.ProduceRequestTopic{{
		Topic: p.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: b.Bytes()}},
	}}}
}

func (c *client) produced() kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return receive[*kmsg.ProduceResponse](c).Topics[0].Partitions[0]
}

func (c *client) produce(p partition, b wire.Batch) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	c.send(produceRequest(p, b))
	return c.produced()
}

func (c *client) wantStored(p partition, b wire.Batch, offset int) {
	c.t.Helper()
	answer := c.produce(p, b)
	wantCode(c.t, answer.ErrorCode, noError)
	want(c.t, "the batch's offset", answer.BaseOffset, int64(offset))
}

func fetchRequest(p partition, offset int, maxWait time.Duration) *kmsg.FetchRequest {
	from := kmsg.NewFetchRequestTopicPartition()
	from.Partition, from.FetchOffset, from.PartitionMaxBytes = p.index, int64(offset), 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxWaitMillis = 1, millis(maxWait)
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
	return req
}

// fetched reads the answer to a fetch, and checks that its records run unbroken from offset.
func (c *client) fetched(offset int) (values []string, code int16) {
	c.t.Helper()
	answer := receive[*kmsg.FetchResponse](c).Topics[0].Partitions[0]
	batches, _, err := wire.SplitBatches(answer.RecordBatches)
	must(c.t, err)
	for _, b := range batches {
		records, err := b.Decode()
		must(c.t, err)
		for _, r := range records {
			want(c.t, "the next offset", r.Offset, int64(offset+len(values)))
			values = append(values, string(r.Value))
		}
	}
	return values, answer.ErrorCode
}

// fetch reads from an offset, which must be the first of a batch. It does not wait for new records.
func (c *client) fetch(p partition, offset int) (values []string, code int16) {
	c.t.Helper()
	c.send(fetchRequest(p, offset, 0))
	return c.fetched(offset)
}

func (c *client) listOffset(p partition, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	at := kmsg.NewListOffsetsRequestTopicPartition()
	at.Partition, at.Timestamp = p.index, timestamp
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{at}}}
	return ask(c, req).Topics[0].Partitions[0]
}

func (c *client) head(p partition) int {
	c.t.Helper()
	answer := c.listOffset(p, latest)
	wantCode(c.t, answer.ErrorCode, noError)
	return int(answer.Offset)
}

func (c *client) readAll(p partition) (all []string) {
	c.t.Helper()
	head := c.head(p)
	eventually(c.t, "the whole partition", func() bool {
		values, code := c.fetch(p, len(all))
		wantCode(c.t, code, noError)
		all = append(all, values...)
		return len(all) >= head
	})
	return all
}

func (c *client) wantLog(p partition, values ...string) {
	c.t.Helper()
	want(c.t, fmt.Sprint("the records of ", p), c.readAll(p), values)
}

func millis(d time.Duration) int32 { return int32(d.Milliseconds()) }
