package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize/english"
)

// UsageStatus is the status with which kong exits on its own usage errors.
const UsageStatus = 80

// A usageError says what is wrong with the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

// ExitCode tells kong how to exit.
func (usageError) ExitCode() int { return UsageStatus }

// WithoutStrayArgument replaces those of kong's errors that quote an unexpected argument or text in PEM. Such an argument is often
// the rest of a password, a URL that holds one, or a key, and must stay out of logs.
func WithoutStrayArgument(err error) error {
	failed, ok := errors.AsType[*kong.ParseError](err)
	switch {
	case !ok || failed.Context == nil:
		return err
	case strings.Contains(err.Error(), "-----BEGIN"):
		return usageError("give the name of a file in PEM, not its contents")
	case !strings.HasPrefix(err.Error(), "unexpected argument"):
		return err
	}
	command := typedCommand(failed.Context)
	if command.Leaf() {
		return usageError(fmt.Sprintf("an argument belongs to no flag or command; put quotes around a value that has spaces, or see %s --help", command.FullPath()))
	}
	var names []string
	var hint string
	if slices.ContainsFunc(failed.Context.Path, func(p *kong.Path) bool { return p.Flag != nil && !p.Flag.IsBool() }) {
		hint = "; if the word is part of a flag's value, put quotes around that value"
	}
	for _, child := range command.Children {
		names = append(names, child.Name)
		if guess := fmt.Sprintf("did you mean %q?", child.Name); strings.HasSuffix(err.Error(), guess) {
			hint = "; " + guess
		}
	}
	return usageError(fmt.Sprintf("%s has no such command; it has %s%s", command.FullPath(), english.WordSeries(names, "and"), hint))
}

// typedCommand returns the last command that the user typed. Kong may have gone on to select that command's default subcommand.
func typedCommand(parsed *kong.Context) *kong.Node {
	command := parsed.Selected()
	switch {
	case command == nil:
		return parsed.Model.Node
	case command.Parent.DefaultCmd == command && !slices.Contains(parsed.Args, command.Name):
		return command.Parent
	}
	return command
}
