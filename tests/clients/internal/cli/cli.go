// Package cli is the command line that the client programs share, so that one test can drive any of them.
// The Python and Java drivers follow it too, and take their library's settings as --set NAME=VALUE.
// The Go programs are a module of their own to keep their libraries out of Silt's dependencies.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

// A Client has a method for each subcommand that it supports, which is named after it and takes a context and
// its flags. It returns the first error that its library reports.
type Client any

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
func (r Read) Run(ctx context.Context, client Client) error {
	if c, ok := client.(interface {
		Read(context.Context, Read) error
	}); ok {
		return c.Read(ctx, r)
	}
	return errors.ErrUnsupported
}

// Produce is the subcommand that writes its input, idempotently, and exits once all of it is acknowledged.
// Each line is a partition, a tab and a value. With a transactional id, an empty line commits.
type Produce struct {
	Cluster
	Topic           string `required:"" help:"The topic to write."`
	TransactionalID string `help:"Write in transactions."`
}

// Run is called by kong.
func (p Produce) Run(ctx context.Context, client Client) error {
	if c, ok := client.(interface {
		Produce(context.Context, Produce) error
	}); ok {
		return c.Produce(ctx, p)
	}
	return errors.ErrUnsupported
}

// Follow does what each line of the input says.
func (p Produce) Follow(send func(partition int32, value []byte) error, commit func() error) error {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		var err error
		if field, value, _ := strings.Cut(lines.Text(), "\t"); lines.Text() != "" {
			var partition int64
			if partition, err = strconv.ParseInt(field, 10, 32); err == nil {
				err = send(int32(partition), []byte(value))
			}
		} else if p.TransactionalID != "" {
			err = commit()
		}
		if err != nil {
			return err
		}
	}
	return lines.Err()
}

// Consume is the subcommand that prints a topic's committed records, as Produce takes them, until it is killed.
type Consume struct {
	Cluster
	Topic string `required:"" help:"The topic to read."`
	Group string `required:"" help:"The group to join. A new one reads from the start."`
}

// Run is called by kong.
func (c Consume) Run(ctx context.Context, client Client) error {
	if consumer, ok := client.(interface {
		Consume(context.Context, Consume) error
	}); ok {
		return consumer.Consume(ctx, c)
	}
	return errors.ErrUnsupported
}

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
		Produce Produce       `cmd:"" help:"Write the lines of the input."`
		Consume Consume       `cmd:"" help:"Print a topic's committed records as a member of a group."`
	}
	command := kong.Parse(&args, kong.BindTo(client, (*Client)(nil)))
	ctx, cancel := context.WithTimeout(context.Background(), args.Timeout)
	defer cancel()
	command.BindTo(ctx, (*context.Context)(nil))
	command.FatalIfErrorf(command.Run())
}
