package rows

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/schema/avro"
)

const maxPrecision = 38 // Of an Iceberg decimal.

var (
	errBadNumber = errors.New("the payload ends early, or has a malformed number")
	errNotUTF8   = errors.New("the string is not UTF-8")
)

// unitsPerSecond is keyed by the last word of a logical type.
var unitsPerSecond = map[string]int64{"millis": 1e3, "micros": 1e6, "nanos": 1e9}

// An avroReader reads a payload. After a failure its methods return values that are harmless and mean nothing.
type avroReader struct {
	*row
	rest []byte
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.fail(errBadNumber)
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *avroReader) integer(t *avro.Type) int64 {
	n := r.long()
	if n != int64(int32(n)) && t.Kind == avro.Int {
		r.fail(fmt.Errorf("%d is too large for an int", n))
	}
	return n
}

func (r *avroReader) position(count int) int {
	i := r.long()
	if i < 0 || i >= int64(count) {
		r.fail(fmt.Errorf("the union or enum has nothing at position %d", i))
	}
	return int(i)
}

func (r *avroReader) take(n int64) (raw []byte) {
	if n < 0 || n > int64(len(r.rest)) {
		r.fail(fmt.Errorf("the payload has %d bytes left, and the value needs %d", len(r.rest), n))
		return nil
	}
	raw, r.rest = r.rest[:n], r.rest[n:]
	return raw
}

// bytes reads a value of the kind bytes or fixed.
func (r *avroReader) bytes(t *avro.Type) []byte {
	if t.Kind == avro.Fixed {
		return r.take(int64(t.Size))
	}
	return r.take(r.long())
}

func (r *avroReader) text() []byte {
	raw := r.take(r.long())
	if !utf8.Valid(raw) {
		r.fail(errNotUTF8)
	}
	return raw
}

func avroScalar(t *avro.Type) (s *shape, _ avroStep) {
	if t.Logical != "" && t.Kind != avro.String {
		return avroLogical(t)
	}
	switch t.Kind {
	case avro.Boolean:
		return scalar(kindBoolean), func(r *avroReader) {
			raw := r.take(1)
			if raw != nil && raw[0] > 1 {
				r.fail(fmt.Errorf("%d is not a boolean", raw[0]))
			}
			s.into.appendBoolean(raw != nil && raw[0] == 1)
		}
	case avro.Int:
		return scalar(kindInt), func(r *avroReader) { s.into.appendInteger(r.integer(t)) }
	case avro.Long:
		return scalar(kindLong), func(r *avroReader) { s.into.appendInteger(r.long()) }
	case avro.Float:
		return scalar(kindFloat), func(r *avroReader) {
			if raw := r.take(4); raw != nil {
				s.into.appendFloat(float64(math.Float32frombits(binary.LittleEndian.Uint32(raw))))
			}
		}
	case avro.Double:
		return scalar(kindDouble), func(r *avroReader) {
			if raw := r.take(8); raw != nil {
				s.into.appendFloat(math.Float64frombits(binary.LittleEndian.Uint64(raw)))
			}
		}
	case avro.String:
		return scalar(kindString), func(r *avroReader) { appendText(s.into, r.text()) }
	case avro.Bytes, avro.Fixed:
		return scalar(kindBinary), func(r *avroReader) { appendText(s.into, r.bytes(t)) }
	case avro.Enum:
		return scalar(kindString), func(r *avroReader) {
			if i := r.position(len(t.Symbols)); r.err == nil {
				appendText(s.into, t.Symbols[i])
			}
		}
	}
	return jsonText(), func(*avroReader) { s.into.appendNull() } // The type null, where a column must be.
}

func avroLogical(t *avro.Type) (s *shape, _ avroStep) {
	name, unit, _ := strings.Cut(strings.TrimPrefix(t.Logical, "local-"), "-")
	perSecond := unitsPerSecond[unit]
	switch {
	case name == "date":
		return scalar(kindDate), func(r *avroReader) { s.into.appendInteger(r.integer(t)) }
	case name == "time":
		return scalar(kindTime), func(r *avroReader) {
			n := r.long()
			if n < 0 || n >= 24*60*60*perSecond {
				r.fail(fmt.Errorf("%d is not a time of day", n))
			}
			s.into.appendInteger(n * (1e6 / perSecond))
		}
	case name == "timestamp":
		return avroTimestamp(perSecond, strings.HasPrefix(t.Logical, "local-"))
	case name == "uuid":
		return scalar(kindString), func(r *avroReader) {
			if raw := r.bytes(t); raw != nil {
				appendText(s.into, uuid.UUID(raw).String())
			}
		}
	case name == "decimal" && t.Precision <= maxPrecision:
		return avroDecimal(t)
	}
	return avroAsText(t, scalar(kindString))
}

func avroTimestamp(perSecond int64, local bool) (*shape, avroStep) {
	s := scalar(kindTimestampTz)
	if local {
		s.kind = kindTimestamp
	}
	nanosPerUnit := 1e9 / perSecond
	return s, func(r *avroReader) {
		n := r.long()
		seconds, rest := n/perSecond, n%perSecond
		if rest < 0 {
			seconds, rest = seconds-1, rest+perSecond
		}
		r.appendTime(s.into, seconds, rest*nanosPerUnit)
	}
}

func avroDecimal(t *avro.Type) (*shape, avroStep) {
	s := decimal(t.Precision, t.Scale)
	above := decimal128.GetScaleMultiplier(t.Precision)
	below := above.Negate()
	return s, func(r *avroReader) {
		n, fits := twosComplement(r.bytes(t))
		if !fits || !n.Less(above) || !n.Greater(below) {
			r.fail(fmt.Errorf("the decimal has more than %d digits", t.Precision))
		}
		s.into.appendDecimal(n)
	}
}

// twosComplement reads a big-endian number, and reports whether it fits 128 bits.
func twosComplement(raw []byte) (n decimal128.Num, fits bool) {
	var high int64
	if len(raw) > 0 && raw[0] >= 0x80 {
		high = -1
	}
	low := uint64(high)
	for _, b := range raw {
		if high != high<<8>>8 {
			return n, false
		}
		high, low = high<<8|int64(low>>56), low<<8|uint64(b)
	}
	return decimal128.New(high, low), true
}

// avroAsText keeps a value as the JSON that the registry's decoder makes of it.
func avroAsText(t *avro.Type, s *shape) (*shape, avroStep) {
	return s, func(r *avroReader) {
		text, rest, err := t.DecodeFirst(r.rest)
		if err != nil {
			r.fail(err)
			return
		}
		r.rest = rest
		appendText(s.into, text)
	}
}
