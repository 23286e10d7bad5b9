package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxPasswordFile keeps a wrong file, or an endless pipe, from being read whole.
const maxPasswordFile = 64 << 10

// ReadPassword returns the one line that r holds. Its errors begin with source, which names where r comes from.
func ReadPassword(source string, r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxPasswordFile+1))
	if err == nil && len(text) > maxPasswordFile {
		err = errors.New("it is too long to be a password")
	}
	if err == nil { // Windows PowerShell saves a command's output as UTF-16.
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", source, err)
	}
	return Password(text).Line(source)
}

// ReadPasswordFile is ReadPassword for the file that a flag names. Its errors leave out the name, which may be the password itself.
func ReadPasswordFile(flag, name string) (string, error) {
	file, err := os.Open(strings.TrimSpace(name))
	if err != nil {
		return "", fmt.Errorf("%s takes the name of a file: %w", flag, errors.Unwrap(err))
	}
	defer file.Close()
	return ReadPassword(flag, file)
}

// CanAsk reports whether there is a terminal on which to ask for a password.
func CanAsk() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
}

// AskPassword reads a password from the terminal without showing it.
func AskPassword(prompt string) (string, error) {
	// Raw mode begins before the prompt is shown, so that nothing typed after it is echoed. It also makes Ctrl-C end the read.
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }() // It fails only if the terminal has gone.
	typed, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "").ReadPassword(prompt)
	if err != nil || typed == "" {
		return "", errors.New("no password was typed")
	}
	return typed, nil
}
