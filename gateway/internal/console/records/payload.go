package records

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/internal/show"
)

// This file is the only place where a record's bytes become the text that a page shows.

// A Format says how bytes are shown.
type Format string

// The formats. Guessed decodes a payload that has a schema, and otherwise chooses between the other two.
const (
	Guessed Format = "auto"
	AsText  Format = "text"
	AsHex   Format = "hex"
)

// Formats lists every Format.
var Formats = []Format{Guessed, AsText, AsHex}

// A View is how much of a record a page shows, and how.
type View struct {
	format                        Format
	keyBytes, valueBytes, headers int
	spread                        bool // JSON is indented, and bytes are dumped with their positions.
	decoding                      *Decoding
}

// Decoding returns the view with a way to decode. Only the format Guessed uses it, and only within WithSchemas.
func (v View) Decoding(d *Decoding) View {
	if v.format == Guessed {
		v.decoding = d
	}
	return v
}

// payload keeps the start of a key or a value, or of its JSON.
func (v View) payload(part serde.Part, limit int) Payload {
	data, decoded := part.Data, v.decoding.decode(part)
	if decoded.JSON != nil {
		data = decoded.JSON
	}
	p := v.cut(data, limit)
	p.SchemaID, p.Problem = decoded.SchemaID, decoded.Problem
	return p
}

// Excerpt is the view of a record in a list.
func Excerpt(f Format) View { return View{format: f, keyBytes: 128, valueBytes: 512, headers: 5} }

// Whole is the view of a record that has a page to itself.
func Whole(f Format) View {
	return View{format: f, keyBytes: 4 << 10, valueBytes: 256 << 10, headers: 100, spread: true}
}

// A Record is what a View keeps of a record.
type Record struct {
	Label
	Timestamp   int64
	Key, Value  Payload
	Headers     []Header
	MoreHeaders int
}

// A Header is what a View keeps of one of a record's headers.
type Header struct{ Key, Value Payload }

// Keep copies what the view shows of a record.
func (v View) Keep(raw Raw) Record {
	r := Record{Label: raw.Label, Timestamp: raw.Timestamp, Key: v.payload(raw.key(), v.keyBytes), Value: v.payload(raw.value(), v.valueBytes)}
	for key, value := range raw.Headers {
		if len(r.Headers) == v.headers {
			break
		}
		r.Headers = append(r.Headers, Header{v.cut(key, v.keyBytes), v.cut(value, v.keyBytes)})
	}
	r.MoreHeaders = raw.HeaderCount - len(r.Headers)
	return r
}

// A Payload is the start of a key or a value.
type Payload struct {
	view View
	kept []byte
	Size int
	Null bool

	SchemaID int    // Not 0 if the bytes name a schema that the registry has.
	Problem  string // Why bytes that name a schema are not shown as JSON.
}

func (v View) cut(data []byte, limit int) Payload {
	n := min(len(data), limit)
	for back := 1; back < utf8.UTFMax && n < len(data) && !utf8.RuneStart(data[n]); back++ {
		n--
	}
	return Payload{view: v, kept: slices.Clone(data[:n]), Size: len(data), Null: data == nil}
}

// Cut reports whether the key or value is longer than what was kept of it.
func (p Payload) Cut() bool { return len(p.kept) < p.Size }

// Binary reports whether the payload is shown in hexadecimal.
func (p Payload) Binary() bool {
	control := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r\x1b", r) }
	return p.view.format == AsHex || p.view.format == Guessed && (!utf8.Valid(p.kept) || bytes.ContainsFunc(p.kept, control))
}

// Text returns the payload as it is shown. Characters that a visitor could miss or be misled by are escaped.
func (p Payload) Text() string {
	switch {
	case p.Binary() && p.view.spread:
		return hex.Dump(p.kept)
	case p.Binary():
		return fmt.Sprintf("% x", p.kept)
	case p.view.spread && p.view.format == Guessed:
		return show.Text(show.Indented(string(p.kept)))
	}
	return show.Text(string(p.kept))
}
