package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

type produceResult = kmsg.ProduceResponseTopicPartition

func produceRequest(p partition, records []byte) *kmsg.ProduceRequest {
	req := kmsg.NewPtrProduceRequest()
	req.Acks = -1
	addRecords(req, p, records)
	return req
}

func addRecords(req *kmsg.ProduceRequest, p partition, records []byte) {
	if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.name {
		req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: p.name, TopicID: p.id})
	}
	last := &req.Topics[len(req.Topics)-1]
	last.Partitions = append(last.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.index, Records: records})
}

// produced reads the answer to a Produce for one partition.
func (c *client) produced() produceResult {
	c.t.Helper()
	return only(c.t, only(c.t, receive[*kmsg.ProduceResponse](c).Topics).Partitions)
}

func (c *client) produce(p partition, records []byte) produceResult {
	c.t.Helper()
	c.send(produceRequest(p, records))
	return c.produced()
}

// write produces batches that must be accepted.
func (c *client) write(p partition, batches ...wire.Batch) {
	c.t.Helper()
	for _, batch := range batches {
		wantCode(c.t, c.produce(p, batch.Bytes()).ErrorCode, noError)
	}
}

func wantStoredAt(t *testing.T, result produceResult, offset int64) {
	t.Helper()
	wantCode(t, result.ErrorCode, noError)
	want(t, "base offset", result.BaseOffset, offset)
}

func wantRefused(t *testing.T, result produceResult, code *kerr.Error) {
	t.Helper()
	wantCode(t, result.ErrorCode, code)
	want(t, "base offset", result.BaseOffset, -1)
	want(t, "log append time", result.LogAppendTime, -1)
}

// encodeFor encodes records in the newest format that a version of Produce carries.
func encodeFor(version int16, records ...wire.Record) []byte {
	if version >= 3 {
		return wire.NewBatch(wire.Uncompressed, records...).Bytes()
	}
	return wire.MessageSet(since[int8](version, 2, 1, 0), wire.Uncompressed, records...)
}

func TestProduceAssignsConsecutiveOffsets(t *testing.T) {
	forEachVersion(t, kmsg.Produce, func(t *testing.T, c *client, version int16) {
		p := c.newPartition()
		wantStoredAt(t, c.produce(p, encodeFor(version, recordsOf("a", "b")...)), 0)

		topic := only(t, ask(c, produceRequest(p, encodeFor(version, recordsOf("c")...))).Topics)
		want(t, "topic name", topic.Topic, since(version, 13, "", p.name))
		want(t, "topic id", topic.TopicID, since(version, 13, p.id, topicID{}))
		result := only(t, topic.Partitions)
		wantStoredAt(t, result, 2)
		want(t, "log append time", result.LogAppendTime, -1)
		want(t, "log start", result.LogStartOffset, since[int64](version, 5, 0, -1))
		want(t, "error message", result.ErrorMessage, nil)
		want(t, "current leader", result.CurrentLeader, kmsg.NewProduceResponseTopicPartitionCurrentLeader())
		c.wantValues(p, "a", "b", "c")
	})
}

func TestRecordsComeBackUnchangedInEveryCodec(t *testing.T) {
	records := []wire.Record{
		{Timestamp: someTime, Key: []byte("key"), Value: []byte("value")},
		{Timestamp: someTime - 5, Key: nil, Value: nil},
		{Timestamp: someTime + 5, Key: []byte{}, Value: []byte{}},
		{Timestamp: 0, Value: []byte(strings.Repeat("more than one block ", 10_000))},
		{Timestamp: someTime, Value: randomBytes(100), Headers: []kmsg.Header{
			{Key: "twice", Value: []byte("1")}, {Key: "twice", Value: []byte("2")}, {Key: "null"}, {Key: "", Value: []byte{}},
		}},
	}
	for _, codec := range wire.Codecs {
		t.Run(codec.String(), func(t *testing.T) {
			c := connect(t)
			p := c.newPartition()
			sent := wire.NewBatch(codec, records...)
			c.write(p, batchOf("first"), sent)

			served := only(t, batchesIn(t, c.fetch(p.from(1))))
			want(t, "records", decode(t, served), numbered(1, records))
			sent.FirstOffset, sent.PartitionLeaderEpoch = 1, firstLeaderEpoch()
			want(t, "bytes", served.Bytes(), sent.Bytes())
		})
	}
}

