package schema

import "encoding/binary"

// A framed record is a zero byte, the schema's id in four big-endian bytes, and the payload.
const frameBytes = 5

// Frame returns a record's key or value as Confluent's serializers write it.
func Frame(id int32, payload []byte) []byte {
	framed := make([]byte, 1, frameBytes+len(payload))
	return append(binary.BigEndian.AppendUint32(framed, uint32(id)), payload...)
}

// Unframe splits a record's key or value into the schema's id and the payload, if it is framed.
func Unframe(framed []byte) (id int32, payload []byte, ok bool) {
	if len(framed) < frameBytes || framed[0] != 0 {
		return 0, nil, false
	}
	id = int32(binary.BigEndian.Uint32(framed[1:]))
	if id < 0 {
		return 0, nil, false
	}
	return id, framed[frameBytes:], true
}
