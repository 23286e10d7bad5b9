package conformance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

const (
	compact        = "cleanup.policy=compact"
	dropTombstones = "delete.retention.ms=0"

	// filler is a record that only advances the end of the log. Cases do not see it.
	filler = "filler=x"
)

// A keyedLog is a compacted partition that remembers what was written to it.
// An entry is "key=value", a bare key for a tombstone, or the outcome that a marker holds.
type keyedLog struct {
	*client
	partition
	codec   wire.Codec
	clock   int64                 // The last timestamp that was used.
	written map[int64]wire.Record // By offset.
}

func newKeyedLog(t *testing.T, configs ...string) *keyedLog {
	t.Helper()
	c := connect(t)
	p := c.newPartition(append(list(compact, tinySegments, "min.cleanable.dirty.ratio=0"), configs...)...)
	return &keyedLog{client: c, partition: p, codec: wire.Uncompressed, clock: someTime, written: map[int64]wire.Record{}}
}

// store has send write one batch, in which each record is 10 ms younger than the one before.
func (l *keyedLog) store(entries []string, send func(wire.Batch) (offset int64)) {
	l.t.Helper()
	records := each(entries, func(entry string) wire.Record {
		l.clock += 10
		key, value, hasValue := strings.Cut(entry, "=")
		r := wire.Record{Timestamp: l.clock, Key: []byte(key), Headers: []kmsg.Header{{Key: "entry", Value: []byte(entry)}}}
		if hasValue {
			r.Value = []byte(value)
		}
		return r
	})
	for _, r := range numbered(send(wire.NewBatch(l.codec, records...)), records) {
		l.written[r.Offset] = r
	}
}

func (l *keyedLog) put(entries ...string) {
	l.t.Helper()
	l.store(entries, func(batch wire.Batch) int64 {
		result := l.produce(l.partition, batch.Bytes())
		wantCode(l.t, result.ErrorCode, noError)
		return result.BaseOffset
	})
}

func (l *keyedLog) putIn(x *transactor, entries ...string) {
	l.t.Helper()
	l.store(entries, func(batch wire.Batch) int64 { return x.addBatch(l.partition, batch) })
}

// catchUp dates the next records after all that is in the log, markers included.
func (l *keyedLog) catchUp() { l.clock = max(l.clock, time.Now().UnixMilli()) }

// entries reads from an offset to the end, and checks that each record is as it was written, at the same offset.
func (l *keyedLog) entries(from int64) (entries []string) {
	l.t.Helper()
	for _, batch := range l.batchesFrom(l.partition, from) {
		if batch.Attributes&controlBit != 0 {
			entries = append(entries, contents(l.t, batch)...)
			continue
		}
		for _, r := range decode(l.t, batch) {
			want(l.t, "record", r, l.written[r.Offset])
			if entry := string(only(l.t, r.Headers).Value); entry != filler && r.Offset >= from {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// compactsTo ends the log with a filler, so that all before may be compacted, and waits until just these entries are left.
func (l *keyedLog) compactsTo(entries ...string) {
	l.t.Helper()
	var got []string
	defer func() { want(l.t, "entries", got, entries) }() // Also when the wait is given up.
	var filled time.Time
	eventually(l.t, "compaction", func() bool {
		// Kafka comes back for tombstones and markers only when there is another segment to compact.
		if filled.IsZero() || pick(noSegmentFiles, time.Since(filled) > 500*time.Millisecond, false) {
			l.catchUp()
			l.put(filler)
			filled = time.Now()
		}
		got = l.entries(0)
		return slices.Equal(got, entries)
	})
}

// awaitCompaction waits until compaction has had its chance at all that was written so far, so that a
// case can tell what was kept. It does so by having a new log compacted twice.
func awaitCompaction(t *testing.T) {
	t.Helper()
	witness := newKeyedLog(t)
	for _, entry := range list("k=1", "k=2") {
		witness.put("k=0", entry)
		witness.compactsTo(entry)
	}
}
