// Command uppercase copies one topic to another in capitals, exactly once: the copies and the group's offsets
// are committed in one transaction. Start several, each with an id of its own, and they share the partitions.
//
//	go run ./examples/uppercase -from lines -to capitals -id first
package main

import (
	"bytes"
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	maxBatch     = 1000 // It keeps a transaction well within its timeout.
	restartPause = time.Second
)

func main() {
	brokers := flag.String("brokers", "localhost:9092", "the gateways' addresses, separated by commas")
	from := flag.String("from", "lines", "the topic to read")
	to := flag.String("to", "capitals", "the topic to write to")
	group := flag.String("group", "uppercase", "the consumer group to join")
	id := flag.String("id", "first", "this instance's name, which no other in the group may have")
	timeout := flag.Duration("timeout", 40*time.Second, "how long a crashed instance keeps its partitions and its transaction")
	flag.Parse()

	// The first signal lets the transaction finish. A second one is no longer caught, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	err := run(ctx,
		kgo.SeedBrokers(strings.Split(*brokers, ",")...),
		kgo.ConsumeTopics(*from),
		kgo.ConsumerGroup(*group),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(*timeout),
		kgo.DefaultProduceTopic(*to),
		kgo.AllowAutoTopicCreation(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), // Not every consumer can read snappy, the default.
		kgo.TransactionalID(*group+"-"+*id),
		kgo.TransactionTimeout(*timeout),
	)
	if err != nil {
		log.Fatal(err)
	}
}

// run processes records until ctx ends, and replaces a session that fails, as one may when its coordinator dies during a commit.
// That is safe. The new session has the same transactional id, so it aborts the transaction that was left open, and resumes at the
// committed offsets.
func run(ctx context.Context, options ...kgo.Opt) error {
	for ctx.Err() == nil {
		session, err := kgo.NewGroupTransactSession(options...)
		if err != nil {
			return err
		}
		if err := process(ctx, session); err != nil {
			log.Printf("starting over: %v", err)
			time.Sleep(restartPause)
		}
		session.Close()
	}
	return nil
}

func process(ctx context.Context, session *kgo.GroupTransactSession) error {
	for {
		fetches := session.PollRecords(ctx, maxBatch)
		if ctx.Err() != nil {
			return nil
		}
		fetches.EachError(func(topic string, partition int32, err error) {
			log.Printf("fetch %s/%d: %v", topic, partition, err)
		})
		if err := transact(context.WithoutCancel(ctx), session, fetches.Records()); err != nil {
			return err
		}
	}
}

// transact writes the records' copies and commits their offsets, in one transaction. It aborts if a write fails or the group
// rebalances. The session then rewinds, and the records are read again.
func transact(ctx context.Context, session *kgo.GroupTransactSession, records []*kgo.Record) error {
	if err := session.Begin(); err != nil {
		return err
	}
	copies := make([]*kgo.Record, len(records))
	for i, record := range records {
		copies[i] = &kgo.Record{Key: record.Key, Value: bytes.ToUpper(record.Value)}
	}
	outcome := kgo.TryCommit
	if err := session.ProduceSync(ctx, copies...).FirstErr(); err != nil {
		log.Printf("produce: %v", err)
		outcome = kgo.TryAbort
	}
	committed, err := session.End(ctx, outcome)
	if err != nil {
		return err
	}
	if !committed {
		log.Printf("aborted a transaction of %d records", len(records))
	}
	return nil
}
