package cli

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
)

// A Password is a flag's value that no error message may quote.
type Password string

// Decode reads the flag's value for kong, whose own decoder would quote a value that it refuses.
func (p *Password) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("password")
	if err != nil {
		return errors.New("expected a password; one that begins with a hyphen goes after an equals sign")
	}
	*p = Password(token.String())
	return nil
}

// Line returns the one line that the value must hold. A variable is often made from a file, so Line drops the byte order mark and
// the blank lines that editors and echo add. Its error names the given flag.
func (p Password) Line(flag string) (string, error) {
	text := string(p)
	lines := strings.FieldsFunc(strings.TrimPrefix(text, "\ufeff"), func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) != 1 || strings.Contains(text, "\x00") || !utf8.ValidString(text) {
		return "", errors.New(flag + " must hold one line of UTF-8, which is the password")
	}
	return lines[0], nil
}