func TestOldMessageSetsAreConverted(t *testing.T) {
	for version, magic := range []int8{0, 0, 1} {
		for _, codec := range []wire.Codec{wire.Uncompressed, wire.Gzip, wire.Snappy, wire.FramedSnappy, wire.LZ4} {
			t.Run(fmt.Sprintf("v%d %v", version, codec), func(t *testing.T) {
				c := connect(t).pin(kmsg.Produce, int16(version))
				p := c.newPartition()
				timestamp := since(int16(magic), 1, someTime, -1)
				records := []wire.Record{
					{Timestamp: timestamp, Key: []byte("key"), Value: []byte("value")},
					{Timestamp: timestamp, Key: []byte("deleted"), Value: nil},
					{Timestamp: timestamp, Key: nil, Value: []byte{}},
				}
				c.send(produceRequest(p, wire.MessageSet(magic, codec, records...)))
				_, err := c.conn.Receive()
				want(t, "answered", err == nil, pick(oldVersions, false, true))
				want(t, "records", connect(t).readAll(p), pick(oldVersions, nil, numbered(0, records)))
			})
		}
	}
}

func TestProduceRepairsTheLargestTimestamp(t *testing.T) {
	for _, codec := range wire.Codecs {
		t.Run(codec.String(), func(t *testing.T) {
			c := connect(t)
			p := c.newPartition()
			for offset, claimed := range []int64{-1, someTime + 1000} {
				batch := wire.NewBatch(codec, recordsAt(someTime, someTime+9, someTime+3)...)
				batch.MaxTimestamp = claimed
				c.write(p, batch)
				served := only(t, batchesIn(t, c.fetch(p.from(3*int64(offset)))))
				want(t, "largest timestamp", served.MaxTimestamp, someTime+9)
			}
			wantOffset(t, c.listOffset(p, someTime+9), 1, someTime+9)
		})
	}
}

func TestLogAppendTimeReplacesTheProducersTimestamps(t *testing.T) {
	for _, codec := range []wire.Codec{wire.Uncompressed, wire.Zstd} {
		t.Run(codec.String(), func(t *testing.T) {
			c := connect(t)
			p := c.newPartition("message.timestamp.type=LogAppendTime")
			before := time.Now()
			result := c.produce(p, wire.NewBatch(codec, recordsAt(someTime, before.Add(48*time.Hour).UnixMilli())...).Bytes())
			wantStoredAt(t, result, 0)
			appended := result.LogAppendTime
			if appended < before.UnixMilli() || appended > time.Now().UnixMilli() {
				t.Errorf("the log append time %d is not between the request, at %d, and now", appended, before.UnixMilli())
			}
			want(t, "records", c.readAll(p), numbered(0, recordsAt(appended, appended)))
			wantOffset(t, c.listOffset(p, someTime+1), 0, appended)
			wantOffset(t, c.listOffset(p, largestTimestamp), 0, appended)
			wantOffset(t, c.listOffset(p, appended+1), -1, -1)
		})
	}
}

func TestLogAppendTimeNeverStepsBack(t *testing.T) {
	const connections, rounds = 4, 5
	c := connect(t)
	p := c.newPartition("message.timestamp.type=LogAppendTime")
	// A large batch takes longer to check than the small ones that arrive just after it.
	large := wire.NewBatch(wire.Gzip, recordsOf(strings.Repeat("x", 4<<20))...).Bytes()
	var producers []*client
	for range connections {
		producers = append(producers, connect(t))
	}
	answered := make([]int64, connections*rounds)
	for range rounds {
		producers[0].send(produceRequest(p, large))
		for _, producer := range producers[1:] {
			time.Sleep(time.Millisecond) // Each arrives at a time of its own.
			producer.send(produceRequest(p, batchOf("small").Bytes()))
		}
		for _, producer := range producers {
			result := producer.produced()
			wantCode(t, result.ErrorCode, noError)
			answered[result.BaseOffset] = result.LogAppendTime
		}
	}
	served := each(c.batchesFrom(p, 0), func(b wire.Batch) int64 { return b.MaxTimestamp })
	want(t, "the served timestamps", served, answered)
	want(t, "the timestamps by offset", served, slices.Sorted(slices.Values(served)))
}

// On Kafka the timeout bounds only the wait for followers.
func TestShortTimeoutStopsNoWrite(t *testing.T) {
	const produces = 20
	for _, acks := range []int16{1, -1} {
		c := connect(t)
		p := c.newPartition()
		var values []string
		for i := range produces {
			values = append(values, fmt.Sprint(i))
			req := produceRequest(p, batchOf(values[i]).Bytes())
			req.Acks, req.TimeoutMillis = acks, []int32{1, 100}[i%2]
			c.send(req)
		}
		for i := range produces {
			wantStoredAt(t, c.produced(), int64(i))
		}
		c.wantValues(p, values...)
	}
}

func TestAcksOneAndAllAreAnsweredAndOthersRefused(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	withAcks := func(acks int16, p partition) produceResult {
		req := produceRequest(p, batchOf(fmt.Sprint(acks)).Bytes())
		req.Acks = acks
		c.send(req)
		return c.produced()
	}
	wantRefused(t, withAcks(2, p), kerr.InvalidRequiredAcks)
	wantRefused(t, withAcks(-2, p), kerr.InvalidRequiredAcks)
	wantRefused(t, withAcks(2, p.partition(7)), kerr.UnknownTopicOrPartition)
	wantStoredAt(t, withAcks(1, p), 0)
	wantStoredAt(t, withAcks(-1, p), 1)
	c.wantValues(p, "1", "-1")
}

