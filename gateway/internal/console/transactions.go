package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
)

const maxTransactions = 1000

type transactionRow struct {
	*ledger.Transaction
	ID           string
	Age, Timeout time.Duration
}

type transactionsPage struct {
	Table table[transactionRow]
	Cut   bool
}

func (c *console) transactions(ctx context.Context, r request) (page, error) {
	open, err := c.Store.Transactions.Ongoing(ctx, maxTransactions)
	if err != nil {
		return page{}, err
	}
	now, err := c.Store.Now(ctx)
	var rows []transactionRow
	for id, t := range open {
		rows = append(rows, transactionRow{t, id, time.Duration(now-t.StartedAt) * time.Millisecond, time.Duration(t.TimeoutMs) * time.Millisecond})
	}
	slices.SortFunc(rows, func(a, b transactionRow) int { return cmp.Compare(a.ID, b.ID) })
	body := transactionsPage{Cut: len(rows) == maxTransactions}
	body.Table = newTable(r, listing{noun: "transactions", order: "-open-for"}, rows,
		textColumn("Transactional id", func(t transactionRow) string { return t.ID }),
		numberColumn("Producer", func(t transactionRow) int64 { return int64(t.Producer) }),
		numberColumn("Epoch", func(t transactionRow) int64 { return int64(t.Epoch) }),
		numberColumn("Open for", func(t transactionRow) time.Duration { return t.Age }),
		numberColumn("Timeout", func(t transactionRow) time.Duration { return t.Timeout }),
		numberColumn("Partitions", func(t transactionRow) int { return len(t.Partitions) }),
		numberColumn("Groups", func(t transactionRow) int { return len(t.Groups) }))
	return page{template: "transactions", Title: "Open transactions", Refresh: true, Body: body}, err
}
