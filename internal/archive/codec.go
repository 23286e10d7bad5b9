package archive

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"
)

// maxParts limits a checkpoint, to about 15 TiB of rows.
const maxParts = 1_000_000

// The kinds of part.
const (
	partOfRows    = 0
	partOfChanges = 1
)

// IsIncrement reports whether data begins as an increment does.
func IsIncrement(data []byte) bool { return incrementEnvelope.matches(data) }

// IsPart reports whether data begins as a checkpoint's part does.
func IsPart(data []byte) bool { return partEnvelope.matches(data) }

func (h Header) validate() error {
	c := h.Checkpoint
	switch {
	case h.Number < 1, h.ID == 0, h.Schema < 0, h.Schema > math.MaxUint32:
		return errors.New("its number, id or schema is out of range")
	case c == nil && h.Previous == 0:
		return errors.New("it neither follows an increment nor names a checkpoint")
	case c != nil && (c.ID == 0 || c.Base < 0 || c.Base >= h.Number || c.Parts < 1 || c.Parts > maxParts):
		return errors.New("its checkpoint's id, base or number of parts is out of range")
	}
	return nil
}

// Encode returns the object to store under the increment's key.
func (i Increment) Encode() ([]byte, error) {
	if err := i.validate(); err != nil {
		return nil, fmt.Errorf("encode increment %d: %w", i.Number, err)
	}
	var c Checkpoint
	if i.Checkpoint != nil {
		c = *i.Checkpoint
	}
	fields := appendInt64s(i.Cluster[:], int64(i.Number), i.ID, i.Previous, i.Incarnation, i.Time.UnixMilli(), c.ID, int64(c.Base))
	fields = binary.BigEndian.AppendUint32(fields, uint32(c.Parts))
	fields = binary.BigEndian.AppendUint32(fields, uint32(i.Schema))
	data, err := incrementEnvelope.seal(fields, i.Sections)
	if err != nil {
		return nil, fmt.Errorf("encode increment %d: %w", i.Number, err)
	}
	return data, nil
}

// DecodeIncrement checks and decodes a whole object. Its error is ErrCorrupt or ErrNewer.
func DecodeIncrement(data []byte) (Increment, error) {
	fields, sections, err := incrementEnvelope.open(data)
	if err != nil {
		return Increment{}, err
	}
	header, err := decodeHeader(fields)
	if err != nil {
		return Increment{}, err
	}
	return Increment{header, sections}, nil
}

func decodeHeader(in *cursor) (Header, error) {
	h := Header{
		Cluster: [16]byte(in.bytes(16)), Number: Number(in.int64()), ID: in.int64(), Previous: in.int64(),
		Incarnation: in.int64(), Time: time.UnixMilli(in.int64()).UTC(),
	}
	if c := (Checkpoint{ID: in.int64(), Base: Number(in.int64()), Parts: int(in.uint32())}); c != (Checkpoint{}) {
		h.Checkpoint = &c
	}
	h.Schema = in.uint32()
	if err := h.validate(); err != nil {
		return Header{}, corrupt("%v", err)
	}
	return h, nil
}

func (h PartHeader) validate() error {
	if h.Checkpoint == 0 || h.Base < 0 || h.Index < 0 || h.Index >= maxParts || h.Schema < 0 || h.Schema > math.MaxUint32 {
		return errors.New("its checkpoint's id, its base, its index or its schema is out of range")
	}
	return nil
}

// Encode returns the object to store under the part's key.
func (p Part) Encode() ([]byte, error) {
	if err := p.validate(); err != nil {
		return nil, fmt.Errorf("encode %s: %w", p.Key(), err)
	}
	fields := appendInt64s(p.Cluster[:], p.Checkpoint, int64(p.Base))
	fields = binary.BigEndian.AppendUint32(fields, uint32(p.Index))
	fields = binary.BigEndian.AppendUint32(fields, uint32(p.Schema))
	kind := byte(partOfRows)
	if p.Changes {
		kind = partOfChanges
	}
	data, err := partEnvelope.seal(append(fields, kind), p.Sections)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", p.Key(), err)
	}
	return data, nil
}

// DecodePart checks and decodes a whole object. Its error is ErrCorrupt or ErrNewer.
func DecodePart(data []byte) (Part, error) {
	in, sections, err := partEnvelope.open(data)
	if err != nil {
		return Part{}, err
	}
	h := PartHeader{
		Cluster: [16]byte(in.bytes(16)), Checkpoint: in.int64(), Base: Number(in.int64()), Index: int(in.uint32()), Schema: in.uint32(),
	}
	kind := in.integer(1)
	if kind != partOfRows && kind != partOfChanges {
		return Part{}, corrupt("it is a part of the unknown kind %d", kind)
	}
	h.Changes = kind == partOfChanges
	if err := h.validate(); err != nil {
		return Part{}, corrupt("%v", err)
	}
	return Part{h, sections}, nil
}

func appendInt64s(out []byte, values ...int64) []byte {
	for _, value := range values {
		out = binary.BigEndian.AppendUint64(out, uint64(value))
	}
	return out
}
