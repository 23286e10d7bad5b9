//go:build compat

package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The columns of a table of records.
const offsetColumn, timeColumn, keyColumn, valueColumn = 1, 2, 3, 4

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func numbers(from, to int) (texts []string) {
	for n := from; n < to; n++ {
		texts = append(texts, strconv.Itoa(n))
	}
	return texts
}

func reversed(texts []string) []string {
	slices.Reverse(texts)
	return texts
}

func TestRecordsAreFoundByOffsetAndByTime(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	c.createTopic("orders", 3, nil)
	producer := c.client(kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for batch := range slices.Chunk(numbers(0, 180), 42) {
		var records []*kgo.Record
		for _, text := range batch {
			n, _ := strconv.Atoi(text)
			records = append(records, &kgo.Record{
				Topic: "orders", Partition: int32(n % 3), Timestamp: noon.Add(time.Duration(n) * time.Minute),
				Key: []byte(text), Value: fmt.Appendf(nil, `{"order":%d,"items":["tea","milk"]}`, n),
			})
		}
		c.produce(producer, records...)
	}

	b := newBrowser(t, c.gateways[0].HTTP())
	b.open("/topics")
	want(t, "the topic", b.rows(0)[0][:3], []string{"orders", "3", "180"})
	b.click("orders")
	want(t, "the newest keys", b.column(0, keyColumn), reversed(numbers(170, 180)))
	b.photograph("topic")

	b.click("Browse")
	want(t, "the last keys of all partitions", b.column(0, keyColumn), reversed(numbers(155, 180)))
	b.click("Older")
	want(t, "the keys before those", b.column(0, keyColumn), reversed(numbers(130, 155)))
	b.open("/topics/orders/records?partition=0")
	want(t, "the last offsets", b.column(0, offsetColumn), reversed(numbers(35, 60)))
	b.click("Oldest")
	b.click("Newer")
	want(t, "the second page", b.column(0, offsetColumn), numbers(25, 50))
	b.open("/topics/orders/records?partition=0&from=7")
	b.click("Older")
	want(t, "the records before an offset", b.column(0, offsetColumn), numbers(0, 7))
	for from, first := range map[string]string{" 7 ": "22", "2026-01-31 13:00": "61", "2026-01-31T14:00:00+01:00": "61", "": "178", "START": "1"} {
		b.fill("partition", "1")
		b.fill("from", from)
		b.click("Show")
		want(t, "the first key from "+from, b.column(0, keyColumn)[0], first)
	}
	b.open("/topics/orders/records?partition=1&from=0")
	b.click("0")
	want(t, "one record", b.column(0, valueColumn), []string{"{\n  \"order\": 1,\n  \"items\": [\n    \"tea\",\n    \"milk\"\n  ]\n}"})

	b.open("/topics/orders/records?from=1h")
	wantText(t, b.text(), "There are no records here.")
	for query, says := range map[string]string{
		"from=noon": "is not start, end, an offset", "from=-5": "is not start", "partition=3": "from 0 to 2", "partition=one": "from 0 to 2",
		"format=xml": "one of", "rows=501": "from 1 to 500", "before=AAAAAAAA": "link is damaged", "text=" + strings.Repeat("x", 1001): "1000 bytes",
	} {
		want(t, "the status of "+query, b.try("/topics/orders/records?key=ann&"+query), 400)
		wantText(t, b.text(), says)
		want(t, "the key beside "+query, b.typed("key"), "ann")
		if field, value, _ := strings.Cut(query, "="); field == "from" || field == "partition" || field == "text" {
			want(t, "what was typed", b.typed(field), value)
		}
	}
}

func TestPayloadsStayText(t *testing.T) {
	t.Parallel()
	const markup = `</pre><script>document.title=1</script><img src=x onerror=alert(1)>`
	payloads := []struct{ sent, shown string }{
		{markup, markup},
		{"{{.}} &amp; %s", "{{.}} &amp; %s"},
		{"pay \u202eevil\u202c \x1b[31m\r\nnext", `pay \u202eevil\u202c \x1b[31m\r` + "\nnext"},
		{"Zoë 東京 مرحبا 👩‍🚀", "Zoë 東京 مرحبا 👩‍🚀"},
		{"\x00\x01\xfe\xff", "00 01 fe ff"},
		{"", "empty"},
		{"a" + strings.Repeat("é", 400_000), "a" + strings.Repeat("é", 255) + "\n… of 781 KiB"},
		{strings.Repeat("[", 5000) + strings.Repeat("]", 5000), strings.Repeat("[", 512) + "\n… of 9.8 KiB"},
	}
	c := newCluster(t, "a")
	c.createTopic("odd", 1, nil)
	producer := c.client()
	var shown []string
	for _, p := range payloads {
		c.produce(producer, &kgo.Record{Topic: "odd", Value: []byte(p.sent)})
		shown = append(shown, p.shown)
	}
	c.produce(producer, &kgo.Record{Topic: "odd", Key: []byte(markup), Headers: slices.Repeat([]kgo.RecordHeader{{Key: markup, Value: []byte("v")}}, 2000)})

	b := newBrowser(t, c.gateways[0].HTTP())
	b.open("/topics/odd")
	b.open("/topics/odd/records?from=start")
	b.photograph("payloads")
	values, last := b.column(0, valueColumn), len(payloads)
	want(t, "the values", values[:last], shown)
	want(t, "the key", b.column(0, keyColumn)[last], markup)
	wantText(t, values[last], "null", markup, "1,995 more headers")

	b.click("7")
	want(t, "deep JSON", b.column(0, valueColumn), []string{payloads[7].sent})
	b.open("/topics/odd/records?from=4&only")
	wantText(t, b.text(), "00000000  00 01 fe ff")
	b.fill("format", "text")
	b.click("Show")
	want(t, "bytes as text", b.column(0, valueColumn)[0], `\x00\x01\xfe\xff`)
}

func TestTransactionsShowWhatBecameOfThem(t *testing.T) {
	t.Parallel()
	const id = `<b onload=x>"pay'ments`
	c := newCluster(t, "a")
	c.createTopic("t", 1, nil)
	producer := c.client(kgo.TransactionalID(id), kgo.TransactionTimeout(5*time.Minute))
	write := func(value string) {
		must(t, producer.BeginTransaction())
		c.produce(producer, &kgo.Record{Topic: "t", Value: []byte(value)})
	}
	write("dropped")
	must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	write("kept")
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	write("undecided")

	b := newBrowser(t, c.gateways[0].HTTP())
	b.open("/topics/t/records?from=start")
	var fates []string
	for _, row := range b.rows(0) {
		_, fate, _ := strings.Cut(row[timeColumn], "\n")
		fates = append(fates, row[len(row)-1]+"/"+fate)
	}
	want(t, "the fates", fates, []string{"dropped/aborted transaction", "abort marker/", "kept/", "commit marker/", "undecided/open transaction"})
	want(t, "the download", downloadedValues(b), []any{"kept"})
	b.open("/topics/t/records?text=dropped")
	wantText(t, b.column(0, timeColumn)[0], "aborted transaction")
	_, header, _ := b.fetch("/topics/t/records/bytes?from=0")
	wantText(t, header.Get("Content-Disposition"), "t-0-0-aborted-value.bin")
	b.open("/topics/t")
	want(t, "the newest", b.column(0, valueColumn), []string{"undecided", "kept", "dropped"})
	want(t, "start, stable and end", b.rows(-1)[0][2:5], []string{"0", "4", "5"})

	b.click("Transactions")
	want(t, "the open ones", b.column(0, 0), []string{id})
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	b.click("Transactions")
	wantText(t, b.text(), "No transaction is open.")
}
