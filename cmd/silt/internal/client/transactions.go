package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/show"
)

// TransactionsCommand is silt transactions.
type TransactionsCommand struct {
	List     listTransactionsCommand    `cmd:"" default:"withargs" help:"List the transactional ids. Open transactions come first, from the oldest."`
	Describe describeTransactionCommand `cmd:"" help:"Show a transaction, and the offset at which it holds up each partition's readers."`
	Abort    abortTransactionCommand    `cmd:"" help:"Abort an open transaction, and fence its producer."`

	clientFlags
}

const (
	ongoing = "Ongoing"
	// abortWait is how long Kafka may take to write an abort's markers. Silt has written them when it answers.
	abortWait = 30 * time.Second
)

type transaction struct {
	ID        string     `json:"transactional_id"`
	State     string     `json:"state"`
	Producer  int64      `json:"producer_id"`
	Epoch     int16      `json:"producer_epoch"`
	TimeoutMs int32      `json:"timeout_ms"`
	OpenSince *time.Time `json:"open_since"`
	Topics    []string   `json:"topics"`
}

func newTransaction(d kadm.DescribedTransaction) transaction {
	t := transaction{d.TxnID, d.State, d.ProducerID, d.ProducerEpoch, d.TimeoutMillis, nil, append([]string{}, d.Topics.Topics()...)}
	slices.Sort(t.Topics)
	if d.State == ongoing {
		t.OpenSince = new(time.UnixMilli(d.StartTimestamp).UTC())
	}
	return t
}

func transactionTable(transactions ...transaction) *show.Table {
	table := show.NewTable("TRANSACTIONAL-ID", "STATE", "OPEN-FOR", "TIMEOUT", "PRODUCER", "EPOCH", "TOPICS")
	for _, t := range transactions {
		age := "-"
		if t.OpenSince != nil {
			age = roughAge(max(0, time.Since(*t.OpenSince)))
		}
		table.Row(t.ID, t.State, age, exactly(int64(t.TimeoutMs), timeUnits), t.Producer, t.Epoch, cmp.Or(strings.Join(t.Topics, ","), "-"))
	}
	return table
}

type listTransactionsCommand struct {
	Open bool `help:"Only the open transactions."`
	cli.JSONFlag
}

func (c *listTransactionsCommand) Run(ctx context.Context, k *kafka) error {
	described, err := k.admin.DescribeTransactions(ctx)
	if err != nil {
		return fmt.Errorf("list the transactions: %w", err)
	}
	var open, others []transaction
	for _, d := range described.Sorted() {
		switch {
		case errors.Is(d.Err, kerr.TransactionalIDNotFound): // It has expired since it was listed.
		case d.Err != nil:
			return fmt.Errorf("transactional id %q: %w", d.TxnID, d.Err)
		case d.State == ongoing:
			open = append(open, newTransaction(d))
		case !c.Open:
			others = append(others, newTransaction(d))
		}
	}
	slices.SortStableFunc(open, func(a, b transaction) int { return a.OpenSince.Compare(*b.OpenSince) })
	list := slices.Concat(open, others)
	return cli.PrintList(c.JSONFlag, list, transactionTable(list...), "There are no such transactions, or none that this user may describe.")
}

type transactionArgument struct {
	ID string `arg:"" name:"id" help:"The transactional id."`
}

func (a transactionArgument) describe(ctx context.Context, k *kafka) (kadm.DescribedTransaction, error) {
	if a.ID == "" {
		return kadm.DescribedTransaction{}, errors.New("a transactional id cannot be empty")
	}
	described, err := k.admin.DescribeTransactions(ctx, a.ID)
	d := described[a.ID]
	if err = cmp.Or(err, d.Err); errors.Is(err, kerr.TransactionalIDNotFound) {
		return d, fmt.Errorf("there is no transactional id %q; silt transactions lists them", a.ID)
	}
	return d, failedTo(fmt.Sprintf("describe transactional id %q", a.ID), err)
}

