package client

import (
	"fmt"
	"slices"
	"strings"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/internal/traffic"
)

// trafficText shows the rates of the topics and clients that are active.
func trafficText(r *traffic.Report) string {
	var text strings.Builder
	sum := r.Clients.Sum().Rate
	fmt.Fprintf(&text, "%s: %s/s in, %s/s out, %s requests/s, %s errors/s\n", cli.Count(int64(r.Gateways), "gateway"),
		roughSize(int64(sum.Produce.Bytes)), roughSize(int64(sum.Out().Bytes)), show.Rate(sum.All().Requests), show.Rate(sum.All().Errors))
	for _, table := range []*show.Table{
		trafficTable(r.Topics, []any{"TOPIC"}, []any{"(others)"}, func(n traffic.Names) []any { return []any{n.Topic} }),
		trafficTable(r.Clients, []any{"PRINCIPAL", "CLIENT-ID"}, []any{"(others)", "-"}, func(n traffic.Names) []any { return []any{n.Principal, n.ClientID} }),
	} {
		text.WriteString("\n")
		_ = table.Print(&text) // A Builder never fails.
	}
	return text.String()
}

// trafficTable begins its headings, the row of the others, and each other row with the given cells.
func trafficTable(list traffic.List, headings, others []any, names func(traffic.Names) []any) *show.Table {
	table := show.NewTable(slices.Concat(headings, []any{"IN/S", "OUT/S", "RECORDS-IN/S", "RECORDS-OUT/S", "REQUESTS/S", "ERRORS/S"})...)
	add := func(cells []any, row *traffic.Row) {
		if row.Active() {
			in, out, all := row.Rate.Produce, row.Rate.Out(), row.Rate.All()
			table.Row(append(cells, roughSize(int64(in.Bytes)), roughSize(int64(out.Bytes)),
				show.Rate(in.Records), show.Rate(out.Records), show.Rate(all.Requests), show.Rate(all.Errors))...)
		}
	}
	for _, row := range list.Rows {
		add(names(row.Names), row)
	}
	add(others, &list.Others)
	return table
}

// missingText has a line for each gateway that the report lacks.
func missingText(r *traffic.Report) (text string) {
	for _, m := range r.Missing {
		text += fmt.Sprintf("Gateway %d %s, so its traffic is left out.\n", m.Gateway, show.Line(m.Reason))
	}
	return text
}
