//go:build compat

package compat

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
)

// smallFetch makes many fetches end at a gap.
const smallFetch = "1024"

func TestEachClientReadsAHeavilyCompactedTopicToItsEnd(t *testing.T) {
	t.Parallel()
	for tail, write := range map[string]func(*compactedTopic){
		"a tombstone":     func(topic *compactedTopic) { topic.put(0, "-hot7") },
		"a commit marker": func(topic *compactedTopic) { topic.transact(1, kgo.TryCommit, "hot7", "-hot8") },
		"an abort marker": func(topic *compactedTopic) { topic.transact(2, kgo.TryAbort, "hot7", "-hot8") },
	} {
		t.Run("ending in "+tail, func(t *testing.T) {
			c := newCluster(t)
			topic := c.newCompactedTopic(c.start(), "state")
			topic.churn()
			write(topic)
			compactor := c.startCompactor()
			topic.awaitCompacted()
			// A running compactor could remove the log's last entry once a record follows it.
			must(t, compactor.Stop())

			topic.wantReadToItsEnd()
			topic.wantFollowedPastItsEnd()
		})
	}
}

func lines(records []*kgo.Record) string {
	var text strings.Builder
	for _, r := range records {
		text.WriteString(line(r.Offset, r.Key, r.Value))
	}
	return text.String()
}

// wantReadToItsEnd checks the clients that can tell when they have reached the end offset.
func (t *compactedTopic) wantReadToItsEnd() {
	want := lines(t.survivors())
	for _, level := range []kgo.IsolationLevel{kgo.ReadCommitted(), kgo.ReadUncommitted()} {
		wantSame(t.t, lines(t.read([]*silttest.Gateway{t.gateway}, t.name, level).toEnd()), want)
	}
	got, notices := t.run(t.kcatReader("-e"), "")
	wantSame(t.t, got, want)
	wantText(t.t, notices, fmt.Sprintf("Reached end of topic %s [0] at offset %d", t.name, t.end))
}

func (t *compactedTopic) kcatReader(args ...string) *exec.Cmd {
	return t.kcat(t.gateway.Addr(), append(args,
		"-C", "-u", "-Z", "-t", t.name, "-f", `Offset:%o\t%k\t%s\n`, "-X", "fetch.message.max.bytes="+smallFetch)...)
}

// wantFollowedPastItsEnd has each client read the whole topic, and then a record that is written afterwards.
func (t *compactedTopic) wantFollowedPastItsEnd() {
	survivors, withMarkers := lines(t.survivors()), ""
	for _, r := range t.storedRecords(t.gateway, t.name, 0) {
		withMarkers += line(r.Offset, r.Key, r.Value)
	}
	oneMore := func(text string) string { return fmt.Sprint(strings.Count(text, "\n") + 1) }
	program := func(name, want string) *exec.Cmd {
		return exec.CommandContext(t.ctx, t.buildClient(name), "read",
			"--brokers", t.gateway.Addr(), "--topic", t.name, "--fetch-bytes", smallFetch, "--records", oneMore(want))
	}
	java := kafkatest.Tool(t.ctx, tools+"consumer.ConsoleConsumer", "--bootstrap-server", t.gateway.Addr(),
		"--topic", t.name, "--partition", "0", "--offset", "earliest", "--max-messages", oneMore(survivors),
		"--isolation-level", "read_committed", "--command-property", "max.partition.fetch.bytes="+smallFetch,
		"--formatter-property", "print.offset=true", "--formatter-property", "print.key=true", "--formatter-property", "null.literal=NULL")

	followers := []*follower{
		t.follow("Java", java, survivors),
		t.follow("kcat", t.kcatReader("-c", oneMore(survivors)), survivors),
		t.follow("sarama", program("sarama", survivors), survivors),
		// kafka-go's Reader delivers markers as records, on Kafka too.
		t.follow("kafka-go", program("kafka-go", withMarkers), withMarkers),
	}
	t.put(0, "afterwards")
	for _, f := range followers {
		f.wantNext(lines([]*kgo.Record{t.newest["afterwards"]}))
	}
}

// A follower is a program that prints the records which it reads.
type follower struct {
	*cluster
	name    string
	process *child.Process
	want    string
}

var printedRecord = regexp.MustCompile(`Offset:\d+\t.*\n`)

// follow starts a program and waits until it has printed these records.
func (c *cluster) follow(name string, cmd *exec.Cmd, records string) *follower {
	c.t.Helper()
	process, err := child.Start(cmd)
	must(c.t, err)
	c.t.Cleanup(process.Kill)
	f := &follower{cluster: c, name: name, process: process}
	f.wantNext(records)
	return f
}

func (f *follower) wantNext(records string) {
	f.t.Helper()
	f.want += records
	last, _, _ := strings.Cut(records[strings.LastIndex(records, "Offset:"):], "\t")
	if _, err := f.process.AwaitLog(f.ctx, regexp.MustCompile(last+`\t.*\n`)); err != nil {
		f.t.Fatalf("%s: %v", f.name, err)
	}
	f.t.Logf("%s has reached %s", f.name, last)
	wantSame(f.t, strings.Join(printedRecord.FindAllString(f.process.Log(), -1), ""), f.want)
}
