package show

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// controlsTerminal reports whether a terminal would act on r: move the cursor, change its state, or reorder the line.
func controlsTerminal(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == unicode.MaxASCII
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// JSON writes v on one line, and escapes every character that a terminal would act on.
func JSON(w io.Writer, v any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	_, err := w.Write(EscapeJSON(encoded.Bytes()))
	return err
}

// EscapeJSON escapes DEL, the C1 controls and the marks of text direction. JSON allows them in a string, so encoders leave them.
func EscapeJSON(encoded []byte) []byte {
	left := func(r rune) bool { return r != '\n' && controlsTerminal(r) }
	var out []byte
	rest := encoded
	for i := bytes.IndexFunc(rest, left); i >= 0; i = bytes.IndexFunc(rest, left) {
		r, size := utf8.DecodeRune(rest[i:])
		out, rest = fmt.Appendf(append(out, rest[:i]...), `\u%04x`, r), rest[i+size:]
	}
	return append(out, rest...)
}

// maxJSONDepth is the deepest JSON that is indented. The size of the indentation grows with the square of the depth.
const maxJSONDepth = 16

// Indented spreads JSON over several lines. It returns any other text as it is.
func Indented(text string) string {
	var indented bytes.Buffer
	if !shallow([]byte(text)) || json.Indent(&indented, []byte(text), "", "  ") != nil {
		return text
	}
	return indented.String()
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
