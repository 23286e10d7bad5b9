package examples_test

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/silttest"
)

const timeout = time.Minute

var binary string

func TestMain(m *testing.M) { silttest.Main(m, &binary) }

func TestConsumerResumesAfterWhatItPrinted(t *testing.T) {
	e := newExamples(t, "./producer", "./consumer")
	e.produce(t, "one")
	e.runUntil(t, ": one\n", "consumer")
	e.abort(t, "aborted")
	e.produce(t, "two")
	if printed := e.runUntil(t, ": two\n", "consumer"); strings.Contains(printed, ": one\n") || strings.Contains(printed, "aborted") {
		t.Errorf("the second consumer repeated a record, or printed an aborted one:\n%s", printed)
	}
}

func TestWorkerFinishesEachJobOrGivesItBack(t *testing.T) {
	e := newExamples(t, "./producer", "./consumer", "./worker")
	e.produce(t, "1ms\nnonsense\n")
	e.runUntil(t, `(?s)((accept "1ms"|reject "nonsense"), delivery 1.*){2}`, "worker")
	e.runUntil(t, ": nonsense\n", "consumer", "-topic", "dlq.workers")

	e.produce(t, "1h")
	for _, delivery := range []string{"1", "2"} {
		want := "begin \"1h\"\nrelease \"1h\", delivery " + delivery + "\n"
		if printed := e.runUntil(t, `begin "1h"`, "worker"); printed != want {
			t.Fatalf("a worker that was stopped printed %q, want %q", printed, want)
		}
	}
}

func TestAvroReadsWhatItAndTheCommandsWrite(t *testing.T) {
	e := newExamples(t, "./avro")
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	wantOutput := func(cmd *exec.Cmd, input, want string) {
		t.Helper()
		cmd.Stdin, cmd.Stderr = strings.NewReader(input), t.Output()
		if got, err := cmd.Output(); err != nil || string(got) != want {
			t.Fatalf("%v printed %q and ended with %v, want %q", cmd.Args, got, err, want)
		}
	}
	wantOutput(e.command(ctx, "avro", "-registry", e.registry), "", "2 of tea\n")
	wantOutput(exec.CommandContext(ctx, binary, "consume", "orders", "--decode", "-b", e.brokers), "", `{"item":"tea","quantity":2}`+"\n")
	wantOutput(exec.CommandContext(ctx, binary, "produce", "orders", "--schema", "orders-value", "-b", e.brokers), `{"item":"jam","quantity":5}`, "")
	wantOutput(e.command(ctx, "avro", "-registry", e.registry), "", "2 of tea\n5 of jam\n2 of tea\n")
}

// newExamples builds programs and starts a gateway for them. It makes the test parallel.
func newExamples(t *testing.T, programs ...string) examples {
	t.Helper()
	t.Parallel()
	gateway := startGateway(t)
	e := examples{dir: t.TempDir(), brokers: gateway.Addr(), registry: "http://" + gateway.HTTP() + "/registry"}
	if out, err := exec.Command("go", append([]string{"build", "-o", e.dir}, programs...)...).CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	return e
}

// abort writes a record in a transaction that it aborts.
func (e examples) abort(t *testing.T, value string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(e.brokers), kgo.DefaultProduceTopic("example"), kgo.TransactionalID("aborter"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	err = errors.Join(client.BeginTransaction(), client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr(), client.EndTransaction(ctx, kgo.TryAbort))
	if err != nil {
		t.Fatal(err)
	}
}

func startGateway(t *testing.T) *silttest.Gateway {
	t.Helper()
	gateway, err := silttest.StartGateway(t.Context(), silttest.Config{
		Binary: binary, Postgres: pgtest.Database(t), Bucket: bucket.Folder(t.TempDir()),
		Args: []string{"--group-initial-delay", "0s"},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(gateway.Kill)
	return gateway
}

// examples are the built programs, and where they connect.
type examples struct{ dir, brokers, registry string }

func (e examples) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, filepath.Join(e.dir, name), append(args, "-brokers", e.brokers)...)
}

func (e examples) produce(t *testing.T, line string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	producer := e.command(ctx, "producer")
	producer.Stdin = strings.NewReader(line)
	if out, err := producer.CombinedOutput(); err != nil {
		t.Fatalf("produce: %v\n%s", err, out)
	}
}

// runUntil stops a program with a signal once its output matches the pattern, and returns all its output.
func (e examples) runUntil(t *testing.T, pattern, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	program, err := child.Start(e.command(ctx, name, args...))
	if err != nil {
		t.Fatal(err)
	}
	defer program.Kill()
	if _, err := program.AwaitLog(ctx, regexp.MustCompile(pattern)); err != nil {
		t.Fatal(err)
	}
	if err := program.Stop(timeout); err != nil {
		t.Fatal(err)
	}
	return program.Log()
}
