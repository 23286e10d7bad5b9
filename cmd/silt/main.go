// Command silt is a log service that speaks the Kafka protocol and keeps its records in an object store.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/silt/silt/internal/show"
)

type cli struct {
	Dev       devCommand       `cmd:"" help:"Run everything on this machine: Postgres, a folder as the bucket, gateways and a compactor."`
	Gateway   gatewayCommand   `cmd:"" help:"Serve Kafka clients."`
	Compactor compactorCommand `cmd:"" help:"Merge segments, enforce retention, compact keys and delete garbage."`
	Migrate   migrateCommand   `cmd:"" help:"Bring the Postgres schema up to date."`
	NodeZone  nodeZoneCommand  `cmd:"" help:"Write a Kubernetes node's zone to a file. The chart runs this before Kubernetes 1.35."`

	Topics  topicsCommand  `cmd:"" help:"List, create, describe, grow and delete topics."`
	Produce produceCommand `cmd:"" help:"Send each line of a file, or of standard input, as a record."`
	Consume consumeCommand `cmd:"" help:"Print a topic's records, one on each line."`
	Groups  groupsCommand  `cmd:"" help:"List consumer groups, show their lag and move their offsets."`
	Bench   benchCommand   `cmd:"" help:"Measure the throughput and latency of Silt, or of any Kafka cluster."`

	Check          checkCommand          `cmd:"" help:"Audit a live cluster, its bucket against Postgres. Exits 1 on damage."`
	Inspect        inspectCommand        `cmd:"" help:"Print what a segment holds."`
	Segments       segmentsCommand       `cmd:"" help:"List the segments that the bucket does not have yet, or give one up."`
	ResumeDeletion resumeDeletionCommand `cmd:"" help:"Let the compactor delete again after Postgres was restored from a backup."`

	Version    versionCommand    `cmd:"" help:"Print the version."`
	Completion completionCommand `cmd:"" help:"Print the script that makes a shell complete silt's commands and flags."`

	LogLevel slog.Level `default:"info" help:"The least that is logged: debug, info, warn or error."`
}

func newParser(c *cli) *kong.Kong {
	return kong.Must(c, kong.Name("silt"), kong.DefaultEnvars("SILT"), kong.Vars{"broker": defaultBroker},
		kong.ConfigureHelp(kong.HelpOptions{NoExpandSubcommands: true}),
		kong.Description("Silt speaks the Kafka protocol, keeps records in an object store and orders them in Postgres."))
}

func main() {
	var c cli
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	unsetEmptyVariables()
	parser := newParser(&c)
	kongplete.Complete(parser)
	command, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(withoutStrayArgument(err))
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel})))

	// The first signal drains. A second one is no longer caught, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(); err != nil {
		report(err)
		os.Exit(1)
	}
}

// report escapes the error, which may quote a broker or another client.
func report(err error) {
	text := "silt: " + err.Error()
	if denied(err) {
		text += "\nNo ACL allows this. Add one, or log in as another --user."
	}
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintln(os.Stderr, show.Line(line))
	}
}

// unsetEmptyVariables makes an empty variable mean nothing, since that is how templates and scripts leave one that has no value.
func unsetEmptyVariables() {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SILT_") && value == "" {
			_ = os.Unsetenv(name) // It cannot fail on Linux or macOS.
		}
	}
}
