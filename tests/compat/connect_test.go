//go:build compat && full

package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
)

// The last worker can learn of the connectors and their progress only from what the first two workers stored.
func TestConnectCopiesAFileExactlyThoughItsWorkersAreReplaced(t *testing.T) {
	f := newFileCopy(t)
	first, second := f.startWorker(), f.startWorker()
	f.awaitWorkers(first, second)
	output := filepath.Join(t.TempDir(), "output")
	first.put("source", map[string]string{"connector.class": "FileStreamSource", "file": f.input.Name(), "topic": "lines"})
	second.put("sink", map[string]string{"connector.class": "FileStreamSink", "file": output, "topics": "lines"})
	copied := func() string {
		text, _ := os.ReadFile(output) // It is missing until the sink has started.
		return string(text)
	}
	flow := func(w *worker, what string) {
		f.addLines()
		f.whileRunning(w.Process, what, func() bool { return strings.HasSuffix(copied(), f.lastLine()) })
	}
	flow(first, "both connectors to work")

	f.addLines()
	first.stop()
	flow(second, "the second worker to take over")
	f.addLines()
	second.stop()
	f.addLines()
	third := f.startWorker()
	flow(third, "a new worker to resume")
	third.stop()

	wantSame(t, copied(), f.written.String())
	wantSame(t, f.stored(kgo.ReadUncommitted()), f.written.String())
}

func TestConnectStoresEachLineOnceThoughTheSourcesWorkerIsKilled(t *testing.T) {
	f := newFileCopy(t, "exactly.once.source.support=enabled")
	victim, survivor := f.startWorker(), f.startWorker()
	f.awaitWorkers(victim, survivor)
	// A task commits when it stops. Its periodic commit is too far off to happen within this test.
	source := map[string]string{
		"connector.class": "FileStreamSource", "file": f.input.Name(), "topic": "lines", "exactly.once.support": "required",
		"transaction.boundary": "interval", "transaction.boundary.interval.ms": "900000",
		"producer.override.transaction.timeout.ms": "900000",
	}
	written := f.read(f.gateways, "lines", kgo.ReadUncommitted())
	victim.put("source", source)
	f.flowTo(written, victim, "the source to write")
	victim.request(http.MethodPost, "/connectors/source/tasks/0/restart", nil)
	f.flowTo(written, victim, "the restarted task to write")

	if victim.sourceTaskWorker() != victim.addr {
		victim, survivor = survivor, victim
	}
	victim.Kill()
	f.flowTo(written, survivor, "the survivor to fence the victim and take over")
	survivor.stop()

	wantSame(t, f.stored(kgo.ReadCommitted()), f.written.String())
	if len(f.stored(kgo.ReadUncommitted())) == f.written.Len() {
		t.Fatal("no line was aborted")
	}
}

// A fileCopy is a Connect cluster, and a growing file that it is to store in the topic "lines".
type fileCopy struct {
	*cluster
	gateways []*silttest.Gateway
	client   *kgo.Client
	settings string
	input    *os.File
	written  strings.Builder
	lines    int
}

func newFileCopy(t *testing.T, settings ...string) *fileCopy {
	t.Helper()
	c, gateways := newFrameworkCluster(t)
	input, err := os.Create(filepath.Join(t.TempDir(), "input"))
	must(t, err)
	t.Cleanup(func() { _ = input.Close() })
	f := &fileCopy{cluster: c, gateways: gateways, client: c.connect(gateways), input: input}
	c.createTopics(f.client, 1, "lines")
	f.settings = c.propertiesFile(append(settings,
		"bootstrap.servers="+strings.Join(addresses(gateways), ","), "listeners=http://127.0.0.1:0", "group.id=connect",
		"config.storage.topic=connect-configs", "offset.storage.topic=connect-offsets", "status.storage.topic=connect-status",
		"key.converter=org.apache.kafka.connect.storage.StringConverter", "value.converter=org.apache.kafka.connect.storage.StringConverter",
		"plugin.discovery=service_load",
		"scheduled.rebalance.max.delay.ms=0", // A departed worker's tasks would wait five minutes for it.
		// A task that is slow to stop is abandoned with its offsets unsaved, and a busy machine must not cause that.
		"task.shutdown.graceful.timeout.ms=60000", "offset.flush.timeout.ms=60000",
	)...)
	return f
}

