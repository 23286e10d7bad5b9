package batch

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
)

// convert turns a message set into one batch, with the codec of the set's last compressed message.
// It leaves Accept to set the batch's max timestamp and to apply the topic's rules.
func convert(set []byte, room int) (converted Batch, err error) {
	err = withWorkspace(room, func(w *workspace) error {
		c := converter{workspace: w}
		if err := eachMessage(set, c.addOuter); err != nil {
			return err
		}
		converted, err = c.batch()
		return err
	})
	return converted, asRefusal(err, room)
}

type converter struct {
	workspace     *workspace
	codec         Codec
	count         int32
	lastDelta     int32
	baseTimestamp int64
	records       []byte
	fields        []byte // The fields of the record being built. They are gathered here first, because their length precedes them.
}

func (c *converter) addOuter(outer message) error {
	if outer.codec != Uncompressed {
		c.codec = outer.codec
	}
	return c.workspace.eachInner(outer, func(m message) error { return c.add(m, c.count) })
}

// eachInner visits the messages that a wrapper holds, or the message itself if it is not compressed.
func (w *workspace) eachInner(outer message, visit func(message) error) error {
	if outer.codec == Uncompressed {
		return visit(outer)
	}
	set, err := w.decompress(outer.codec, outer.value, outer.magic)
	if err != nil {
		return err
	}
	if len(set) == 0 {
		return refuse(kerr.InvalidRecord, "a compressed message holds no messages")
	}
	return eachMessage(set, func(inner message) error {
		if inner.codec != Uncompressed || inner.magic != outer.magic {
			return refuse(kerr.InvalidRecord, "a compressed message may hold only uncompressed ones of its own format")
		}
		return visit(inner)
	})
}

func (c *converter) add(m message, offsetDelta int32) error {
	// Each compressed message fits in the workspace, but together they could add up without bound.
	if len(c.records)+len(m.key)+len(m.value) > len(c.workspace.buffer) {
		return errNoRoom
	}
	if c.count == 0 {
		c.baseTimestamp = m.timestamp
	}
	c.fields = append(c.fields[:0], 0) // The unused byte.
	c.fields = binary.AppendVarint(c.fields, m.timestamp-c.baseTimestamp)
	c.fields = binary.AppendVarint(c.fields, int64(offsetDelta))
	c.fields = appendNullable(c.fields, m.key)
	c.fields = appendNullable(c.fields, m.value)
	c.fields = binary.AppendVarint(c.fields, 0) // No headers.

	c.records = binary.AppendVarint(c.records, int64(len(c.fields)))
	c.records = append(c.records, c.fields...)
	c.count, c.lastDelta = c.count+1, offsetDelta
	return nil
}

func appendNullable(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, none)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

func (c *converter) batch() (Batch, error) {
	encoded, err := c.workspace.encoders.appendCompressed(make([]byte, HeaderSize), c.codec, c.records)
	if err != nil {
		return nil, err
	}
	b := Batch(encoded)
	b[magicAt] = currentMagic
	b.setInt16(attributesAt, int16(c.codec))
	b.setInt32(lastOffsetDeltaAt, c.lastDelta)
	b.setInt64(baseTimestampAt, c.baseTimestamp)
	b.setInt64(producerIDAt, none)
	b.setInt16(producerEpochAt, none)
	b.setInt32(baseSequenceAt, none)
	b.setInt32(countAt, c.count)
	b.seal()
	return b, nil
}
