package records

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/silt/silt/internal/serde"
)

// A Filter chooses records. The zero Filter chooses them all, and markers too.
type Filter struct {
	keys      [][]byte // The ways to read the key that was typed. The likeliest is first.
	text      []byte   // In lower case.
	noMarkers bool
}

// NewFilter returns a filter for the records that have a key, and have a text in their key, value or headers. Either may be empty.
// The key matches as it is typed, without the spaces around it, and as bytes if it is "0x" and hexadecimal digits.
func NewFilter(key, text string) Filter {
	f := Filter{text: bytes.ToLower([]byte(trim(text)))}
	if digits, isHex := strings.CutPrefix(strings.ToLower(trim(key)), "0x"); isHex {
		if decoded, err := hex.DecodeString(strings.Join(strings.Fields(digits), "")); err == nil {
			f.keys = append(f.keys, decoded)
		}
	}
	if trim(key) != "" {
		f.keys = append(f.keys, []byte(trim(key)))
	}
	if key != trim(key) {
		f.keys = append(f.keys, []byte(key))
	}
	f.noMarkers = f.Searches()
	return f
}

// trim removes what comes along when a text is pasted.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}

// Searches reports whether the filter has a key or a text.
func (f Filter) Searches() bool { return len(f.keys) > 0 || len(f.text) > 0 }

// chooses looks at a record's stored bytes, and at the JSON that the view shows for them.
func (f Filter) chooses(r Raw, v View) bool {
	switch {
	case r.Marker && f.noMarkers, len(f.keys) > 0 && !f.isKey(r.Key) && !f.isDecodedKey(v.decoding.decode(r.key()).JSON):
		return false
	case len(f.text) == 0 || f.isIn(r.Key) || f.isIn(r.Value):
		return true
	}
	for key, value := range r.Headers {
		if f.isIn(key) || f.isIn(value) {
			return true
		}
	}
	return f.isIn(v.decoding.decode(r.key()).JSON) || f.isIn(v.decoding.decode(r.value()).JSON)
}

func (f Filter) isKey(key []byte) bool {
	return key != nil && slices.ContainsFunc(f.keys, func(typed []byte) bool { return bytes.Equal(typed, key) })
}

func (f Filter) isDecodedKey(json []byte) bool {
	return slices.ContainsFunc(f.keys, func(typed []byte) bool { return serde.IsTyped(json, string(typed)) })
}

// pieceBytes is how much of a value is put into lower case at a time, so that a huge value is not copied whole.
const pieceBytes = 64 << 10

// isIn reports whether data has the filter's text, in any letter case.
func (f Filter) isIn(data []byte) bool {
	overlap := utf8.UTFMax * len(f.text)
	for at := 0; at < len(data); at += pieceBytes {
		if bytes.Contains(bytes.ToLower(data[at:min(at+pieceBytes+overlap, len(data))]), f.text) {
			return true
		}
	}
	return false
}
