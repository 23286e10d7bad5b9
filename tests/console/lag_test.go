//go:build compat

package console

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEveryGatewayShowsWhereAGroupsLagIsHeading(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a", "b")
	c.createTopic("orders", 2, nil)
	c.createTopic("jobs", 1, nil)
	client := c.client()
	var records []*kgo.Record
	for range 20_000 {
		records = append(records, &kgo.Record{Topic: "orders", Key: []byte("customer-7"), Value: []byte(`{"item":"tea"}`)})
	}
	c.produce(client, records...)
	for range 2 {
		worker := c.client(kgo.ShareGroup("workers"), kgo.ConsumeTopics("jobs"))
		go worker.PollFetches(t.Context())
	}
	payer := c.client(kgo.TransactionalID("payments"))
	must(t, payer.BeginTransaction())
	c.produce(payer, &kgo.Record{Topic: "orders", Partition: 1})

	b := newBrowser(t, c.gateways[0].HTTP())
	var committed int64
	shows := func(gateway int, group, text string) bool {
		page, _ := c.gateways[gateway].Get(t.Context(), "/groups?id="+group)
		return strings.Contains(string(page), text)
	}
	eventually(t, "an estimate on both gateways", func() bool {
		var offsets kadm.Offsets
		committed += 10
		offsets.AddOffset("orders", 0, committed, -1)
		must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), "billing", offsets))
		return shows(0, "billing", "catches up in about") && shows(1, "billing", "catches up in about")
	})
	eventually(t, "the share group's trend", func() bool { return shows(0, "workers", "<polyline") })
	b.open("/groups?id=workers")
	b.await(`document.querySelectorAll('#table tbody td:last-child bdi').length == 2`) // Both members have the one partition.
	b.tour("busy", "/groups?id=billing", "/groups?id=workers", "/groups", "/", "/topics", "/topics/orders", "/topics/orders/records", "/transactions", "/bucket")
}
