// Package text decodes and measures the strings of clients as Kafka does, which is as Java does.
package text

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Decode returns s as valid UTF-8, with U+FFFD in place of each malformed sequence.
// Go's libraries differ from Java here: strings.ToValidUTF8 writes one U+FFFD for neighbouring malformed sequences,
// and x/text's decoder writes several for one encoded surrogate.
func Decode(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var decoded strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			size = malformedSize(s)
		}
		decoded.WriteRune(r)
		s = s[size:]
	}
	return decoded.String()
}

// malformedSize returns the size of the malformed sequence that s begins with: as many bytes as could have begun a character.
func malformedSize(s string) int {
	head := []byte(s[:min(len(s), utf8.UTFMax)])
	if head[0] == 0xed {
		head[0] = 0xee // Java reads a surrogate as far as any other character of three bytes.
	}
	for size := 1; size < len(head); size++ {
		if longer := head[:size+1]; utf8.FullRune(longer) && !utf8.Valid(longer) {
			return size
		}
	}
	return len(head)
}

// Plain reports whether s is valid UTF-8 without any U+FFFD. Decode leaves such a string unchanged, and turns no other string into it.
func Plain(s string) bool { return !strings.ContainsRune(s, utf8.RuneError) }

// Length returns the length of s as Java counts it, in UTF-16 code units.
func Length(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}
