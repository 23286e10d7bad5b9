package cluster

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// storeHours gives partition 0 of "hours" the values 0 to 4, an hour apart, and
// partition 1 the value "other" at the time of the first.
func (g gateway) storeHours() {
	g.connect().createTopic("hours", 3)
	first := time.Date(2020, time.January, 31, 0, 0, 0, 0, time.UTC)
	records := []*kgo.Record{{Partition: 1, Value: []byte("other"), Timestamp: first}}
	for hour := range 5 {
		records = append(records, &kgo.Record{Value: fmt.Append(nil, hour), Timestamp: first.Add(time.Duration(hour) * time.Hour)})
	}
	g.store("hours", records...)
}

func TestCLIConsumesFromEachKindOfPlace(t *testing.T) {
	g := newCluster(t).start()
	g.storeHours()
	sh := g.shell("TZ=UTC")
	wantValues := func(values string, args ...string) {
		t.Helper()
		got := strings.Fields(strings.Join(sortedLines(sh.run(append([]string{"consume", "hours"}, args...)...)), ""))
		want(t, fmt.Sprint(args), strings.Join(got, " "), values)
	}
	wantValues("0 1 2 3 4 other")
	wantValues("3 4", "--from=3")
	wantValues("3 4 other", "--last=2")
	wantValues("0 1 2 3 4 other", "--last=9223372036854775807")
	wantValues("1 2", "--partition=0", "--from=1", "--count=2")
	wantValues("", "--partition=2")
	wantValues("2 3 4", "--from=2020-01-31T03:00:00+01:00")
	wantValues("3 4", "--from=2020-01-31 02:30")
	wantValues("0 1 2 3 4 other", "--from=1960-01-01")
	wantValues("", "--from=15m")

	deleted, err := kadm.NewClient(g.newFranz()).DeleteRecords(t.Context(), kadm.Offsets{"hours": {0: {Topic: "hours", At: 4}}})
	must(t, err)
	must(t, deleted.Error())
	wantValues("4", "--from=1")
	wantValues("4 other", "--last=3")
}

func TestCLIFollowsNewRecordsAndNewPartitionsUntilTheTopicGoes(t *testing.T) {
	g := newCluster(t).start()
	client, sh := g.connect(), g.shell()
	p := client.createTopic("orders", 1)
	client.wantStored(p, batchOf("old"), 0)
	stopped, abandoned := sh.onTerminal("consume", "orders", "--follow", "--from=end"), sh.onTerminal("consume", "orders", "-f")
	abandoned.await("old")
	eventually(t, "a record after the end", func() bool {
		client.produce(p, batchOf("new"))
		return strings.Contains(stopped.text(), "new")
	})
	client.growToTwoPartitions("orders")
	client.wantStored(partition{"orders", 1}, batchOf("grown"), 0)
	stopped.await("grown")
	must(t, stopped.cmd.Process.Signal(os.Interrupt))
	want(t, "what came before the end is printed", strings.Contains(stopped.wantExit(0), "old"), false)

	client.deleteTopic("orders")
	wantText(t, abandoned.wantExit(1), `there is no topic "orders"`)
}

func TestCLIProducesAndFollowsThroughTheDeathOfAGateway(t *testing.T) {
	a, b := newCluster(t).startPair()
	b.connect().createTopic("orders", 8)
	sh := a.shell()
	producer, consumer := sh.onTerminal("produce", "orders", "--key-separator=:"), sh.onTerminal("consume", "orders", "--follow")
	var sent string
	send := func(word string) {
		for key := range 20 {
			producer.press(fmt.Sprintf("%d:%s-%d\n", key, word, key))
			sent += fmt.Sprintf("%s-%d\n", word, key)
		}
		eventually(t, "the records "+word, func() bool { return len(consumer.text()) >= len(sent) })
	}
	send("before")
	a.Kill()
	send("after")
	producer.press("\x04")
	wantText(t, producer.wantExit(0), "Sent 40 records")
	must(t, consumer.cmd.Process.Signal(os.Interrupt))
	want(t, "the records", sortedLines(consumer.wantExit(0)), sortedLines(sent))
}

