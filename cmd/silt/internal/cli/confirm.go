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

// ConsentFlag is the flag of the commands that ask before they change something.
type ConsentFlag struct {
	// Yes has no variable, so that consent is only ever given for one run.
	Yes bool `env:"-" help:"Do not ask."`
}

// Confirm returns nil if --yes is given, or if the user types yes when asked. The action completes the words "Type yes to".
func (f ConsentFlag) Confirm(ctx context.Context, action string) error {
	if f.Yes {
		return nil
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
