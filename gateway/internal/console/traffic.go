package console

import (
	"context"
	"net/url"

	"github.com/silt/silt/internal/traffic"
)

// trafficPage shows the traffic of the whole cluster, or of the topic or the client that Names has.
type trafficPage struct {
	traffic.Names
	Missing []traffic.Missing
	Sum     *traffic.Row
	APIs    []apiTraffic
	Topics  table[*topicTraffic]
	Clients table[clientTraffic]
	// These are the sums of the topics and the clients that the report does not list.
	OtherTopics, OtherClients *traffic.Row
	// Priced is false on a client's page, since topics have costs and clients do not.
	Priced bool
}

type apiTraffic struct {
	API         traffic.API
	Rate, Total traffic.Counts
}

type clientTraffic struct {
	*traffic.Row
	Address string
}

// rateColumns are those that the template "traffic rates" fills.
func rateColumns[Row any](rate func(Row) *traffic.Usage) []column[Row] {
	return []column[Row]{
		numberColumn("Produced", func(r Row) float64 { return rate(r).Produce.Bytes }),
		numberColumn("Fetched", func(r Row) float64 { return rate(r).Out().Bytes }),
		numberColumn("Records", func(r Row) float64 { return rate(r).All().Records }),
		numberColumn("Requests", func(r Row) float64 { return rate(r).All().Requests }),
		numberColumn("Errors", func(r Row) float64 { return rate(r).All().Errors }),
	}
}

var (
	// Unless the visitor sorts them, the tables keep the order of the report, which is by all bytes.
	topicTrafficList  = listing{name: "topics", noun: "topics"}
	clientTrafficList = listing{name: "clients", noun: "clients"}

	clientTrafficColumns = append([]column[clientTraffic]{
		textColumn("Client id", func(c clientTraffic) string { return c.ClientID }),
		textColumn("Principal", func(c clientTraffic) string { return c.Principal }),
	}, rateColumns(func(c clientTraffic) *traffic.Usage { return &c.Rate })...)
)

// traffic needs Postgres only for the topics' sizes, and is shown without them during an outage.
func (c *console) traffic(ctx context.Context, r request) (page, error) {
	names := traffic.Names{Topic: r.PathValue("name"), Principal: r.query.Get("principal"), ClientID: r.query.Get("client")}
	if names.Topic != "" && c.Store.Topics.ByName(names.Topic) == nil {
		if _, err := c.namedTopic(ctx, r); err != nil {
			return page{}, err
		}
	}
	body := trafficPage{Names: names, Priced: names.Principal == "" && names.ClientID == ""}
	q := traffic.Query{Names: names, Order: trafficOrder(r), Rows: traffic.MaxRows, Billed: body.Priced}
	report, err := c.Traffic.Report(ctx, q, func(topic string) bool { return c.Store.Topics.ByName(topic) != nil })
	if err != nil {
		return page{}, err
	}
	body.Missing, body.OtherTopics, body.OtherClients = report.Missing, &report.Topics.Others, &report.Clients.Others
	body.Sum = report.Clients.Sum()
	if names.Topic != "" {
		body.Sum = report.Topics.Sum()
	}
	for _, api := range traffic.APIs {
		if total := *body.Sum.Total.Of(api); total.Requests > 0 {
			body.APIs = append(body.APIs, apiTraffic{API: api, Rate: *body.Sum.Rate.Of(api), Total: total})
		}
	}
	clients := make([]clientTraffic, len(report.Clients.Rows))
	for i, row := range report.Clients.Rows {
		clients[i] = clientTraffic{row, "/traffic?" + url.Values{"principal": {row.Principal}, "client": {row.ClientID}}.Encode()}
	}
	body.Clients = newTable(r, clientTrafficList, clients, clientTrafficColumns...)
	body.Topics = c.topicTrafficTable(ctx, r, body, report.Topics.Rows)
	return page{template: "traffic page", Title: trafficTitle(names), Refresh: true, Body: body}, nil
}

// trafficOrder decides which rows the report keeps when it has too many.
func trafficOrder(r request) traffic.Order {
	for _, choice := range []struct {
		title string
		order traffic.Order
	}{
		{"Errors", traffic.ByErrors},
		{"Requests", traffic.ByRequests},
		{"Records", traffic.ByRecords},
		{"Fetched", traffic.ByOut},
		{"Produced", traffic.ByIn},
	} {
		if topicTrafficList.sortsBy(r, choice.title) || clientTrafficList.sortsBy(r, choice.title) {
			return choice.order
		}
	}
	return traffic.ByBytes
}

func trafficTitle(names traffic.Names) string {
	for _, name := range []string{names.Topic, names.ClientID, names.Principal} {
		if name != "" {
			return "Traffic of " + name
		}
	}
	return "Traffic"
}
