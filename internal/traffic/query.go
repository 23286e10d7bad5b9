package traffic

import "fmt"

// Tag is the tagged field that carries a Query in a DescribeCluster request, and its Report in the response. Kafka numbers its own
// tags from 0, and a broker ignores any that it does not know.
const Tag = 0x5117

// MaxRows is the most topics, and the most clients, that a report lists.
const MaxRows = 1000

// A Query asks for a Report. Each name that is not empty narrows the report to the traffic that has that name.
type Query struct {
	Names
	Order Order `json:"order"`
	Rows  int   `json:"rows"` // How many topics, and how many clients, to list.
	// Billed asks for each topic's part of what the gateways are charged for.
	Billed bool `json:"billed,omitempty"`
}

// Validate returns an error for a query that cannot be answered.
func (q Query) Validate() error {
	if !q.Order.Known() {
		return fmt.Errorf("traffic cannot be sorted by %.100q", q.Order)
	}
	if q.Rows < 1 || q.Rows > MaxRows {
		return fmt.Errorf("a report of traffic has 1 to %d rows", MaxRows)
	}
	return nil
}

// An Order names the figure by which rows are sorted, largest first.
type Order string

// The orders.
const (
	ByBytes    Order = "bytes"
	ByIn       Order = "in"
	ByOut      Order = "out"
	ByRecords  Order = "records"
	ByRequests Order = "requests"
	ByErrors   Order = "errors"
)

// Known reports whether this is one of the orders.
func (o Order) Known() bool { return measures[o] != nil }

var measures = map[Order]func(*Usage) float64{
	ByBytes:    func(u *Usage) float64 { return u.Produce.Bytes + u.Out().Bytes },
	ByIn:       func(u *Usage) float64 { return u.Produce.Bytes },
	ByOut:      func(u *Usage) float64 { return u.Out().Bytes },
	ByRecords:  func(u *Usage) float64 { return u.All().Records },
	ByRequests: func(u *Usage) float64 { return u.All().Requests },
	ByErrors:   func(u *Usage) float64 { return u.All().Errors },
}
