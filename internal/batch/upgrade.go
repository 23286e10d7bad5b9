package batch

import (
	"errors"
	"fmt"
	"math"
)

// maxConvertedRun bounds a batch that is made of several uncompressed messages.
const maxConvertedRun = 64 << 10

// Upgrade takes another broker's answer to a fetch. If that begins with messages of format 0 or 1, it returns batches with the same
// offsets and timestamps, and leaves out whatever follows those messages. No batch has records both before the offset from and after it.
// Any other answer is returned as it is.
func Upgrade(fetched []byte, from int64) (_ []byte, upgraded bool, _ error) {
	if !isMessageSet(fetched) {
		return fetched, false, nil
	}
	rest := fetched
	for isMessageSet(rest) && declaredSize(rest) <= int64(len(rest)) {
		if declaredSize(rest) < minMessageSize {
			return nil, false, fmt.Errorf("a message claims an impossible size of %d bytes", declaredSize(rest))
		}
		rest = rest[declaredSize(rest):]
	}
	batches, err := convertStored(fetched[:len(fetched)-len(rest)], from)
	return batches, true, err
}

// convertStored turns messages that have their offsets into batches: one for each wrapper, and one for each run of plain messages.
func convertStored(set []byte, from int64) (batches []byte, err error) {
	err = withWorkspace(MaxExpandedBytes, func(w *workspace) error {
		c := storedConverter{converter: converter{workspace: w}, from: from}
		if err := eachMessage(set, c.addStored); err != nil {
			return err
		}
		err := c.finish()
		batches = c.done
		return err
	})
	return batches, err
}

type storedConverter struct {
	converter
	from         int64
	base         int64 // The offset of the first record in the batch that is being built.
	maxTimestamp int64
	appendTime   bool
	done         []byte
}

func (c *storedConverter) addStored(outer message) error {
	// All the records of a batch with a log append time have the same time.
	continues := outer.codec == Uncompressed && c.codec == Uncompressed && len(c.records) < maxConvertedRun &&
		outer.appendTime == c.appendTime && (!outer.appendTime || outer.timestamp == c.maxTimestamp) && outer.offset-c.base <= math.MaxInt32
	if !continues {
		if err := c.finish(); err != nil {
			return err
		}
	}
	c.codec, c.appendTime = outer.codec, outer.appendTime

	var inner []message
	if err := c.workspace.eachInner(outer, func(m message) error { inner = append(inner, m); return nil }); err != nil {
		return err
	}
	// A wrapper has the offset of its last message. In format 1 the offsets inside it are relative, and in format 0 they are not.
	shift := outer.offset - inner[len(inner)-1].offset
	for _, m := range inner {
		m.offset += shift
		if outer.appendTime {
			m.timestamp = outer.timestamp
		}
		if err := c.addAtItsOffset(m); err != nil {
			return err
		}
	}
	return nil
}

func (c *storedConverter) addAtItsOffset(m message) error {
	if c.base < c.from && m.offset >= c.from {
		if err := c.finish(); err != nil {
			return err
		}
	}
	if c.count == 0 {
		c.base, c.maxTimestamp = m.offset, none
	}
	delta := m.offset - c.base
	if c.count > 0 && (delta <= int64(c.lastDelta) || delta > math.MaxInt32) {
		return errors.New("the messages' offsets are out of order")
	}
	c.maxTimestamp = max(c.maxTimestamp, m.timestamp)
	return c.add(m, int32(delta))
}

// finish ends the batch that is being built, if it has a record.
func (c *storedConverter) finish() error {
	if c.count == 0 {
		return nil
	}
	b, err := c.batch()
	if err != nil {
		return err
	}
	b.SetBaseOffset(c.base)
	b.stamp(c.maxTimestamp, Rules{LogAppendTime: c.appendTime, Now: c.maxTimestamp})
	c.done, c.count, c.records = append(c.done, b...), 0, c.records[:0]
	return nil
}
