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
	Rows  []transactionRow
	Pager pager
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
	slices.SortFunc(rows, func(a, b transactionRow) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.ID, b.ID)) })
	body := transactionsPage{Pager: r.pager("page"), Cut: len(rows) == maxTransactions}
	body.Rows = cut(&body.Pager, rows)
	return page{template: "transactions", Title: "Open transactions", Body: body}, err
}