// Kafka caps min.insync.replicas at the number of replicas.
func TestMinInSyncReplicasAboveTheReplicationFactorStopsNoWrite(t *testing.T) {
	c := connect(t)
	wantStoredAt(t, c.produce(c.newPartition("min.insync.replicas=3"), batchOf("a").Bytes()), 0)
}

func withoutAck(p partition, records []byte) *kmsg.ProduceRequest {
	req := produceRequest(p, records)
	req.Acks = 0
	return req
}

func TestAcksZeroIsStoredAndNeverAnswered(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	c.send(withoutAck(p, batchOf("a").Bytes()), withoutAck(p, batchOf("b").Bytes()))
	wantStoredAt(t, c.produce(p, batchOf("c").Bytes()), 2)
	c.wantValues(p, "a", "b", "c")
}

func TestAcksZeroIsStoredThoughTheClientLeavesAtOnce(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	leaver := connect(t)
	leaver.send(withoutAck(p, batchOf("a").Bytes()), withoutAck(p, batchOf("b").Bytes()))
	must(t, leaver.conn.Close())

	eventually(t, "both records", func() bool { return c.listOffset(p, latest).Offset == 2 })
	c.wantValues(p, "a", "b")
}

func TestAcksZeroReportsAnErrorByClosing(t *testing.T) {
	p := connect(t).newPartition()
	for name, req := range map[string]*kmsg.ProduceRequest{
		"unknown topic": withoutAck(unknownTopic().partition(0), batchOf("a").Bytes()),
		"corrupt batch": withoutAck(p, withBadChecksum(batchOf("a").Bytes())),
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			c.send(req)
			c.wantClosed()
		})
	}
}

func TestPipelinedProducesAreStoredInOrder(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	var values []string
	for i := range 50 {
		values = append(values, fmt.Sprint(i))
		c.send(produceRequest(p, batchOf(values[i]).Bytes()))
	}
	for i := range values {
		wantStoredAt(t, c.produced(), int64(i))
	}
	c.wantValues(p, values...)
}

func TestProduceToWhatDoesNotExistCreatesNothing(t *testing.T) {
	known, unknown := connect(t).newPartition(), unknownTopic().partition(0)
	forEachVersion(t, kmsg.Produce, func(t *testing.T, c *client, version int16) {
		records := encodeFor(version, recordsOf("a")...)
		noTopic := since(version, 13, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition)
		wantRefused(t, c.produce(unknown, records), noTopic)
		wantRefused(t, c.produce(unknown, withBadChecksum(records)), noTopic)
		wantRefused(t, c.produce(topic{name: "a b", id: unknown.id}.partition(0), records), noTopic)
		wantRefused(t, c.produce(known.partition(1), records), kerr.UnknownTopicOrPartition)
		wantRefused(t, c.produce(known.partition(-1), records), kerr.UnknownTopicOrPartition)
	})
	connect(t).wantNoTopic(unknown.name)
}

func TestEachPartitionOfAProduceHasItsOwnOutcome(t *testing.T) {
	c := connect(t).pin(kmsg.Produce, 12)
	first, second, unknown := c.newTopic(2), c.newPartition(), unknownTopic()
	req := produceRequest(first.partition(0), withBadChecksum(batchOf("a").Bytes()))
	addRecords(req, first.partition(1), batchOf("b").Bytes())
	addRecords(req, unknown.partition(0), batchOf("c").Bytes())
	addRecords(req, second, batchOf("d").Bytes())

	codes := map[string]int16{}
	for _, topic := range ask(c, req).Topics {
		for _, result := range topic.Partitions {
			codes[fmt.Sprint(topic.Topic, "/", result.Partition)] = result.ErrorCode
		}
	}
	want(t, "codes", codes, map[string]int16{
		first.name + "/0":   kerr.CorruptMessage.Code,
		first.name + "/1":   0,
		unknown.name + "/0": kerr.UnknownTopicOrPartition.Code,
		second.name + "/0":  0,
	})
	c.wantValues(first.partition(0))
	c.wantValues(first.partition(1), "b")
	c.wantValues(second, "d")
}

func TestProduceKeepsTheLastBatchOfAPartitionNamedTwice(t *testing.T) {
	c := connect(t)
	p := c.newPartition()
	req := produceRequest(p, batchOf("first").Bytes())
	addRecords(req, p, batchOf("last").Bytes())
	c.send(req)
	wantStoredAt(t, c.produced(), 0)
	c.wantValues(p, "last")
}

func TestProduceOfNothingIsAnswered(t *testing.T) {
	want(t, "topics", len(ask(connect(t), &kmsg.ProduceRequest{Acks: -1}).Topics), 0)
}
