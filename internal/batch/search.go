package batch

import "fmt"

// FirstAtOrAfter finds the first record, from offset delta fromDelta on, whose timestamp is at least the given one.
// It returns that record's offset delta and timestamp. Timestamps need not rise within a batch.
func (b Batch) FirstAtOrAfter(timestamp int64, fromDelta int32) (delta int32, ts int64, found bool, err error) {
	if b.MaxTimestamp() < timestamp || b.LastOffsetDelta() < fromDelta {
		return 0, 0, false, nil
	}
	err = b.withRecords(MaxExpandedBytes, func(records []byte) error {
		for i := range b.Count() {
			var r record
			if records, err = r.read(records); err != nil {
				return fmt.Errorf("record %d of %d: %w", i, b.Count(), err)
			}
			if r.offsetDelta >= fromDelta && b.timestampOf(r) >= timestamp {
				delta, ts, found = r.offsetDelta, b.timestampOf(r), true
				break
			}
		}
		return nil
	})
	return delta, ts, found, err
}

// timestampOf is the timestamp that a consumer sees on one of the batch's records.
func (b Batch) timestampOf(r record) int64 {
	if b.has(logAppendTimeFlag) {
		return b.MaxTimestamp()
	}
	return b.createTime(r)
}
