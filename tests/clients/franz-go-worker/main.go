// Command franz-go-worker is a member of a share group, for tests/compat. The Java and Python workers do the same.
//
// Its arguments are the brokers, the topic and the group. It prints each record's value and delivery count, and then does what the
// value begins with: "accept", "reject", "release", or "retry", which is to release the first delivery and accept the second.
// It fails if an acknowledgement does. At SIGTERM it leaves its group and exits 0.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if err := work(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func work(brokers, topic, group string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.ConsumeTopics(topic), kgo.ShareGroup(group),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			if err := results.Error(); err != nil {
				log.Fatal(err)
			}
		}))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			fmt.Printf("%s\t%d\n", r.Value, r.DeliveryCount())
			r.Ack(verdict(r))
		}
	}
}

func verdict(r *kgo.Record) kgo.AckStatus {
	switch order, _, _ := strings.Cut(string(r.Value), "-"); {
	case order == "reject":
		return kgo.AckReject
	case order == "release", order == "retry" && r.DeliveryCount() == 1:
		return kgo.AckRelease
	}
	return kgo.AckAccept
}
