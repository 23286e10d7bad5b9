package avro

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/silt/silt/internal/schema/internal/jsontree"
)

const (
	logicalDecimal = "decimal"
	logicalUUID    = "uuid"

	// A decimal with more digits is treated as plain bytes.
	maxPrecision    = 300
	maxDecimalBytes = 128

	day = 24 * time.Hour
)

// A clock is a logical type that counts units of time from 1970 or from midnight.
type clock struct {
	kind   Kind
	unit   time.Duration
	layout string
}

const (
	timeLayout  = "15:04:05.999999999"
	localLayout = time.DateOnly + "T" + timeLayout
)

var clocks = map[string]clock{
	"date":                   {Int, day, time.DateOnly},
	"time-millis":            {Int, time.Millisecond, timeLayout},
	"time-micros":            {Long, time.Microsecond, timeLayout},
	"timestamp-millis":       {Long, time.Millisecond, time.RFC3339Nano},
	"timestamp-micros":       {Long, time.Microsecond, time.RFC3339Nano},
	"timestamp-nanos":        {Long, time.Nanosecond, time.RFC3339Nano},
	"local-timestamp-millis": {Long, time.Millisecond, localLayout},
	"local-timestamp-micros": {Long, time.Microsecond, localLayout},
	"local-timestamp-nanos":  {Long, time.Nanosecond, localLayout},
}

// findLogical sets Logical. Avro says to ignore a logical type that is unknown or does not suit its type.
func (t *Type) findLogical() {
	name, _ := t.attributes.Values["logicalType"].(string)
	switch {
	case clocks[name].kind == t.Kind, name == logicalUUID && (t.Kind == String || t.Kind == Fixed && t.Size == 16):
		t.Logical = name
	case name == logicalDecimal && (t.Kind == Bytes || t.Kind == Fixed && t.Size > 0 && t.Size <= maxDecimalBytes):
		precision, _ := t.integer("precision")
		scale, written := t.integer("scale")
		if !written {
			scale = 0
		}
		if precision > 0 && precision <= maxPrecision && scale >= 0 && scale <= precision {
			t.Logical, t.Precision, t.Scale = name, precision, scale
		}
	}
}

// format returns the text of a count, unless it is out of the range that the text can express.
func (c clock) format(count int64) (text string, ok bool) {
	var at time.Time
	if c.unit == day {
		at = time.Unix(count*int64(day/time.Second), 0)
	} else {
		perSecond := int64(time.Second / c.unit)
		at = time.Unix(count/perSecond, count%perSecond*int64(c.unit))
	}
	text = at.UTC().Format(c.layout)
	back, err := c.parse(text)
	return text, err == nil && back == count
}

func (c clock) parse(text string) (int64, error) {
	at, err := time.Parse(c.layout, strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1))
	if err != nil {
		example := time.Date(2030, 12, 31, 23, 59, 0, 0, time.UTC).Format(c.layout)
		return 0, fmt.Errorf("%.40q is not written like %q", text, example)
	}
	if c.layout == timeLayout {
		at = at.AddDate(1970, 0, 0)
	}
	nanos := new(big.Int).Mul(big.NewInt(at.Unix()), big.NewInt(int64(time.Second)))
	nanos.Add(nanos, big.NewInt(int64(at.Nanosecond())))
	count, rest := nanos.QuoRem(nanos, big.NewInt(int64(c.unit)), new(big.Int))
	if rest.Sign() != 0 || !count.IsInt64() {
		return 0, fmt.Errorf("%.40q is out of range, or finer than %s", text, c.unit)
	}
	return count.Int64(), nil
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// formatDecimal reads a big-endian number in two's complement.
func (t *Type) formatDecimal(raw []byte) json.Number {
	n := new(big.Int).SetBytes(raw)
	if len(raw) > 0 && raw[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	return json.Number(new(big.Rat).SetFrac(n, powerOfTen(t.Scale)).FloatString(t.Scale))
}

// parseDecimal is the reverse of formatDecimal. It never rounds.
func (t *Type) parseDecimal(text string) ([]byte, error) {
	if _, err := jsontree.Number(text); err != nil {
		return nil, err
	}
	scaled, _ := new(big.Rat).SetString(text)
	scaled.Mul(scaled, new(big.Rat).SetInt(powerOfTen(t.Scale)))
	n := scaled.Num()
	size := n.BitLen()/8 + 1
	if n.Sign() < 0 {
		size = new(big.Int).Not(n).BitLen()/8 + 1
	}
	if !scaled.IsInt() || n.CmpAbs(powerOfTen(t.Precision)) >= 0 || t.Kind == Fixed && size > t.Size {
		return nil, fmt.Errorf("%.40s does not fit a decimal of %d digits with %d after the point", text, t.Precision, t.Scale)
	}
	size = max(size, t.Size)
	if n.Sign() < 0 {
		n.Add(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return n.FillBytes(make([]byte, size)), nil
}
