//go:build compat

package console

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/silttest"
)

func TestTablesShowTheirRowsLagAndUndecodableRecords(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	c.createTopic("shop.orders", 1, map[string]*string{"iceberg.mode": new("schema"), "iceberg.commit.interval.ms": new("86400000")})
	junk := func() *kgo.Record { return &kgo.Record{Topic: "shop.orders", Value: []byte("junk")} }
	c.produce(c.client(), junk(), junk())
	b := newBrowser(t, c.gateways[0].HTTP())
	b.open("/topics/shop.orders")
	b.click("Its Iceberg table")
	wantText(t, b.text(), "Nothing writes this table", `lake.silt."shop_orders"`)
	b.tour("unwritten", "/tables/shop_orders")

	config := c.config
	var err error
	config.Binary, err = silttest.BuildTables(t.TempDir())
	must(t, err)
	writer, err := silttest.StartTables(t.Context(), config)
	must(t, err)
	t.Cleanup(writer.Kill)
	b.open("/tables")
	b.await(`document.querySelector('tbody tr').cells[3].innerText.trim() == '2'`)
	c.produce(c.client(), junk())
	b.open("/tables")
	want(t, "the table's row", b.rows(0)[0][:7], []string{"shop_orders", "schema", "on", "2", "1", "2", "0"})
	b.tour("written", "/tables", "/tables/shop_orders")
	want(t, "the status of a table that there is not", b.try("/tables/other%00"), 404)
}