// begin opens a transaction with these values in "orders", and returns how to end it.
func (g gateway) begin(id string, values ...string) (end func(kgo.TransactionEndTry)) {
	g.t.Helper()
	producer := g.newFranz(kgo.TransactionalID(id), kgo.DefaultProduceTopic("orders"), kgo.TransactionTimeout(5*waitTimeout))
	must(g.t, producer.BeginTransaction())
	for _, value := range values {
		must(g.t, producer.ProduceSync(g.t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	return func(how kgo.TransactionEndTry) { must(g.t, producer.EndTransaction(g.t.Context(), how)) }
}

func TestCLIFindsTheEndOfALogOfTransactions(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=1ms")
	g.connect().createTopic("orders", 1)
	sh := g.shell()
	g.begin("first", "a", "b")(kgo.TryCommit)
	sh.wantOutput("a\nb\n", "consume", "orders")
	g.begin("second", "x", "y")(kgo.TryAbort)
	sh.wantOutput("a\nb\n", "consume", "orders", "--group=billing")
	want(t, "the lag behind a marker", decoded[shownLag](sh, "groups", "lag", "billing").Lag, 0)
	sh.wantOutput("b\n", "consume", "orders", "--last=1")

	// After these steps an aborted record lies below the last stable offset, and its
	// marker comes after the start of an open transaction.
	endThird := g.begin("third", "z")
	endFourth := g.begin("fourth", "c")
	endThird(kgo.TryAbort)
	out, note, err := sh.try("consume", "orders")
	must(t, err)
	want(t, "the committed records", out, "a\nb\n")
	wantText(t, note, "An open transaction")
	sh.wantOutput("", "consume", "orders", "--group=billing")
	sh.wantOutput("a\nb\nx\ny\nz\nc\n", "consume", "orders", "--isolation=read_uncommitted")
	endFourth(kgo.TryCommit)
	sh.wantOutput("b\nc\n", "consume", "orders", "--last=2")
}

func TestCLIFindsTheEndOfACompactedLog(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	c.startEagerCompactor()
	sh := g.shell()
	sh.run("topics", "create", "prices", "--config=cleanup.policy=compact;min.cleanable.dirty.ratio=0")
	for _, batch := range []string{"tea:1\n", strings.Repeat("milk:2\n", 50), "milk:3\n"} {
		sh.piping(batch).run("produce", "prices", "--key-separator=:")
	}
	eventually(t, "compaction", func() bool { return sh.run("consume", "prices") == "1\n3\n" })
	sh.wantOutput("1\n3\n", "consume", "prices", "--last=2")
	sh.wantOutput("3\n", "consume", "prices", "--from=10")
}

func TestCLIEscapesRecordsOnATerminalAndNowhereElse(t *testing.T) {
	g := newCluster(t).start()
	g.connect().createTopic("orders", 1)
	g.store("orders", &kgo.Record{Key: []byte(hostile), Value: []byte("é 日本 \\ \xff" + hostile)})
	sh := g.shell()
	sh.wantOutput(hostile+"=é 日本 \\ \xff"+hostile+"\n", "consume", "orders", "--key-separator==")
	const spelled = `a\x1b[2J\x1b]0;title\a\r\nrow` + "\t" + `cell\u009b31m\x7f\u202ez`
	want(t, "the screen", sh.onTerminal("consume", "orders", "--key-separator==").wantExit(0), spelled+`=é 日本 \ \xff`+spelled+"\n")
}

func TestCLICommitsJustWhatItPrintedAndLeavesItsGroup(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=1ms")
	g.connect().wantStored(g.connect().createTopic("orders", 1), batchOf("a", "b", "c", "d"), 0)
	sh := g.shell()
	sh.wantOutput("a\n", "consume", "orders", "--group=billing", "--count=1")

	reader, closed, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	defer closed.Close()
	unread := sh.command("consume", "orders", "--group=billing")
	unread.Stdout = closed
	must(t, unread.Run())
	wantRow(t, sh.run("groups"), "billing", "classic", "Empty", "0", "3")

	tty := sh.onTerminal("consume", "orders", "--group=billing", "--follow")
	tty.await("d\n")
	must(t, tty.cmd.Process.Signal(os.Interrupt))
	want(t, "the screen", tty.wantExit(0), "b\nc\nd\n")
	wantRow(t, sh.run("groups"), "billing", "classic", "Empty", "0", "0")
	sh.wantOutput("", "consume", "orders", "--group=billing")
}

func TestCLICommitsOnlyWhatThePipesReaderTook(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=1ms")
	sh := g.shell()
	sh.piping(strings.Repeat("tea\n", 1000)).run("produce", "orders")
	// head empties the pipe before it exits, whereas read takes just one line.
	for _, rest := range []string{"| head -1", "--follow | head -1", "| read -r line"} {
		wantText(t, sh.runScript(`"$0" consume orders --group=billing `+rest), "will get the last records again")
	}
	want(t, "the lines that a whole pipe gets", strings.TrimSpace(sh.runScript(`"$0" consume orders --group=billing | wc -l`)), "1000")
	wantRow(t, sh.run("groups"), "billing", "classic", "Empty", "0", "0")
}

func TestCLIFollowsIntoAPipeAndCommitsAsItIsRead(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=1ms")
	client, sh := g.connect(), g.shell()
	p := client.createTopic("orders", 1)
	client.wantStored(p, batchOf("a"), 0)
	consume := sh.command("consume", "orders", "--group=billing", "--follow")
	pipe, err := consume.StdoutPipe()
	must(t, err)
	must(t, consume.Start())
	_, err = io.ReadFull(pipe, make([]byte, len("a\n")))
	must(t, err)
	eventually(t, "the commit", func() bool { return strings.Contains(sh.run("groups", "lag", "billing", "--json"), `"committed":1`) })

	client.wantStored(p, batchOf("b", "c"), 1)
	_, err = io.ReadFull(pipe, make([]byte, len("b\n")))
	must(t, err)
	if runtime.GOOS == "linux" { // Only on Linux can a writer see that its pipe still has lines.
		must(t, consume.Process.Signal(os.Interrupt))
	} else {
		must(t, pipe.Close())
	}
	must(t, consume.Wait())
	sh.wantOutput("b\nc\n", "consume", "orders", "--group=billing")
}

func TestCLIHandsPartitionsOverWithoutRepeatingWhatWasPrinted(t *testing.T) {
	g := newCluster(t).start("--group-initial-delay=1ms")
	g.storeHours()
	sh := g.shell()
	first := sh.onTerminal("consume", "hours", "--group=billing", "--follow")
	first.await("4\n")
	first.await("other\n")
	sh.wantOutput("", "consume", "hours", "--group=billing")
	must(t, first.cmd.Process.Signal(os.Interrupt))
	want(t, "the records", strings.Join(sortedLines(first.wantExit(0)), ""), "0\n1\n2\n3\n4\nother\n")
}
