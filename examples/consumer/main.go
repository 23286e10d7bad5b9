// Command consumer prints a topic's records as a member of a group. It commits only what it has printed,
// so a crash may repeat records but never skips one. Start several, and they share the partitions.
//
//	go run ./examples/consumer -topic numbers -group printers
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxBatch keeps the work between two polls short, because a rebalance waits for it.
const maxBatch = 1000

func main() {
	brokers := flag.String("brokers", "localhost:9092", "the gateways' addresses, separated by commas")
	topic := flag.String("topic", "example", "the topic to read")
	group := flag.String("group", "example", "the consumer group to join")
	flag.Parse()

	// The first signal lets the batch finish. A second one is no longer caught, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := consume(ctx, strings.Split(*brokers, ","), *topic, *group); err != nil {
		log.Fatal(err)
	}
}

func consume(ctx context.Context, brokers []string, topic, group string) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...),
		kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), // The default includes aborted transactions.
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(), // No partition moves between a poll and its commit.
	)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance() // Leaving the group hands the partitions over at once, not after a timeout.

	for {
		fetches := client.PollRecords(ctx, maxBatch)
		if ctx.Err() != nil {
			return nil
		}
		fetches.EachError(func(topic string, partition int32, err error) {
			log.Printf("fetch %s/%d: %v", topic, partition, err)
		})
		for record := range fetches.RecordsAll() {
			if err := process(record); err != nil {
				return err
			}
		}
		// A signal must not cancel the commit. If the commit fails, either the next one covers these records or they are read again.
		if err := client.CommitRecords(context.WithoutCancel(ctx), fetches.Records()...); err != nil {
			log.Printf("commit: %v", err)
		}
		client.AllowRebalance()
	}
}

func process(record *kgo.Record) error {
	_, err := fmt.Printf("partition %d, offset %d: %s\n", record.Partition, record.Offset, record.Value)
	return err
}
