package show

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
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