func (f *fileCopy) addLines() {
	f.t.Helper()
	before := f.written.Len()
	for range 500 {
		f.lines++
		f.written.WriteString(f.lastLine())
	}
	_, err := f.input.WriteString(f.written.String()[before:])
	must(f.t, err)
}

func (f *fileCopy) lastLine() string { return fmt.Sprintln("line", f.lines) }

// flowTo adds lines and waits until the reader has seen the last.
func (f *fileCopy) flowTo(reader *topicReader, w *worker, what string) {
	f.t.Helper()
	f.addLines()
	f.whileRunning(w.Process, what, func() bool {
		records := reader.arrived()
		return len(records) > 0 && string(records[len(records)-1].Value)+"\n" == f.lastLine()
	})
}

func (f *fileCopy) stored(level kgo.IsolationLevel) string {
	f.t.Helper()
	var text strings.Builder
	for _, r := range f.read(f.gateways, "lines", level).toEnd() {
		fmt.Fprintf(&text, "%s\n", r.Value)
	}
	return text.String()
}

func (f *fileCopy) awaitWorkers(workers ...*worker) {
	f.t.Helper()
	for _, w := range workers {
		w.request(http.MethodGet, "/health", nil)
	}
	f.eventually("the workers to form a group", func() bool {
		groups, err := kadm.NewClient(f.client).DescribeGroups(f.ctx, "connect")
		must(f.t, err)
		return groups["connect"].State == "Stable" && len(groups["connect"].Members) == len(workers)
	})
}

type worker struct {
	*child.Process
	c    *cluster
	addr string // The address of its REST API. It is set by the first request.
}

func (f *fileCopy) startWorker() *worker {
	f.t.Helper()
	cmd := f.framework(kafkatest.Framework("connect"), "org.apache.kafka.connect.cli.ConnectDistributed", f.settings)
	return &worker{Process: f.background("worker", cmd), c: f.cluster}
}

func (w *worker) stop() { _ = w.Stop(waitTimeout) } // A JVM exits 143 on SIGTERM.

// request repeats a REST call until it succeeds, because Connect refuses calls while it starts or rebalances.
func (w *worker) request(method, path string, body []byte) (answer []byte) {
	t := w.c.t
	t.Helper()
	match, err := w.AwaitLog(w.c.ctx, regexp.MustCompile(`advertising URL http://(127\.0\.0\.1:\d+)/`))
	must(t, err)
	w.addr = match[1]
	w.c.whileRunning(w.Process, method+" "+path, func() bool {
		req, err := http.NewRequestWithContext(w.c.ctx, method, "http://"+w.addr+path, bytes.NewReader(body))
		must(t, err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		answer, err = io.ReadAll(resp.Body)
		must(t, err)
		if resp.StatusCode == http.StatusBadRequest {
			t.Fatalf("%s %s: %s", method, path, answer)
		}
		return resp.StatusCode < http.StatusMultipleChoices
	})
	return answer
}

func (w *worker) put(connector string, settings map[string]string) {
	w.c.t.Helper()
	body, err := json.Marshal(settings)
	must(w.c.t, err)
	w.request(http.MethodPut, "/connectors/"+connector+"/config", body)
}

func (w *worker) sourceTaskWorker() string {
	w.c.t.Helper()
	var status struct {
		Worker string `json:"worker_id"`
	}
	must(w.c.t, json.Unmarshal(w.request(http.MethodGet, "/connectors/source/tasks/0/status", nil), &status))
	return status.Worker
}
