package traffic

import (
	"cmp"
	"slices"

	"github.com/silt/silt/internal/price"
)

// Names say whose traffic something is: a topic's, a client's, or that of a client in a topic.
type Names struct {
	Topic     string `json:"topic,omitempty"`
	Principal string `json:"principal,omitempty"`
	ClientID  string `json:"client_id,omitempty"`
}

// Compare orders names alphabetically.
func (n Names) Compare(other Names) int {
	return cmp.Or(cmp.Compare(n.Topic, other.Topic), cmp.Compare(n.Principal, other.Principal), cmp.Compare(n.ClientID, other.ClientID))
}

// A Row is the traffic of one topic or one client.
type Row struct {
	Names
	Rate   Usage       `json:"per_second"` // The mean of the last 15 to 20 seconds.
	Total  Usage       `json:"total"`      // Since each gateway started, or last made room by forgetting this row.
	Billed price.Rates `json:"billed,omitzero"`
}

// Add adds another row's figures to this one's.
func (r *Row) Add(other *Row) {
	r.Rate.Add(&other.Rate)
	r.Total.Add(&other.Total)
	r.Billed.Add(other.Billed)
}

// Active reports whether the row has had a request lately.
func (r *Row) Active() bool { return r.Rate.All().Requests > 0 }

// A List has rows of topics, or rows of clients.
type List struct {
	Rows   []*Row `json:"rows"`
	Others Row    `json:"others"` // The sum of all that have no row.
}

// Merge adds rows to the list, and adds up those that have the same names. The list keeps the rows, and may change them.
func (l *List) Merge(rows []*Row) {
	known := make(map[Names]*Row, len(l.Rows))
	for _, row := range l.Rows {
		known[row.Names] = row
	}
	for _, row := range rows {
		if same := known[row.Names]; same != nil {
			same.Add(row)
		} else {
			known[row.Names], l.Rows = row, append(l.Rows, row)
		}
	}
}

// Hide moves the rows that are chosen into Others.
func (l *List) Hide(chosen func(*Row) bool) {
	l.Rows = slices.DeleteFunc(l.Rows, func(row *Row) bool {
		hidden := chosen(row)
		if hidden {
			l.Others.Add(row)
		}
		return hidden
	})
}

// Top sorts the rows, and moves all but the first n into Others. Among rows that tie, those with more requests come first.
func (l *List) Top(order Order, n int) {
	type ranked struct {
		row                   *Row
		rate, requests, total float64
	}
	measure, ranks := measures[order], make([]ranked, len(l.Rows))
	for i, row := range l.Rows {
		ranks[i] = ranked{row, measure(&row.Rate), row.Rate.All().Requests, measure(&row.Total)}
	}
	slices.SortFunc(ranks, func(a, b ranked) int {
		if c := cmp.Or(cmp.Compare(b.rate, a.rate), cmp.Compare(b.requests, a.requests), cmp.Compare(b.total, a.total)); c != 0 {
			return c
		}
		return a.row.Compare(b.row.Names)
	})
	l.Rows = make([]*Row, 0, min(n, len(ranks)))
	for i, r := range ranks {
		if i < n {
			l.Rows = append(l.Rows, r.row)
		} else {
			l.Others.Add(r.row)
		}
	}
}

// Sum returns the traffic of the whole list.
func (l *List) Sum() *Row {
	sum := l.Others
	for _, row := range l.Rows {
		sum.Add(row)
	}
	return &sum
}

// A Report is the traffic of one gateway, or of all.
type Report struct {
	Gateways int       `json:"gateways"` // How many are counted.
	Missing  []Missing `json:"missing"`
	Topics   List      `json:"topics"`
	Clients  List      `json:"clients"`
}

// Missing names a gateway whose traffic a report lacks.
type Missing struct {
	Gateway int32  `json:"gateway"`
	Reason  string `json:"reason"` // It completes a sentence that begins with the gateway.
}

// Add adds another report's traffic to this one's. The other must not be used afterwards.
func (r *Report) Add(other *Report) {
	r.Gateways += other.Gateways
	r.Topics.Merge(other.Topics.Rows)
	r.Topics.Others.Add(&other.Topics.Others)
	r.Clients.Merge(other.Clients.Rows)
	r.Clients.Others.Add(&other.Clients.Others)
}

// Top sorts and shortens both lists as a query asks.
func (r *Report) Top(q Query) {
	r.Topics.Top(q.Order, q.Rows)
	r.Clients.Top(q.Order, q.Rows)
}
