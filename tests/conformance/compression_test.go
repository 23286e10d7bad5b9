package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

func TestBatchesAreServedInTheCodecOfTheirTopic(t *testing.T) {
	records := []wire.Record{
		{Timestamp: someTime, Key: []byte("key"), Value: []byte(strings.Repeat("more than one block ", 10_000))},
		{Timestamp: someTime - 5, Headers: []kmsg.Header{{Key: "name", Value: []byte("value")}}},
	}
	for name, codec := range map[string]wire.Codec{
		"uncompressed": wire.Uncompressed, "gzip": wire.Gzip, "snappy": wire.Snappy, "lz4": wire.LZ4, "zstd": wire.Zstd,
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			p := c.newPartition("compression.type=" + name)
			for _, sent := range wire.Codecs {
				c.send(produceRequest(p, wire.NewBatch(sent, records...).Bytes()))
			}
			for i := range wire.Codecs {
				wantStoredAt(t, c.produced(), int64(i*len(records)))
			}
			batches := c.batchesFrom(p, 0)
			want(t, "batches", len(batches), len(wire.Codecs))
			for i, served := range batches {
				want(t, fmt.Sprint("the codec of what was sent in ", wire.Codecs[i]), served.CodecID(), codec.ID())
				want(t, "records", decode(t, served), numbered(served.FirstOffset, records))
				want(t, "largest timestamp", served.MaxTimestamp, someTime)
			}
		})
	}
}

func TestRecompressedBatchKeepsItsProducer(t *testing.T) {
	c := connect(t)
	p, sender := c.newPartition("compression.type=gzip"), c.newProducer()
	sent := wire.NewBatch(wire.LZ4, recordsOf("a", "b")...).From(sender.id, sender.epoch, 0).Bytes()
	wantStoredAt(t, c.produce(p, sent), 0)
	wantStoredAt(t, c.produce(p, sent), 0)
	served := only(t, c.batchesFrom(p, 0))
	want(t, "codec", served.CodecID(), wire.Gzip.ID())
	want(t, "producer", producer{served.ProducerID, served.ProducerEpoch}, sender)
}

func TestBatchMustFitItsTopicBothAsSentAndAsStored(t *testing.T) {
	c := connect(t)
	records := recordsOf(strings.Repeat("x", 2000))
	grows := c.newPartition("max.message.bytes=1000", "compression.type=uncompressed")
	wantRefused(t, c.produce(grows, wire.NewBatch(wire.Gzip, records...).Bytes()), kerr.MessageTooLarge)
	shrinks := c.newPartition("max.message.bytes=1000", "compression.type=gzip")
	wantRefused(t, c.produce(shrinks, wire.NewBatch(wire.Uncompressed, records...).Bytes()), kerr.MessageTooLarge)
}

func TestZstdTopicServesVersionsFromBeforeZstd(t *testing.T) {
	c := connect(t).pin(kmsg.Produce, 6).pin(kmsg.Fetch, 9)
	p := c.newPartition("compression.type=zstd")
	c.write(p, batchOf("a"))
	result := c.fetch(p.from(0))
	wantCode(t, result.ErrorCode, noError)
	want(t, "codec", only(t, batchesIn(t, result)).CodecID(), wire.Zstd.ID())
}
