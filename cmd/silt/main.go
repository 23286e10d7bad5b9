// Command silt is a log service that speaks the Kafka protocol and keeps its records in an object store.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
)

type cli struct {
	Dev       devCommand       `cmd:"" help:"Run everything on this machine: Postgres, a folder as the bucket, gateways and a compactor."`
	Gateway   gatewayCommand   `cmd:"" help:"Serve Kafka clients."`
	Compactor compactorCommand `cmd:"" help:"Merge segments, enforce retention, compact keys and delete garbage."`
	Migrate   migrateCommand   `cmd:"" help:"Bring the Postgres schema up to date."`

	Bench benchCommand `cmd:"" help:"Measure the throughput and latency of Silt, or of any Kafka cluster."`

	Check          checkCommand          `cmd:"" help:"Audit a live cluster, its bucket against Postgres. Exits 1 on damage."`
	Inspect        inspectCommand        `cmd:"" help:"Print what a segment holds."`
	Segments       segmentsCommand       `cmd:"" help:"List the segments that the bucket does not have yet, or give one up."`
	ResumeDeletion resumeDeletionCommand `cmd:"" help:"Let the compactor delete again after Postgres was restored from a backup."`

	LogLevel slog.Level `default:"info" help:"The least that is logged: debug, info, warn or error."`
}

func main() {
	var c cli
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	parser := kong.Must(&c, kong.Name("silt"), kong.DefaultEnvars("SILT"),
		kong.Description("Silt speaks the Kafka protocol, keeps records in an object store and orders them in Postgres."))
	command, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(withoutStrayArgument(err))
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel})))

	// The first signal drains. A second one is no longer caught, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "silt:", err)
		os.Exit(1)
	}
}

// withoutStrayArgument keeps from the log what is often the rest of a password, or a URL that holds one.
func withoutStrayArgument(err error) error {
	failed, ok := errors.AsType[*kong.ParseError](err)
	if !ok || failed.Context == nil || failed.Context.Selected() == nil || !strings.HasPrefix(err.Error(), "unexpected argument") {
		return err
	}
	return errors.New("an argument belongs to no flag; put quotes around a value that has spaces")
}
