//go:build compat

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/kafkatest"
)

// produceNumbers writes so many records, counting from 0, and returns their values as lines.
func (c *cluster) produceNumbers(client *kgo.Client, topic string, count int) string {
	c.t.Helper()
	records := make([]*kgo.Record, count)
	for n := range records {
		records[n] = &kgo.Record{Topic: topic, Value: []byte(strconv.Itoa(n))}
	}
	must(c.t, client.ProduceSync(c.ctx, records...).FirstErr())
	return valueLines(records)
}

func valueLines(records []*kgo.Record) string {
	var text strings.Builder
	for _, r := range records {
		fmt.Fprintf(&text, "%s\n", r.Value)
	}
	return text.String()
}

func TestTransactionalMessageCopierCopiesEachRecordOnceThoughItAbortsAtRandom(t *testing.T) {
	const records = 5000
	c := newCluster(t)
	gateways := c.startAll(2)
	client := c.connect(gateways)
	c.createTopics(client, 1, "originals", "copies")
	want := c.produceNumbers(client, "originals", records)

	c.run(kafkatest.Tool(c.ctx, tools+"TransactionalMessageCopier", "--broker-list", gateways[0].Addr(),
		"--input-topic", "originals", "--input-partition", "0", "--output-topic", "copies", "--consumer-group", "copiers",
		"--transactional-id", "copier", "--transaction-size", "50", "--enable-random-aborts"), "")

	wantSame(t, valueLines(c.read(gateways, "copies", kgo.ReadCommitted()).toEnd()), want)
	if written := len(c.read(gateways, "copies", kgo.ReadUncommitted()).toEnd()); written <= records {
		t.Errorf("%d records were written, so none was aborted", written)
	}
}

func TestTransactionsCommandShowsATransactionOpenAndThenCommitted(t *testing.T) {
	c := newCluster(t)
	gateways := c.startAll(2)
	client := c.connect(gateways, kgo.TransactionalID("payments"), kgo.TransactionTimeout(patience))
	c.createTopics(client, 1, "orders")
	// Its tables are padded to fit, so each run of space becomes one.
	transactions := func(args ...string) string {
		return strings.Join(strings.Fields(c.tool(gateways[0], "TransactionsCommand", args...)), " ")
	}

	must(t, client.BeginTransaction())
	c.produceNumbers(client, "orders", 3)
	id, epoch, err := client.ProducerID(c.ctx)
	must(t, err)
	wantText(t, transactions("list"), "payments", fmt.Sprintf(" %d Ongoing", id))
	wantText(t, transactions("describe", "--transactional-id", "payments"),
		fmt.Sprintf("payments %d %d Ongoing %d ", id, epoch, patience.Milliseconds()), "orders-0")
	// The columns: id, epoch, coordinator epoch, last sequence, last timestamp, and where the open transaction starts.
	wantMatch(t, transactions("describe-producers", "--topic", "orders", "--partition", "0"), fmt.Sprintf(` %d %d \S+ 2 \d+ 0$`, id, epoch))

	must(t, client.EndTransaction(c.ctx, kgo.TryCommit))
	wantText(t, transactions("list"), fmt.Sprintf(" %d CompleteCommit", id))
	wantMatch(t, transactions("describe-producers", "--topic", "orders", "--partition", "0"), fmt.Sprintf(` %d .* None$`, id))
}

func TestDeleteRecordsCommandMovesThePartitionsStartIntoABatch(t *testing.T) {
	c := newCluster(t)
	gateways := c.startAll(2)
	client := c.connect(gateways)
	c.createTopics(client, 1, "orders")
	c.produceNumbers(client, "orders", 10)
	plan := filepath.Join(t.TempDir(), "offsets.json")
	must(t, os.WriteFile(plan, []byte(`{"version": 1, "partitions": [{"topic": "orders", "partition": 0, "offset": 7}]}`), 0o600))

	wantText(t, c.tool(gateways[0], "DeleteRecordsCommand", "--offset-json-file", plan), "partition: orders-0\tlow_watermark: 7")
	wantSame(t, c.consoleConsume(gateways[1], "orders", 3), "7\n8\n9\n")
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Fatalf("%q does not match:\n%s", pattern, text)
	}
}
