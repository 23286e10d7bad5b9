package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
)

// Start parses the process's arguments and starts its log, or exits if they are wrong. logs must be a part of the parser's grammar.
//
// The command that it returns runs under a context which the first SIGINT or SIGTERM cancels, so that a server drains. A second
// signal is no longer caught, and ends the process.
func Start(parser *kong.Kong, logs *LogFlags) *kong.Context {
	unsetEmptyVariables()
	command, err := parser.Parse(os.Args[1:])
	err = WithoutStrayArgument(err)
	if guessed := GuessLogFlags(os.Args[1:]); err != nil && guessed.LogsJSON() {
		guessed.StartLog(os.Stderr)
		slog.Error("the command line is wrong", "err", err)
		os.Exit(UsageStatus)
	}
	parser.FatalIfErrorf(err)
	logs.StartLog(os.Stderr)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	command.BindTo(ctx, (*context.Context)(nil))
	return command
}

// unsetEmptyVariables makes an empty SILT_ variable count as unset. Templates and scripts leave a variable empty when they have no
// value for it.
func unsetEmptyVariables() {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SILT_") && value == "" {
			_ = os.Unsetenv(name) // It cannot fail on Linux or macOS.
		}
	}
}
