package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// ErrDryRun stops a command before it changes anything. The program takes it for success, also when it is wrapped.
var ErrDryRun = errors.New("this is a dry run")

// DryRunFlag is the flag of the commands that destroy something. Those that also ask first get it from [ConsentFlag].
type DryRunFlag struct {
	DryRun bool `help:"Only say what would be done."`
}

// StopIfDryRun returns [ErrDryRun] if --dry-run is given. A command calls it once it has said what it will do.
func (f DryRunFlag) StopIfDryRun() error {
	if f.DryRun {
		return ErrDryRun
	}
	return nil
}

// ConsentFlag is the flags of the commands that ask before they change something.
type ConsentFlag struct {
	DryRunFlag
	// Yes has no variable, so that consent is only ever given for one run.
	Yes bool `env:"-" help:"Do not ask."`
}

// Confirm returns nil if --yes is given, or if the user types yes when asked. The action completes the words "Type yes to".
// With --dry-run it asks nothing and returns [ErrDryRun], even with --yes.
func (f ConsentFlag) Confirm(ctx context.Context, action string) error {
	if f.Yes || f.DryRun {
		return f.StopIfDryRun()
	}
	// Standard output must be a terminal too, or the user would answer a question that they cannot see.
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		return fmt.Errorf("there is no terminal to ask on; pass --yes to %s", action)
	}
	fmt.Printf("Type yes to %s: ", action)
	answered := make(chan string, 1)
	go func() { // A read cannot be cancelled, so after Ctrl-C this goroutine ends only with the process.
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answered <- line
	}()
	select {
	case <-ctx.Done():
		return errors.New("interrupted")
	case line := <-answered:
		if !strings.EqualFold(strings.TrimSpace(line), "yes") {
			return errors.New("the answer was not yes")
		}
		return nil
	}
}
