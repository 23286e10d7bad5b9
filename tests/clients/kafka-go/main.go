// Command kafka-go uses a cluster through Segment's kafka-go, for tests/compat.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/silt/silt/tests/clients/internal/cli"
)

func main() { cli.Main(client{}) }

type client struct{}

// Read also prints transactions' markers and aborted records, which kafka-go's Reader does not tell from others.
func (client) Read(ctx context.Context, args cli.Read) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: args.Brokers, Topic: args.Topic, Partition: int(args.Partition),
		IsolationLevel: kafka.ReadCommitted, MaxBytes: int(args.FetchBytes),
		MaxWait: 2 * time.Second, // Close waits for the fetch that is under way.
		// The Reader only logs most errors, and tries again.
		ErrorLogger: kafka.LoggerFunc(func(format string, values ...any) { fail(fmt.Errorf(format, values...)) }),
	})
	defer reader.Close()

	for range args.Records {
		message, err := reader.ReadMessage(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
		cli.Print(message.Offset, message.Key, message.Value)
	}
	return nil
}
