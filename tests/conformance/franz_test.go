package conformance

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

// franzClient returns a real client, and a context that ends after the suite's usual timeout.
func franzClient(t *testing.T, opts ...kgo.Opt) (context.Context, *kgo.Client) {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(broker.addr))...)
	must(t, err)
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx, client
}

// wantRoundTrip writes keyed records and reads them back: all of them, once, and in each partition's order.
func wantRoundTrip(t *testing.T, topic string, opts ...kgo.Opt) {
	t.Helper()
	const count = 2000
	ctx, producer := franzClient(t, append(opts, kgo.DefaultProduceTopic(topic), kgo.ProducerBatchMaxBytes(8<<10))...)
	var records []*kgo.Record
	for i := range count {
		record := kgo.KeyStringRecord(fmt.Sprint("key ", i), strings.Repeat("value ", i%20))
		record.Headers = []kgo.RecordHeader{{Key: "n", Value: fmt.Append(nil, i)}}
		records = append(records, record)
	}
	must(t, producer.ProduceSync(ctx, records...).FirstErr())

	ctx, consumer := franzClient(t, append(opts, kgo.ConsumeTopics(topic), kgo.FetchMaxWait(patience/100))...)
	var consumed []*kgo.Record
	for len(consumed) < count {
		fetches := consumer.PollFetches(ctx)
		must(t, fetches.Err())
		consumed = append(consumed, fetches.Records()...)
	}
	want(t, "records", byPartition(consumed), byPartition(records))
}

func byPartition(records []*kgo.Record) map[int32][]string {
	partitions := map[int32][]string{}
	for _, r := range records {
		summary := fmt.Sprintf("%d %d %q %q %q", r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers)
		partitions[r.Partition] = append(partitions[r.Partition], summary)
	}
	return partitions
}

func TestFranzGoReadsWhatItWrote(t *testing.T) {
	for name, opts := range map[string][]kgo.Opt{
		"uncompressed":   {kgo.ProducerBatchCompression(kgo.NoCompression())},
		"gzip":           {kgo.ProducerBatchCompression(kgo.GzipCompression())},
		"snappy":         {kgo.ProducerBatchCompression(kgo.SnappyCompression())},
		"lz4":            {kgo.ProducerBatchCompression(kgo.Lz4Compression())},
		"zstd":           {kgo.ProducerBatchCompression(kgo.ZstdCompression())},
		"acks=1":         {kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck())},
		"read committed": {kgo.FetchIsolationLevel(kgo.ReadCommitted())},
		"tiny fetches":   {kgo.FetchMaxBytes(1), kgo.FetchMaxPartitionBytes(1)},
		"as Kafka 0.11":  {kgo.MaxVersions(kversion.V0_11_0())},
		"as Kafka 2.4":   {kgo.MaxVersions(kversion.V2_4_0())},
	} {
		t.Run(name, func(t *testing.T) { wantRoundTrip(t, connect(t).newTopic(4).name, opts...) })
	}
}

func TestFranzGoCreatesATopicByWritingToIt(t *testing.T) {
	wantRoundTrip(t, newName(), kgo.AllowAutoTopicCreation())
}

func TestFranzGoAdministersATopic(t *testing.T) {
	c := connect(t)
	ctx, client := franzClient(t)
	admin, name := kadm.NewClient(client), newName()

	_, err := admin.CreateTopic(ctx, 2, -1, map[string]*string{"retention.ms": new("-1")}, name)
	must(t, err)
	grown, err := admin.UpdatePartitions(ctx, 3, name)
	must(t, err)
	must(t, grown.Error())
	altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "segment.ms", Value: new("5000")}}, name)
	must(t, err)
	must(t, only(t, altered).Err)
	c.settle()
	want(t, "overrides", c.overrides(name), settings{"retention.ms": "-1", "segment.ms": "5000"})

	ends, err := admin.ListEndOffsets(ctx, name)
	must(t, err)
	must(t, ends.Error())
	want(t, "partitions", len(ends[name]), 3)

	_, err = admin.DeleteTopic(ctx, name)
	must(t, err)
	c.wantNoTopic(name)
}
