// Command producer writes each line of its input to a topic.
//
//	seq 10 | go run ./examples/producer -topic numbers
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	brokers := flag.String("brokers", "localhost:9092", "the gateways' addresses, separated by commas")
	topic := flag.String("topic", "example", "the topic to write to")
	flag.Parse()

	// The first signal stops the reading. A second one is no longer caught, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := produce(ctx, strings.Split(*brokers, ","), *topic); err != nil {
		log.Fatal(err)
	}
}

func produce(ctx context.Context, brokers []string, topic string) error {
	// The client is idempotent by default, so its retries write nothing twice.
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...),
		kgo.DefaultProduceTopic(topic),
		kgo.AllowAutoTopicCreation(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), // Not every consumer can read snappy, the default.
		kgo.RecordDeliveryTimeout(time.Minute),
	)
	if err != nil {
		return err
	}
	defer client.Close()

	// Produce does not wait, so many records share one trip to the bucket. A line that was read is sent even after a signal.
	sent := kgo.AbortingFirstErrPromise(client)
	lines := make(chan string)
	input := bufio.NewScanner(os.Stdin)
	go func() { // A read from a terminal cannot be interrupted, so nothing waits for this goroutine.
		defer close(lines)
		for input.Scan() {
			lines <- input.Text()
		}
	}()
	for {
		select {
		case line, more := <-lines:
			if !more {
				return errors.Join(input.Err(), sent.Err())
			}
			client.Produce(context.WithoutCancel(ctx), kgo.StringRecord(line), sent.Promise())
		case <-ctx.Done():
			return sent.Err() // Err waits until every record has been answered.
		}
	}
}
