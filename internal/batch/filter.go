package batch

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Record is what key compaction needs to know of a record. Key is valid only until the function that was given the Record returns.
type Record struct {
	OffsetDelta int32
	Key         []byte // Nil if null, and not nil if empty.
	Tombstone   bool   // The value is null.
}

// EachRecord checks the CRC and visits the records in order.
// Meanwhile it holds one of the few decompression workspaces, which producers need too.
// So visit must neither block nor read the records of another batch.
func (b Batch) EachRecord(visit func(Record)) error {
	if err := b.Verify(); err != nil {
		return err
	}
	return b.withRecords(MaxExpandedBytes, func(records []byte) error {
		return b.walk(records, func(r record, encoded []byte) { visit(r.describe(encoded)) })
	})
}

// Filter returns the batch with only the records that keep accepts. The result is b itself if keep accepts every record,
// nil if it accepts none, and otherwise a new batch. keep is called once for each record, and has the same limits as EachRecord's visit.
//
// As in Kafka, the new batch spans the same offsets and sequence numbers and has the same codec.
// It can be larger than b, if the producer compressed harder.
func (b Batch) Filter(keep func(Record) bool) (filtered Batch, err error) {
	if err := b.Verify(); err != nil { // A new CRC would hide the damage.
		return nil, err
	}
	if b.Codec() == Uncompressed {
		return b.filter(b[HeaderSize:], keep, new(encoders))
	}
	err = withWorkspace(MaxExpandedBytes, func(w *workspace) error {
		records, err := w.decompress(b.Codec(), b[HeaderSize:], currentMagic)
		if err != nil {
			return err
		}
		filtered, err = b.filter(records, keep, &w.encoders)
		return err
	})
	return filtered, err
}

// filter does the work of Filter on plain records. If they are a decompressed copy, it moves the kept ones together in place.
// If they are b's own bytes, it copies them.
func (b Batch) filter(records []byte, keep func(Record) bool, e *encoders) (Batch, error) {
	kept, count, maxTimestamp := records[:0], int32(0), int64(none)
	gap := false
	err := b.walk(records, func(r record, encoded []byte) {
		if !keep(r.describe(encoded)) {
			if !gap && b.Codec() == Uncompressed {
				kept = slices.Clip(kept) // Make the next append copy, so that it does not overwrite b.
			}
			gap = true
			return
		}
		if gap {
			kept = append(kept, encoded...)
		} else {
			kept = records[:len(kept)+len(encoded)]
		}
		count++
		maxTimestamp = max(maxTimestamp, b.timestampOf(r))
	})
	switch {
	case err != nil || count == 0:
		return nil, err
	case !gap:
		return b, nil
	}

	encoded, err := e.appendCompressed(slices.Clone(b[:HeaderSize]), b.Codec(), kept)
	if err != nil {
		return nil, fmt.Errorf("compress %v: %w", b.Codec(), err)
	}
	filtered := Batch(encoded)
	filtered.setInt32(countAt, count)
	filtered.setInt64(maxTimestampAt, maxTimestamp)
	filtered.seal()
	return filtered, nil
}

// walk visits each of the batch's decompressed records, along with its bytes.
func (b Batch) walk(records []byte, visit func(r record, encoded []byte)) error {
	for i := range b.Count() {
		var r record
		rest, err := r.read(records)
		if err != nil {
			return fmt.Errorf("record %d of %d: %w", i, b.Count(), err)
		}
		visit(r, records[:len(records)-len(rest)])
		records = rest
	}
	if len(records) > 0 {
		return fmt.Errorf("%d bytes follow the last of %d records", len(records), b.Count())
	}
	return nil
}

func (r record) describe(encoded []byte) Record {
	c := r.fromKey(encoded)
	return Record{OffsetDelta: r.offsetDelta, Key: c.nullable(), Tombstone: c.nullable() == nil}
}

// Empty returns a batch that spans a number of offsets and has no records. Kafka's key compaction leaves such batches too.
func Empty(offsets int32, timestamp int64) Batch {
	b := Batch((&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: offsets - 1, FirstTimestamp: -1, MaxTimestamp: timestamp,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}).AppendTo(nil))
	b.seal()
	return b
}
