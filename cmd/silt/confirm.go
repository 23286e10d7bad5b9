package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

type consentFlag struct {
	// Consent is given for one run, so it has no variable.
	Yes bool `env:"-" help:"Do not ask."`
}

func (f consentFlag) confirm(ctx context.Context, action string) error {
	if f.Yes {
		return nil
	}
	// With the output sent elsewhere, the question would be answered unseen.
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		return fmt.Errorf("there is no terminal to ask on; pass --yes to %s", action)
	}
	fmt.Printf("Type yes to %s: ", action)
	answered := make(chan string, 1)
	go func() { // A read cannot be cancelled, so after Ctrl-C this ends with the process.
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
