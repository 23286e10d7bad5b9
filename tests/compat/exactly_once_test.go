//go:build compat

package compat

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	wordCountSource = "../../examples/wordcount/WordCount.java"
	uppercaseSource = "../../examples/uppercase"
)

func TestWordCountCompilesWithoutWarnings(t *testing.T) {
	c := newCluster(t)
	c.compile(kafkatest.Current, wordCountSource)
}

func TestKafkaStreamsCountsExactlyThoughAnInstanceAndAGatewayAreKilled(t *testing.T) {
	c := newCluster(t)
	c.wantExactlyOnce(c.startAll(2), c.wordCount(kafkatest.Current))
}

// wordCount is a Kafka Streams application. Each instance starts with an empty store.
func (c *cluster) wordCount(jars kafkatest.Jars, settings ...string) application {
	t := c.t
	words := strings.Fields("clay loam marl mud peat sand silt")
	start := time.Now().Add(-10 * time.Minute).UTC().Truncate(time.Minute)

	return application{
		group: "wordcount", input: "lines", output: "word-counts",
		command: func(brokers, _ string) *exec.Cmd {
			dir := t.TempDir()
			cmd := jars.Tool(c.ctx, wordCountSource, append([]string{
				"bootstrap.servers=" + brokers, "state.dir=" + dir, "session.timeout.ms=10000",
				"topic.min.cleanable.dirty.ratio=0", "topic.delete.retention.ms=0",
			}, settings...)...)
			cmd.Env = append(os.Environ(), lightJVM, "ROCKSDB_SHAREDLIB_DIR="+dir) // A killed JVM leaves the unpacked library behind.
			return cmd
		},
		// Three windows stay in use throughout, so the counts from before a crash must be restored.
		feed: func(n int, want tally) *kgo.Record {
			minute := start.Add(time.Duration(n%3) * time.Minute)
			line := words[n%len(words):]
			for _, word := range line {
				want[minute.Format(time.RFC3339)+" "+word]++
			}
			return &kgo.Record{Value: []byte(strings.Join(line, " ")), Timestamp: minute.Add(time.Duration(n%59) * time.Second)}
		},
		count: func(r *kgo.Record, got tally) {
			count, err := strconv.Atoi(string(r.Value))
			must(t, err)
			if before := got[string(r.Key)]; count <= before {
				t.Fatalf("the count of %s went from %d to %d", r.Key, before, count)
			}
			got[string(r.Key)] = count
		},
	}
}

func TestUppercaseCopiesEachLineOnceThoughAnInstanceAndAGatewayAreKilled(t *testing.T) {
	c := newCluster(t)
	program := filepath.Join(t.TempDir(), "uppercase")
	c.run(exec.CommandContext(c.ctx, "go", "build", "-o", program, uppercaseSource), "")

	c.wantExactlyOnce(c.startAll(2), uppercase(func(brokers, instance string) *exec.Cmd {
		return exec.CommandContext(c.ctx, program, "-brokers", brokers, "-id", instance, "-timeout", "15s")
	}))
}

// uppercase is a program that copies each line in capitals.
func uppercase(command func(brokers, instance string) *exec.Cmd) application {
	return application{
		group: "uppercase", input: "lines", output: "capitals", command: command,
		feed: func(n int, want tally) *kgo.Record {
			want[fmt.Sprint("LINE ", n)]++
			return kgo.StringRecord(fmt.Sprint("line ", n))
		},
		count: func(r *kgo.Record, got tally) { got[string(r.Value)]++ },
	}
}

// An application is a group that turns one topic into another, in transactions.
type application struct {
	group, input, output string
	command              func(brokers, instance string) *exec.Cmd
	feed                 func(n int, want tally) *kgo.Record // Makes the nth input, and adds what should come of it.
	count                func(r *kgo.Record, got tally)      // Adds an output.

	streamsGroup bool   // It uses group.protocol=streams.
	whileShared  func() // If set, it is called while both instances work.
}

// wantExactlyOnce kills one of two instances, and then their coordinator, while records flow. It returns the other gateways.
func (c *cluster) wantExactlyOnce(gateways []*silttest.Gateway, app application) []*silttest.Gateway {
	p := newPipeline(c, app, gateways)
	victim, survivor := p.startInstance("victim"), p.startInstance("survivor")
	coordinator := p.awaitSharing(2)

	p.flow("both instances to work")
	if app.whileShared != nil {
		app.whileShared()
	}
	p.awaitOpenTransactions(2)
	victim.Kill()
	p.flow("the survivor to take over")
	p.awaitOpenTransactions(1)
	p.killGateway(coordinator)
	p.flow("another gateway to take over")
	p.finish(survivor)
	written := c.read(p.gateways, app.output, kgo.ReadUncommitted()).toEnd()
	c.t.Logf("%d records went in; %d came out, and %d more were aborted", p.fed, p.committed, len(written)-p.committed)
	return p.gateways
}

// A tally says how often each thing occurred.
type tally map[string]int

func (t tally) reaches(goal tally) bool {
	for thing, count := range goal {
		if t[thing] < count {
			return false
		}
	}
	return true
}

func (t tally) String() string {
	var text strings.Builder
	for _, thing := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&text, "%s: %d\n", thing, t[thing])
	}
	return text.String()
}
