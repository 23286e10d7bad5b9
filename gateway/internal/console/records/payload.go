package records

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/silt/silt/internal/show"
)

// This file is the only place where a record's bytes become the text that a page shows.

// A Format says how bytes are shown.
type Format string

// The formats. Guessed chooses between the other two for each payload.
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
	r := Record{Label: raw.Label, Timestamp: raw.Timestamp, Key: v.cut(raw.Key, v.keyBytes), Value: v.cut(raw.Value, v.valueBytes)}
	for key, value := range raw.Headers {
		if len(r.Headers) == v.headers {
			break
		}
		r.Headers = append(r.Headers, Header{v.cut(key, v.keyBytes), v.cut(value, v.keyBytes)})
	}
	r.MoreHeaders = raw.HeaderCount - len(r.Headers)
	return r
}

// maxJSONDepth is the deepest JSON that is indented. The size of the indentation grows with the square of the depth.
const maxJSONDepth = 16

// A Payload is the start of a key or a value.
type Payload struct {
	view View
	kept []byte
	Size int
	Null bool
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
	var indented bytes.Buffer
	switch {
	case p.Binary() && p.view.spread:
		return hex.Dump(p.kept)
	case p.Binary():
		return fmt.Sprintf("% x", p.kept)
	case p.view.spread && p.view.format == Guessed && shallow(p.kept) && json.Indent(&indented, p.kept, "", "  ") == nil:
		return show.Text(indented.String())
	}
	return show.Text(string(p.kept))
}

func shallow(text []byte) bool {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	for depth := 0; depth <= maxJSONDepth; {
		switch token, err := tokens.Token(); {
		case err != nil:
			return true
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
	return false
}
