package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/term"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/lines"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
)

// ProduceCommand is silt produce.
type ProduceCommand struct {
	Topic string `arg:"" help:"The topic. If it is missing, it is created where the cluster does that on first use."`
	File  string `arg:"" optional:"" help:"The file to read (standard input)."`

	formatFlags
	Key       *string  `xor:"key" placeholder:"TEXT" help:"The key of every record."`
	Header    []string `sep:"none" placeholder:"KEY=VALUE" help:"A header for every record. It can be repeated."`
	Partition *int32   `placeholder:"N" help:"Send every record to this partition, whatever its key."`

	Compression string `default:"none" enum:"none,gzip,snappy,lz4,zstd" placeholder:"CODEC" help:"Compress with gzip, snappy, lz4 or zstd, which every consumer must then support (${default})."`
	encodingFlags

	schemaClientFlags
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// Validate checks the flags. Kong calls it before Run.
func (c *ProduceCommand) Validate() error {
	for _, header := range c.Header {
		if strings.Index(header, "=") < 1 {
			return fmt.Errorf("--header takes KEY=VALUE, not %q", header)
		}
	}
	return c.validateEncoding()
}

// Run sends each line of the input as a record, and says how many were acknowledged.
func (c *ProduceCommand) Run(ctx context.Context, k *kafka) error {
	input, err := c.open()
	if err != nil {
		return err
	}
	format, err := c.encodingFormat(ctx, k) // A wrong subject must not leave a new topic behind.
	if err != nil {
		return err
	}
	partitions, err := c.findOrCreate(ctx, k)
	if err == nil && c.Partition != nil {
		err = topic.CheckPartition(c.Topic, partitions, *c.Partition)
	}
	if err != nil {
		return err
	}
	write := topic.Write{
		Options: k.options, Name: c.Topic, Partitions: partitions,
		BatchBytes: topic.BatchBytes(ctx, k.admin, c.Topic), Compression: codecs[c.Compression],
	}
	typed := term.IsTerminal(int(input.Fd()))
	if typed {
		fmt.Fprintln(os.Stderr, "Each line that you type is sent as a record. Ctrl-D ends.")
	}
	tally, err := write.Run(ctx, c.withFlags(format.Read(input, write.MaxLineBytes())))
	switch unsure := tally.Sent - tally.Acknowledged; {
	case unsure > 0:
		return fmt.Errorf("%w\nAcknowledged: %s. Not acknowledged, and perhaps not stored: %d. No more lines were sent", err, cli.Count(tally.Acknowledged, "record"), unsure)
	case err != nil && (!typed || !errors.Is(err, topic.ErrInterrupted)): // At a terminal, Ctrl-C is no error.
		return fmt.Errorf("%w\nAcknowledged: %s. No more lines were sent", err, cli.Count(tally.Acknowledged, "record"))
	}
	fmt.Fprintf(os.Stderr, "Sent %s to %s.\n", cli.Count(tally.Acknowledged, "record"), c.Topic)
	return nil
}

func (c *ProduceCommand) open() (*os.File, error) {
	if c.File == "" || c.File == "-" {
		return os.Stdin, nil
	}
	file, err := os.Open(c.File)
	if err != nil {
		return nil, fmt.Errorf("%w; records come from a file or from standard input, as in: echo hello | silt produce TOPIC", err)
	}
	return file, nil
}

// findOrCreate returns the topic's number of partitions. If the topic is missing, it asks the cluster to create it.
func (c *ProduceCommand) findOrCreate(ctx context.Context, k *kafka) (int, error) {
	detail, err := topic.Lookup(ctx, k.admin, c.Topic)
	if !errors.Is(err, topic.ErrMissing) {
		return len(detail.Partitions), err
	}
	partitions, err := topic.AutoCreate(ctx, k.client, c.Topic)
	if err == nil {
		fmt.Fprintf(os.Stderr, "Created topic %s with %s.\n", c.Topic, cli.Count(int64(partitions), "partition"))
	}
	return partitions, err
}

func (c *ProduceCommand) withFlags(input iter.Seq[lines.Line]) iter.Seq[lines.Line] {
	return func(yield func(lines.Line) bool) {
		for line := range input {
			if line.Err == nil {
				c.apply(line.Record)
			}
			if !yield(line) {
				return
			}
		}
	}
}

func (c *ProduceCommand) apply(r *kgo.Record) {
	if c.Key != nil {
		r.Key = []byte(*c.Key)
	}
	if c.Partition != nil {
		r.Partition = *c.Partition
	}
	for _, header := range c.Header {
		key, value, _ := strings.Cut(header, "=")
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	}
}
