// Package show prints what other people wrote, such as names and payloads, so that a terminal takes it as text.
package show

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// commands reports whether a terminal would act on r: move the cursor, change its state, or reorder the line.
func commands(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == unicode.MaxASCII
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Text spells out control characters, and bytes that are not UTF-8, as Go does. Tabs stay.
func Text(s string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		piece := s[:size]
		if r != '\t' && commands(r) || r == utf8.RuneError && size == 1 {
			piece = strings.Trim(strconv.Quote(piece), `"`)
		}
		out.WriteString(piece)
		s = s[size:]
	}
	return out.String()
}

// Name quotes s unless it is one word of visible characters, so that it can pass for no other name and for no two cells.
func Name(s string) string {
	if quoted := strconv.Quote(s); s == "" || strings.Contains(s, " ") || quoted[1:len(quoted)-1] != s {
		return quoted
	}
	return s
}

// JSON writes v on one line.
func JSON(w io.Writer, v any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// JSON allows DEL, the C1 controls and the marks of direction in a string, and the encoder leaves them there.
	left := func(r rune) bool { return r != '\n' && commands(r) }
	var out []byte
	rest := encoded.Bytes()
	for i := bytes.IndexFunc(rest, left); i >= 0; i = bytes.IndexFunc(rest, left) {
		r, size := utf8.DecodeRune(rest[i:])
		out, rest = fmt.Appendf(append(out, rest[:i]...), `\u%04x`, r), rest[i+size:]
	}
	_, err := w.Write(append(out, rest...))
	return err
}
