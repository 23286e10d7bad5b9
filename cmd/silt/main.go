// Command silt is a log service that speaks the Kafka protocol and keeps its records in an object store.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client"
	"github.com/silt/silt/cmd/silt/internal/mirroring"
	"github.com/silt/silt/cmd/silt/internal/operator"
	"github.com/silt/silt/cmd/silt/internal/server"
	"github.com/silt/silt/internal/show"
)

// commandLine declares silt's commands to kong, in the order in which the help lists them.
type commandLine struct {
	Dev       server.DevCommand       `cmd:"" help:"Run everything on this machine: Postgres, a folder as the bucket, gateways and a compactor."`
	Gateway   server.GatewayCommand   `cmd:"" help:"Serve Kafka clients."`
	Compactor server.CompactorCommand `cmd:"" help:"Merge segments, enforce retention, compact keys and delete garbage."`
	Mirror    mirroring.Command       `cmd:"" help:"Copy topics from Kafka or another Silt with every offset kept, and promote them."`
	Migrate   operator.MigrateCommand `cmd:"" help:"Bring the Postgres schema up to date."`
	NodeZone  server.NodeZoneCommand  `cmd:"" help:"Write a Kubernetes node's zone to a file. The chart runs this before Kubernetes 1.35."`

	Topics  client.TopicsCommand  `cmd:"" help:"List, create, describe, alter, trim, delete and undelete topics."`
	Produce client.ProduceCommand `cmd:"" help:"Send each line of a file, or of standard input, as a record."`
	Consume client.ConsumeCommand `cmd:"" help:"Print a topic's records, one on each line."`
	Groups  client.GroupsCommand  `cmd:"" help:"List groups, show their lag, move their offsets, configure and delete them."`
	Schemas client.SchemasCommand `cmd:"" help:"List, show, register, check and delete schemas, and import another registry."`
	Bench   client.BenchCommand   `cmd:"" help:"Measure the throughput and latency of Silt, or of any Kafka cluster."`

	Cluster      client.ClusterCommand      `cmd:"" help:"Show the gateways and their health, or the busiest topics and clients."`
	Users        client.UsersCommand        `cmd:"" help:"List, create and delete users, and change their passwords."`
	ACLs         client.ACLsCommand         `cmd:"" name:"acls" help:"Allow a user what it needs, take that back, and list who may do what."`
	Quotas       client.QuotasCommand       `cmd:"" help:"Limit how fast users and clients may produce and consume."`
	Transactions client.TransactionsCommand `cmd:"" help:"List, describe and abort transactions."`

	Restore  operator.RestoreCommand  `cmd:"" help:"Make the database again from the bucket, after Postgres was lost or put back from a backup."`
	Check    operator.CheckCommand    `cmd:"" help:"Audit a live cluster, its bucket against Postgres. Exits 1 on damage."`
	Inspect  operator.InspectCommand  `cmd:"" help:"Print what a segment or an archive object holds."`
	Segments operator.SegmentsCommand `cmd:"" help:"List the segments that the bucket does not have yet, or give one up."`
	Tables   operator.TablesCommand   `cmd:"" help:"List the Iceberg tables, or drop one."`

	Help       cli.HelpCommand       `cmd:"" help:"Print what a command does, and its flags."`
	Version    cli.VersionCommand    `cmd:"" help:"Print the version."`
	Completion cli.CompletionCommand `cmd:"" help:"Print the script that makes a shell complete silt's commands and flags."`

	cli.LogFlags
	ShowVersion cli.VersionFlag `name:"version" env:"-" help:"Print the version."`
}

func newParser(c *commandLine) *kong.Kong {
	return kong.Must(c, kong.Name("silt"), kong.DefaultEnvars("SILT"), kong.Vars{"broker": cli.DefaultBroker}, cli.Durations(),
		kong.ConfigureHelp(kong.HelpOptions{NoExpandSubcommands: true}),
		kong.Description("Silt speaks the Kafka protocol, keeps records in an object store and orders them in Postgres."))
}

func main() {
	var c commandLine
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	parser := newParser(&c)
	kongplete.Complete(parser)
	command := cli.Start(parser, &c.LogFlags)
	if err := command.Run(c.LogFlags); errors.Is(err, cli.ErrDryRun) {
		fmt.Fprintln(os.Stderr, "This is a dry run, so nothing has changed.")
	} else if err != nil {
		report(command, err, c.LogFlags)
		os.Exit(1)
	}
}

// report prints a command's error. It escapes control characters, since the error may quote a broker or another client.
func report(command *kong.Context, err error, logs cli.LogFlags) {
	if logs.LogsJSON() {
		slog.Error("silt has failed", "err", err)
		return
	}
	text := "silt: " + err.Error()
	if client.Denied(err) {
		text += "\n" + client.Advice(command)
	}
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintln(os.Stderr, show.Line(line))
	}
}
