// Package show is what the console and the commands share: how clients' text is shown to people, and how people write a place in a log,
// a duration or a size.
package show

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line makes s safe to print on one line. It writes Go's escapes for any character that could break the line,
// control a terminal, reorder text or be invisible.
func Line(s string) string { return escape(s, "\t") }

// Text is Line, but keeps line breaks.
func Text(s string) string { return escape(s, "\n\t") }

// Name quotes s unless it is one word of visible characters, so that nobody can mistake it for another name, or for two cells of a table.
func Name(s string) string {
	if quoted := strconv.Quote(s); s == "" || strings.Contains(s, " ") || quoted[1:len(quoted)-1] != s {
		return quoted
	}
	return s
}

// joiners are invisible, but emoji and some scripts need them.
const joiners = "\u200c\u200d"

func escape(s, kept string) string {
	var shown strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if invalid := r == utf8.RuneError && size == 1; !invalid && (unicode.IsGraphic(r) || strings.ContainsRune(kept+joiners, r)) {
			shown.WriteString(s[:size])
		} else {
			shown.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return shown.String()
}
