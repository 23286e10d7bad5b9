//go:build compat

package compat

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/silttest"
)

// A compactedTopic is a topic of one partition that tracks which of its records must survive compaction.
type compactedTopic struct {
	*cluster
	gateway *silttest.Gateway
	name    string

	plain, transactional []*kgo.Client // One for each codec.
	newest               map[string]*kgo.Record
	markers              map[*kgo.Record]int64 // The offset of each committed record's marker.
	end                  int64
}

// line is a record as every reader prints it.
func line(offset int64, key, value []byte) string {
	if value == nil {
		value = []byte("NULL")
	}
	return fmt.Sprintf("Offset:%d\t%s\t%s\n", offset, key, value)
}

// keyed makes records with values that are worth compressing. A key that starts with "-" gets a tombstone.
func keyed(keys ...string) (records []*kgo.Record) {
	for _, key := range keys {
		key, deleted := strings.CutPrefix(key, "-")
		r := &kgo.Record{Key: []byte(key)}
		if !deleted {
			r.Value = []byte(strings.Repeat(key+" ", 50))
		}
		records = append(records, r)
	}
	return records
}

func (c *cluster) newCompactedTopic(g *silttest.Gateway, name string) *compactedTopic {
	c.t.Helper()
	configs := map[string]*string{"cleanup.policy": new("compact"), "min.cleanable.dirty.ratio": new("0"), "delete.retention.ms": new("0")}
	_, err := c.admin(g).CreateTopic(c.ctx, 1, -1, configs, name)
	must(c.t, err)
	topic := &compactedTopic{cluster: c, gateway: g, name: name, newest: map[string]*kgo.Record{}, markers: map[*kgo.Record]int64{}}
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		producer := func(options ...kgo.Opt) *kgo.Client {
			options = append(options, kgo.DefaultProduceTopic(name), kgo.ProducerBatchCompression(codec), kgo.ManualFlushing())
			return c.connect([]*silttest.Gateway{g}, options...)
		}
		topic.plain = append(topic.plain, producer())
		topic.transactional = append(topic.transactional, producer(kgo.TransactionalID(fmt.Sprint(name, i))))
	}
	return topic
}

// churn writes, in each codec, batches from which compaction will remove the first record, the last, or all.
func (t *compactedTopic) churn() {
	var hot []string
	for i := range 40 {
		hot = append(hot, fmt.Sprint("hot", i))
	}
	for i := range t.plain {
		own := func(name string) []string { return []string{fmt.Sprint(name, i)} }
		t.put(i, hot...)
		t.put(i, slices.Concat(hot, own("middle"), own("doomed"), hot, own("second"), hot)...)
		t.transact(i, kgo.TryCommit, hot...)
		t.transact(i, kgo.TryCommit, slices.Concat(own("committed"), hot)...)
		t.transact(i, kgo.TryAbort, slices.Concat(own("middle"), own("-second"), own("aborted"))...)
		t.put(i, slices.Concat(hot, own("-doomed"), own("last"))...)
	}
}

// send writes one batch.
func (t *compactedTopic) send(producer *kgo.Client, keys []string) []*kgo.Record {
	t.t.Helper()
	records, sent := keyed(keys...), kgo.AbortingFirstErrPromise(producer)
	for _, r := range records {
		producer.Produce(t.ctx, r, sent.Promise())
	}
	must(t.t, cmp.Or(producer.Flush(t.ctx), sent.Err()))
	t.end += int64(len(records))
	return records
}

func (t *compactedTopic) put(codec int, keys ...string) {
	t.t.Helper()
	for _, r := range t.send(t.plain[codec], keys) {
		t.newest[string(r.Key)] = r
	}
}

func (t *compactedTopic) transact(codec int, outcome kgo.TransactionEndTry, keys ...string) {
	t.t.Helper()
	producer := t.transactional[codec]
	must(t.t, producer.BeginTransaction())
	records := t.send(producer, keys)
	must(t.t, producer.EndTransaction(t.ctx, outcome))
	if outcome == kgo.TryCommit {
		for _, r := range records {
			t.newest[string(r.Key)], t.markers[r] = r, t.end
		}
	}
	t.end++
}

// survivors returns each key's newest record, in order. A tombstone survives only if it is last in the log.
func (t *compactedTopic) survivors() []*kgo.Record {
	records := slices.SortedFunc(maps.Values(t.newest), func(a, b *kgo.Record) int { return cmp.Compare(a.Offset, b.Offset) })
	return slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Value == nil && r.Offset != t.end-1 })
}

// awaitCompacted waits until only the survivors, their markers and the last offset are stored.
func (t *compactedTopic) awaitCompacted() {
	t.t.Helper()
	kept := map[int64]bool{t.end - 1: true}
	for _, r := range t.survivors() {
		kept[r.Offset] = true
		if marker, ok := t.markers[r]; ok {
			kept[marker] = true
		}
	}
	var offsets []int64
	t.eventually("the compaction of "+t.name, func() bool {
		offsets = nil
		for _, r := range t.storedRecords(t.gateway, t.name, 0) {
			offsets = append(offsets, r.Offset)
		}
		return len(offsets) <= len(kept)
	})
	wantSame(t.t, fmt.Sprint(offsets), fmt.Sprint(slices.Sorted(maps.Keys(kept))))

	codecs := map[int8]bool{}
	for _, batch := range t.storedBatches(t.gateway, t.name, 0) {
		codecs[batch.CodecID()] = true
	}
	wantSame(t.t, fmt.Sprint(slices.Sorted(maps.Keys(codecs))), "[0 1 2 3 4]")
	t.t.Logf("%d of %d offsets are left", len(kept), t.end)
}
