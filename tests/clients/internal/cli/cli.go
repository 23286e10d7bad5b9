// Package cli is the command line that the client programs share, so that one test can drive any of them.
// The Python, Java and KafkaJS drivers follow it too, and the first two take their library's settings as --set NAME=VALUE.
// A driver leaves every setting at its default, but for those that a subcommand's description calls for.
// The Go programs are a module of their own to keep their libraries out of Silt's dependencies.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

// A Client has a method for each subcommand, which returns the first error that its library reports.
// The context ends at SIGTERM.
type Client interface {
	Produce(context.Context, Produce) error
	Read(context.Context, Read) error
	Consume(context.Context, Consume) error
	Copy(context.Context, Copy) error
	Admin(context.Context, Admin) error
}

// Target is the flags of every subcommand.
type Target struct {
	Brokers []string `required:"" help:"HOST:PORT of one or more brokers."`
	Topic   string   `required:"" help:"The topic to use."`
}

// Read is the subcommand that prints a partition's committed records with Print.
type Read struct {
	Target
	Partition  int32 `help:"The partition to read."`
	Records    uint  `required:"" help:"Exit after this many."`
	Since      int64 `help:"Seek to this time, in Unix milliseconds. The other languages' drivers require it."`
	FetchBytes int32 `help:"How much a fetch asks for (sarama and kafka-go)."`
}

// Consume is the subcommand that prints a topic's committed records, as Produce takes them, and commits its offsets.
// At SIGTERM it leaves its group and exits 0.
type Consume struct {
	Target
	Group string `required:"" help:"The group to join. A new one reads from the start."`
}

// Copy is the subcommand that copies the values of a topic's committed records to another.
// Each has a transaction of its own, which also commits the group's offset.
type Copy struct {
	Consume
	To              string `required:"" help:"The topic to write."`
	TransactionalID string `required:"" help:"The producer's."`
	Records         uint   `required:"" help:"Exit after this many."`
}

// Admin is the subcommand that does this, in order:
//
//  1. It prints the topic's number of partitions, from a list of all topics, then a tab and its retention.ms.
//  2. It adds a partition to the topic, and sets its retention.ms to -1.
//  3. It creates TOPIC-new with 2 partitions, 3 replicas and cleanup.policy=compact.
//  4. It deletes TOPIC-old.
type Admin struct{ Target }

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
		Produce Produce       `cmd:"" help:"Write the lines of the input."`
		Read    Read          `cmd:"" help:"Print a partition's committed records."`
		Consume Consume       `cmd:"" help:"Print a topic's committed records as a member of a group."`
		Copy    Copy          `cmd:"" help:"Copy records to another topic in transactions."`
		Admin   Admin         `cmd:"" help:"Describe, change, create and delete topics."`
	}
	command := kong.Parse(&args)
	limited, cancel := context.WithTimeout(context.Background(), args.Timeout)
	defer cancel()
	ctx, stop := signal.NotifyContext(limited, syscall.SIGTERM)
	defer stop()

	var err error
	switch command.Command() {
	case "produce":
		err = client.Produce(ctx, args.Produce)
	case "read":
		err = client.Read(ctx, args.Read)
	case "consume":
		err = client.Consume(ctx, args.Consume)
	case "copy":
		err = client.Copy(ctx, args.Copy)
	case "admin":
		err = client.Admin(ctx, args.Admin)
	}
	command.FatalIfErrorf(errors.Join(err, limited.Err()))
}
