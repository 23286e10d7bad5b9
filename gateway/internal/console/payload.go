package console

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

type format string

const guessed, asText, asHex format = "auto", "text", "hex"

var allFormats = []format{guessed, asText, asHex}

// A view is how much of a record a page shows, and how.
type view struct {
	format                        format
	keyBytes, valueBytes, headers int
	spread                        bool // JSON is indented, and bytes are dumped with their positions.
}

var (
	excerpt = view{format: guessed, keyBytes: 128, valueBytes: 512, headers: 5}
	whole   = view{format: guessed, keyBytes: 4 << 10, valueBytes: 256 << 10, headers: 100, spread: true}
)

// maxJSONDepth is the deepest JSON that is indented. The size of the indentation grows with the square of the depth.
const maxJSONDepth = 16

// A payload is the start of a key or a value.
type payload struct {
	view view
	kept []byte
	Size int
	Null bool
}

func (v view) keep(data []byte, limit int) payload {
	n := min(len(data), limit)
	for back := 1; back < utf8.UTFMax && n < len(data) && !utf8.RuneStart(data[n]); back++ {
		n--
	}
	return payload{view: v, kept: slices.Clone(data[:n]), Size: len(data), Null: data == nil}
}

// Cut reports whether the key or value is longer than what was kept of it.
func (p payload) Cut() bool { return len(p.kept) < p.Size }

// Binary reports whether the payload is shown in hexadecimal.
func (p payload) Binary() bool {
	control := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r\x1b", r) }
	return p.view.format == asHex || p.view.format == guessed && (!utf8.Valid(p.kept) || bytes.ContainsFunc(p.kept, control))
}

// Text returns the payload as it is shown. Characters that a visitor could miss or be misled by are escaped.
func (p payload) Text() string {
	var indented bytes.Buffer
	switch {
	case p.Binary() && p.view.spread:
		return hex.Dump(p.kept)
	case p.Binary():
		return fmt.Sprintf("% x", p.kept)
	case p.view.spread && p.view.format == guessed && shallow(p.kept) && json.Indent(&indented, p.kept, "", "  ") == nil:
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
