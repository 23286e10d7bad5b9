// Package cli is the command line that the client programs share, so that one test can drive any of them.
// They are a module of their own to keep their libraries out of Silt's dependencies.
package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/alecthomas/kong"
)

// A Client has a method for each subcommand. It returns the first error that its library reports.
type Client interface {
	Read(context.Context, Read) error
}

// Cluster is the flags of every subcommand.
type Cluster struct {
	Brokers []string `required:"" help:"HOST:PORT of one or more brokers."`
}

// Read is the subcommand that prints a partition's first committed records.
type Read struct {
	Cluster
	Topic      string `required:"" help:"The topic to read."`
	Partition  int32  `help:"The partition to read."`
	Records    uint   `required:"" help:"Exit after this many."`
	FetchBytes int32  `default:"1048576" help:"How much a fetch asks for."`
}

// Run is called by kong.
func (r Read) Run(ctx context.Context, client Client) error { return client.Read(ctx, r) }

// Print writes a record as Kafka's console consumer does, with NULL for a null value.
func Print(offset int64, key, value []byte) {
	if value == nil {
		value = []byte("NULL")
	}
	fmt.Printf("Offset:%d\t%s\t%s\n", offset, key, value)
}

// Main runs the subcommand that the arguments name, and exits 1 if it fails.
func Main(client Client) {
	var args struct {
		Timeout time.Duration `default:"5m" help:"Give up after this long."`
		Read    Read          `cmd:"" help:"Print a partition's first committed records."`
	}
	command := kong.Parse(&args, kong.BindTo(client, (*Client)(nil)))
	ctx, cancel := context.WithTimeout(context.Background(), args.Timeout)
	defer cancel()
	command.BindTo(ctx, (*context.Context)(nil))
	command.FatalIfErrorf(command.Run())
}
