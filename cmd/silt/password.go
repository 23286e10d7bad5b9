package main

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
)

// A password is a flag whose value no error quotes.
type password string

func (p *password) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("password")
	if err != nil {
		return errors.New("expected a password; one that begins with a hyphen goes after an equals sign")
	}
	*p = password(token.String())
	return nil
}

// line drops the byte order mark and the blank lines that editors and echo add, since a variable is often made from a file.
func (p password) line(flag string) (string, error) {
	text := string(p)
	lines := strings.FieldsFunc(strings.TrimPrefix(text, "\ufeff"), func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) != 1 || strings.Contains(text, "\x00") || !utf8.ValidString(text) {
		return "", errors.New(flag + " must hold one line of UTF-8, which is the password")
	}
	return lines[0], nil
}
