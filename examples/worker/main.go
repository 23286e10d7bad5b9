// Command worker takes jobs from a queue, one at a time, as a member of a share group. Start as many as you like, however few
// partitions the topic has. A job is a duration such as 200ms, and doing it is waiting for that long. Any other record is rejected,
// and goes to a dead-letter topic.
//
//	go run ./examples/worker -topic jobs -group workers
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// renewInterval is well below the 30 seconds after which a job's lock runs out, and another worker gets the job.
const renewInterval = 10 * time.Second

func main() {
	brokers := flag.String("brokers", "localhost:9092", "the gateways' addresses, separated by commas")
	topic := flag.String("topic", "example", "the topic that holds the jobs")
	group := flag.String("group", "workers", "the share group to join; its dead letters go to the topic dlq.GROUP")
	flag.Parse()

	// The first signal gives the current job back. A second one is no longer caught, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := work(ctx, strings.Split(*brokers, ","), *topic, *group); err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, brokers []string, topic, group string) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...),
		kgo.ShareGroup(group),
		kgo.ShareMaxRecords(1), kgo.ShareMaxRecordsStrict(), // Leave the other jobs to the other workers.
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			if err := results.Error(); err != nil {
				log.Printf("a job may be done twice: %v", err)
			}
		}),
	)
	if err != nil {
		return err
	}
	defer client.Close() // It sends the last acknowledgements, and leaves the group.
	if err := configure(ctx, client, group); err != nil {
		return fmt.Errorf("configure the group: %w", err)
	}
	client.AddConsumeTopics(topic)

	for ctx.Err() == nil {
		fetches := client.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			log.Printf("fetch: %v", err)
		}
		for job := range fetches.RecordsAll() {
			outcome := do(ctx, job)
			job.Ack(outcome)
			fmt.Printf("%s %q, delivery %d\n", outcome, job.Value, job.DeliveryCount())
		}
	}
	return nil
}

// do does a job, and returns what is to become of it.
func do(ctx context.Context, job *kgo.Record) kgo.AckStatus {
	length, err := time.ParseDuration(strings.TrimSpace(string(job.Value)))
	if err != nil {
		return kgo.AckReject // Trying again would not help.
	}
	fmt.Printf("begin %q\n", job.Value)
	for done := time.After(length); ; {
		select {
		case <-done:
			return kgo.AckAccept
		case <-ctx.Done():
			return kgo.AckRelease // Another worker gets it at once.
		case <-time.After(renewInterval):
			job.Ack(kgo.AckRenew)
		}
	}
}

// configure has the group begin with the oldest job, and gives it a dead-letter topic. An operator would do this once.
func configure(ctx context.Context, client *kgo.Client, group string) error {
	deadLetters := "dlq." + group
	_, err := kadm.NewClient(client).CreateTopic(ctx, 1, -1, map[string]*string{"errors.deadletterqueue.group.enable": new("true")}, deadLetters)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	req := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "share.auto.offset.reset", Value: new("earliest")},
			{Name: "errors.deadletterqueue.topic.name", Value: &deadLetters},
			{Name: "errors.deadletterqueue.copy.record.enable", Value: new("true")},
		},
	}}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
}