type describeTransactionCommand struct {
	transactionArgument
	cli.JSONFlag
}

type heldPartition struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	FirstOffset *int64 `json:"first_offset"` // Nil if the transaction has written nothing there, or the user may not read the topic.
}

func (c *describeTransactionCommand) Run(ctx context.Context, k *kafka) error {
	d, err := c.describe(ctx, k)
	if err != nil {
		return err
	}
	t, partitions, table := newTransaction(d), []heldPartition{}, show.NewTable("TOPIC", "PARTITION", "FIRST-OFFSET")
	for _, name := range t.Topics {
		producers, err := k.admin.DescribeProducers(ctx, kadm.TopicsSet{name: d.Topics[name]})
		if err != nil && !Denied(err) {
			return topic.Explain(name, err)
		}
		for _, p := range slices.Sorted(maps.Keys(d.Topics[name])) {
			held := heldPartition{Topic: name, Partition: p}
			if producer, wrote := producers[name].Partitions[p].ActiveProducers[d.ProducerID]; wrote {
				held.FirstOffset = known(producer.CurrentTxnStartOffset)
			}
			partitions = append(partitions, held)
			table.Row(name, p, held.FirstOffset)
		}
	}
	tables := []*show.Table{transactionTable(t)}
	if len(partitions) > 0 {
		tables = append(tables, table)
	}
	return c.Print(struct {
		transaction
		Partitions []heldPartition `json:"partitions"`
	}{t, partitions}, tables...)
}

type abortTransactionCommand struct {
	transactionArgument
	cli.ConsentFlag
}

var errEndedMeanwhile = errors.New("the transaction has ended meanwhile, and any later one is left alone; silt transactions describe shows the state")

func (c *abortTransactionCommand) Run(ctx context.Context, k *kafka) error {
	shown, err := c.describe(ctx, k)
	if err != nil {
		return err
	}
	if shown.State != ongoing {
		return fmt.Errorf("transactional id %q has no open transaction; its state is %s", c.ID, shown.State)
	}
	if err := transactionTable(newTransaction(shown)).Print(os.Stdout); err != nil {
		return err
	}
	fmt.Println("Its records and offsets will never be committed. If its producer still runs, that gets a fatal error and must be started again.")
	if err := c.Confirm(ctx, "abort it"); err != nil {
		return fmt.Errorf("the transaction is left open: %w", err)
	}
	// The question may have been on the screen for long, and the producer may have gone on to another transaction. Silt checks that
	// again as it fences, but Kafka does not.
	now, err := c.describe(ctx, k)
	if err != nil {
		return err
	}
	if now.State != ongoing || now.StartTimestamp != shown.StartTimestamp || now.ProducerEpoch != shown.ProducerEpoch {
		return errEndedMeanwhile
	}
	if err := k.fence(ctx, shown); errors.Is(err, kerr.InvalidTxnState) {
		return errEndedMeanwhile
	} else if err != nil {
		return fmt.Errorf("abort the transaction of %q: %w", c.ID, err)
	}
	fmt.Printf("Transactional id %s has no open transaction now, and its producer is fenced.\n", show.Name(c.ID))
	return nil
}

// fence takes a transactional id over, as a new producer would. That aborts its open transaction.
func (k *kafka) fence(ctx context.Context, t kadm.DescribedTransaction) error {
	ctx, cancel := context.WithTimeout(ctx, abortWait)
	defer cancel()
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &t.TxnID, t.TimeoutMillis
	req.UnknownTags.Set(ledger.AbortTag, strconv.AppendInt(nil, t.StartTimestamp, 10))
	for {
		resp, err := req.RequestWith(ctx, k.client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(resp.ErrorCode); !errors.Is(err, kerr.ConcurrentTransactions) || !pause.For(ctx, 100*time.Millisecond) {
			return err
		}
	}
}
