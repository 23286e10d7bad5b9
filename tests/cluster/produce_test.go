package cluster

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/wire"
)

// startUnevenPair starts a gateway whose link to the bucket can be held up, and one whose link cannot.
func (c *cluster) startUnevenPair() (slow, quick gateway, link *netfault.Proxy) {
	server := s3test.Start(c.t)
	bucket := server.NewBucket(c.t)
	link = netfault.New(c.t, server.Addr())
	c.bucket, c.env = server.Via(link.Addr()).S3URL(bucket), server.Env()
	slow = c.start()
	c.bucket = server.S3URL(bucket)
	return slow, c.start(), link
}

// sendAndHoldUpload sends a request, and returns once its PUT has begun. The PUT is held until release is called.
func (c *client) sendAndHoldUpload(req *kmsg.ProduceRequest, link *netfault.Proxy) (release func()) {
	c.t.Helper()
	var held atomic.Bool
	link.Intercept(func(toServer bool, data []byte) netfault.Action {
		if !toServer || !bytes.HasPrefix(data, []byte("PUT ")) {
			return netfault.Forward
		}
		held.Store(true)
		return netfault.Hold
	})
	c.send(req)
	eventually(c.t, "the upload", held.Load)
	return func() {
		link.Intercept(nil)
		link.Release()
	}
}

func TestAProduceOutlastsAShortTimeoutButNotItsConnection(t *testing.T) {
	const timeout = 100 * time.Millisecond
	slow, quick, link := newCluster(t).startUnevenPair()
	patient, impatient, reader := slow.connect(), slow.connect(), quick.connect()
	p := reader.createTopic("orders", 1)
	hurried := func(value string) *kmsg.ProduceRequest {
		req := produceRequest(p, batchOf(value))
		req.Acks, req.TimeoutMillis = 1, millis(timeout)
		return req
	}

	release := patient.sendAndHoldUpload(hurried("slow"), link)
	throughout(2*timeout, func() { want(t, "the latest offset", reader.head(p), 0) })
	release()
	wantCode(t, patient.produced().ErrorCode, noError)

	release = impatient.sendAndHoldUpload(hurried("retried"), link)
	must(t, impatient.conn.Close())
	reader.wantStored(p, batchOf("retried"), 1)
	release()
	patient.wantStored(p, batchOf("last"), 2) // The lane commits it after whatever was held.
	reader.wantLog(p, "slow", "retried", "last")
}

func TestLogAppendTimeFollowsTheOffsetsWhicheverGatewayWrites(t *testing.T) {
	c := newCluster(t)
	slow, quick, link := c.startUnevenPair()
	overtaken := slow.connect()
	p := overtaken.createTopic("orders", 1)
	overtaken.configureTopic(p.topic, "message.timestamp.type", "LogAppendTime")

	release := overtaken.sendAndHoldUpload(produceRequest(p, batchOf("arrives first")), link)
	first := quick.connect().produce(p, batchOf("commits first")).LogAppendTime
	release()
	second := overtaken.produced().LogAppendTime
	if first <= 0 || second < first {
		t.Fatalf("the append times are %d and then %d", first, second)
	}

	wantServed := func(g gateway) {
		t.Helper()
		batches, _, err := wire.SplitBatches(ask(g.connect(), fetchRequest(p, 0, 0)).Topics[0].Partitions[0].RecordBatches)
		must(t, err)
		var served []int64
		for _, b := range batches {
			served = append(served, b.MaxTimestamp)
		}
		want(t, "the timestamps", served, []int64{first, second})
	}
	wantServed(slow)
	wantServed(quick)

	c.startCompactor()
	db := c.connectPostgres()
	eventually(t, "a merge", func() bool {
		return holds(t, db, "SELECT EXISTS (SELECT FROM slices WHERE tier > 0 AND end_offset = 2)")
	})
	wantServed(c.start())
}

func TestRecompressingCannotGrowARequestWithoutBound(t *testing.T) {
	producer := newCluster(t).start("--max-decompressed-bytes", "1MiB").connect()
	p := producer.createTopic("orders", 2)
	producer.configureTopic(p.topic, "compression.type", "uncompressed")
	b := wire.NewBatch(wire.Zstd, wire.Record{Timestamp: someTime, Value: []byte(strings.Repeat("x", 600<<10))})
	want(t, "the answers", producer.produceToAll(b, p, partition{p.topic, 1}), []int16{0, kerr.MessageTooLarge.Code})
}
