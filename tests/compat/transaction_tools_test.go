//go:build compat

package compat

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/kafkatest"
)

// produceNumbers writes count records, numbered from 0, and returns their values as lines.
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

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Fatalf("%q does not match:\n%s", pattern, text)
	}
}
