//go:build compat

package compat

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func testTransactions(t *testing.T, b *toolbox) {
	client := b.connect(b.gateways, kgo.TransactionalID("payments"), kgo.TransactionTimeout(waitTimeout))
	b.createTopics(client, 1, "paid")
	transactions := func(line string) string { return b.use("TransactionsCommand", line) }
	producers := func() string { return transactions("describe-producers --topic paid --partition 0") }

	must(t, client.BeginTransaction())
	b.produceNumbers(client, "paid", 3)
	id, epoch, err := client.ProducerID(b.ctx)
	must(t, err)
	wantMatch(t, transactions("list"), fmt.Sprintf(`payments \d %d Ongoing`, id))
	wantText(t, transactions("describe --transactional-id payments"), fmt.Sprintf("payments %d %d Ongoing %d ", id, epoch, waitTimeout.Milliseconds()), "paid-0")
	// The columns: id, epoch, coordinator epoch, last sequence, last timestamp, and where the open transaction starts.
	wantMatch(t, producers(), fmt.Sprintf(` %d %d \S+ 2 \d+ 0$`, id, epoch))
	// With a maximum timeout of 0, the tool suspects the open transaction of hanging. It must clear it after asking the coordinator.
	b.forEachNode(func(id, _ string) {
		wantMatch(t, transactions("find-hanging --max-transaction-timeout 0 --broker-id "+id), `^Topic Partition .* Duration\(min\)$`)
	})

	must(t, client.EndTransaction(b.ctx, kgo.TryCommit))
	wantText(t, transactions("list"), fmt.Sprintf(" %d CompleteCommit", id))
	wantMatch(t, producers(), fmt.Sprintf(` %d .* None$`, id))

	must(t, client.BeginTransaction())
	b.produceNumbers(client, "paid", 2)
	transactions("forceTerminateTransaction --transactionalId payments")
	wantMatch(t, producers(), fmt.Sprintf(` %d .* None$`, id))
	if client.EndTransaction(b.ctx, kgo.TryCommit) == nil {
		t.Error("a terminated transaction was committed")
	}
	wantSame(t, valueLines(b.read(b.gateways, "paid", kgo.ReadCommitted()).toEnd()), "0\n1\n2\n")
}

func testGetOffsets(t *testing.T, b *toolbox) {
	client, now := b.fill("timed", 0), time.Now().UnixMilli()
	for _, age := range []int64{30, 10, 20} {
		must(t, client.ProduceSync(b.ctx, &kgo.Record{Topic: "timed", Timestamp: time.UnixMilli(now - age)}).FirstErr())
	}
	for time, offset := range map[string]string{"earliest": "0", "latest": "3", "max-timestamp": "1", fmt.Sprint(now - 25): "1"} {
		wantSame(t, b.use("GetOffsetShell", "--topic timed --time "+time), "timed:0:"+offset)
	}
}

func testDeleteRecords(t *testing.T, b *toolbox) {
	b.fill("trimmed", 10)
	plan := b.file(`{"version": 1, "partitions": [{"topic": "trimmed", "partition": 0, "offset": 7}]}`)
	wantText(t, b.use("DeleteRecordsCommand", "--offset-json-file "+plan), "partition: trimmed-0 low_watermark: 7")
	wantSame(t, b.consoleConsume(b.gateways[1], "trimmed", 3), "7\n8\n9\n")
}

func testConsole(t *testing.T, b *toolbox) {
	const text = "one\ntwo\nthree\n"
	b.toolWithInput(b.gateways[0], text, "ConsoleProducer", "--topic", "words")
	wantSame(t, b.tool(b.gateways[1], "consumer.ConsoleConsumer", "--topic", "words", "--from-beginning", "--max-messages", "3"), text)
}

func testPerformance(t *testing.T, b *toolbox) {
	b.use("TopicCommand", "--create --topic perf --partitions 6")
	const produce = "--topic perf --num-records 5000 --record-size 100 --throughput -1"
	wantMatch(t, b.use("ProducerPerformance", produce), `\b5000 records sent, .* 99.9th\.$`)
	wantMatch(t, b.use("ProducerPerformance", produce+" --transaction-duration-ms 100"), `\b5000 records sent, .* 99.9th\.$`)
	// The columns: megabytes, their rate, records.
	wantMatch(t, b.use("ConsumerPerformance", fmt.Sprint("--topic perf --num-records 10000 --timeout ", waitTimeout.Milliseconds())), `, 0\.9537, [\d.]+, 10000, `)
}

func testLatency(t *testing.T, b *toolbox) {
	wantText(t, b.use("EndToEndLatency", "--topic echo --num-records 20 --producer-acks all --record-size 100"), "Avg latency: ", "Percentiles: 50th")
	wantSame(t, b.use("GetOffsetShell", "--topic echo"), "echo:0:20")
}

// The tests of groups run the verifiable consumer.
func testVerifiableProducer(t *testing.T, b *toolbox) {
	const records = 100
	events := b.tool(b.gateways[0], "VerifiableProducer", "--topic", "verified", "--max-messages", fmt.Sprint(records))
	wantText(t, events, fmt.Sprintf(`"sent":%d,"acked":%[1]d,`, records))
	var values strings.Builder
	for n := range records {
		fmt.Fprintln(&values, n)
	}
	wantSame(t, valueLines(b.read(b.gateways, "verified", kgo.ReadCommitted()).toEnd()), values.String())
}
