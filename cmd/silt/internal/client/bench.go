package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/load"
)

// maxBenchRecord is the largest value that fits, with its key and a batch's header, in Kafka's default limit on a batch.
const maxBenchRecord = 976 << 10

// BenchCommand is silt bench.
type BenchCommand struct {
	Duration    time.Duration `default:"30s" help:"How long to send. Ctrl-C ends it sooner, with the figures so far."`
	Rate        int64         `placeholder:"N" help:"Records a second (as many as are taken). Set it to measure latency."`
	RecordBytes cli.ByteSize  `default:"1KiB" help:"The size of a record's value, which does not compress."`
	Linger      time.Duration `default:"10ms" help:"How long the producer waits to fill a batch."`
	NoConsumer  bool          `help:"Only produce."`
	JSON        bool          `name:"json" help:"Print the result as JSON."`

	Topic      string            `placeholder:"NAME" help:"A topic to create for the run and to delete after it (silt-bench- and random letters)."`
	Partitions int32             `default:"16" help:"Its partitions."`
	Config     map[string]string `placeholder:"KEY=VALUE" help:"Its configs, such as durability=object, with semicolons between."`

	Connection connectionFlags `embed:"" group:"Connection"`
}

// Validate checks the flags. Kong calls it before Run.
func (c *BenchCommand) Validate() error {
	switch {
	case c.Duration <= 0 || c.Partitions < 1:
		return errors.New("--duration and --partitions must be positive")
	case c.Rate < 0 || c.Linger < 0:
		return errors.New("--rate and --linger cannot be negative")
	case c.RecordBytes < 1 || c.RecordBytes > maxBenchRecord:
		return fmt.Errorf("--record-bytes must be from 1 to %s", humanize.IBytes(maxBenchRecord))
	}
	return nil
}

// Run creates a topic, sends records through it, prints the figures and deletes the topic.
func (c *BenchCommand) Run(ctx context.Context) (err error) {
	client, options, err := c.Connection.endpoint().connect(ctx, kgo.ProducerLinger(c.Linger))
	if err != nil {
		return err
	}
	defer client.Close()

	// A signal ends only the sending. The rest runs under lasting, so that the figures are complete and the topic is deleted.
	lasting, admin := context.WithoutCancel(ctx), kadm.NewClient(client)
	topic := cmp.Or(strings.TrimSpace(c.Topic), "silt-bench-"+strings.ToLower(rand.Text()[:8]))
	if _, err := createTopic(lasting, admin, topic, c.Partitions, c.Config); errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("topic %q exists; give --topic a new name, since the topic is deleted afterwards", topic)
	} else if err != nil {
		return err
	}
	defer func() {
		// Silt keeps a deleted topic's records for hours, so drop them first. If that is refused, they only go later.
		if ends, failed := admin.ListEndOffsets(lasting, topic); failed == nil {
			_, _ = admin.DeleteRecords(lasting, ends.Offsets())
		}
		if _, failed := admin.DeleteTopic(lasting, topic); failed != nil {
			err = errors.Join(err, fmt.Errorf("topic %s is left, since it could not be deleted: %w", topic, failed))
		}
	}()
	if err := load.AwaitTopic(ctx, admin, topic, c.Partitions); err != nil {
		return fmt.Errorf("wait for topic %s: %w", topic, err)
	}

	fmt.Fprintf(os.Stderr, "Sending records of %s to %d partitions of %s for %v.\n", humanize.IBytes(uint64(c.RecordBytes)), c.Partitions, topic, c.Duration)
	sending, stop := context.WithTimeout(ctx, c.Duration)
	defer stop()
	report, err := load.Load{
		Options: options, Topic: topic, Records: load.NewRecords(math.MaxInt64, int64(c.RecordBytes)),
		PerSecond: c.Rate, NoConsumer: c.NoConsumer, Progress: c.printProgress,
	}.Run(lasting, sending)
	if err != nil {
		return err
	}
	return c.printResult(report)
}

func (c *BenchCommand) printProgress(r load.Report) {
	side := func(f load.Figures) string {
		return fmt.Sprintf("%9s/s %7.1f MiB/s  p99 %7.1f ms", humanize.Comma(int64(math.Round(f.PerSecond))), f.MiBPerSecond, f.P99)
	}
	line := fmt.Sprintf("%6v  acknowledged %s", r.Elapsed.Round(time.Second), side(r.Acknowledged))
	if !c.NoConsumer {
		line += "   read " + side(r.Read)
	}
	fmt.Fprintln(os.Stderr, line)
}

func (c *BenchCommand) printResult(r load.Report) error {
	if c.JSON {
		return json.NewEncoder(os.Stdout).Encode(r)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	row := func(name string, f load.Figures) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%.1f\t%.1f\t%.1f\t%.1f\t%.1f\t\n",
			name, humanize.Comma(f.Records), humanize.Comma(int64(math.Round(f.PerSecond))), f.MiBPerSecond, f.P50, f.P99, f.P999, f.Max)
	}
	fmt.Fprintln(table, "\n\trecords\ta second\tMiB/s\tp50 ms\tp99 ms\tp99.9 ms\tmax ms\t")
	row("acknowledged", r.Acknowledged)
	if !c.NoConsumer {
		row("read", r.Read)
	}
	if c.Rate == 0 {
		fmt.Fprintln(table, "\nAt full speed the times are mostly waits in the client's queue. Set --rate to measure latency.")
	}
	return table.Flush()
}
