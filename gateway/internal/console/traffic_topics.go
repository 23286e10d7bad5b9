package console

import (
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/price"
	"github.com/silt/silt/internal/traffic"
)

// sizeTimeout is how long the page of traffic waits for the topics' sizes.
const sizeTimeout = 2 * time.Second

// A topicTraffic is a topic with its traffic and its cost.
type topicTraffic struct {
	topicRow
	Traffic  *traffic.Row
	Unlisted bool // The report had no room for the topic, so its traffic is not known.
	Measured bool // Its size is known.
}

// Bill is what the topic costs a month.
func (t *topicTraffic) Bill() price.Bill { return price.Month(t.Bytes, t.Traffic.Billed) }

var (
	topicTrafficColumns = slices.Concat(
		[]column[*topicTraffic]{textColumn("Topic", func(t *topicTraffic) string { return t.Name })},
		rateColumns(func(t *topicTraffic) *traffic.Usage { return &t.Traffic.Rate }))
	costColumns = []column[*topicTraffic]{
		numberColumn("Size", func(t *topicTraffic) int64 { return t.Bytes }),
		numberColumn("A month", func(t *topicTraffic) float64 { return t.Bill().Total() }),
	}
)

func (c *console) topicTrafficTable(ctx context.Context, r request, p trafficPage, reported []*traffic.Row) table[*topicTraffic] {
	var rows []*topicTraffic
	for _, row := range reported {
		if topic := c.Store.Topics.ByName(row.Topic); topic != nil {
			rows = append(rows, &topicTraffic{topicRow: topicRow{Topic: topic}, Traffic: row})
		}
	}
	if !p.Priced {
		return newTable(r, topicTrafficList, rows, topicTrafficColumns...)
	}
	rows = append(rows, c.unreportedTopics(p.Topic, reported)...)
	sortsBySize := topicTrafficList.sortsBy(r, "Size", "A month")
	if sortsBySize {
		c.measureTraffic(ctx, r, rows)
	}
	t := newTable(r, topicTrafficList, rows, slices.Concat(topicTrafficColumns, costColumns)...)
	if !sortsBySize {
		c.measureTraffic(ctx, r, t.Rows)
	}
	return t
}

// unreportedTopics returns the topics that a report lacks, or the only one of them that is wanted. They still cost their storage.
func (c *console) unreportedTopics(only string, reported []*traffic.Row) (rows []*topicTraffic) {
	listed, none := make(map[string]bool, len(reported)), new(traffic.Row)
	for _, row := range reported {
		listed[row.Topic] = true
	}
	for _, topic := range c.visibleTopics() {
		if !listed[topic.Name] && (only == "" || topic.Name == only) {
			rows = append(rows, &topicTraffic{topicRow: topicRow{Topic: topic}, Traffic: none, Unlisted: len(reported) == traffic.MaxRows})
		}
	}
	return rows
}

// measureTraffic fills in the topics' sizes, if Postgres tells them in time.
func (c *console) measureTraffic(ctx context.Context, r request, rows []*topicTraffic) {
	ctx, cancel := context.WithTimeout(ctx, sizeTimeout)
	defer cancel()
	topics := make([]*topicRow, len(rows))
	for i, row := range rows {
		topics[i] = &row.topicRow
	}
	err := c.measureTopics(ctx, r, topics)
	if err != nil {
		c.warn(r.Request, err)
	}
	for _, row := range rows {
		row.Measured = err == nil
	}
}
