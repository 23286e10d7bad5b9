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

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestConsumerResumesAfterWhatItPrinted(t *testing.T) {
	e := examples{dir: t.TempDir(), brokers: startGateway(t)}
	if out, err := exec.Command("go", "build", "-o", e.dir, "./producer", "./consumer").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	e.produce(t, "one")
	e.consumeUntil(t, "one")
	e.abort(t, "aborted")
	e.produce(t, "two")
	if printed := e.consumeUntil(t, "two"); strings.Contains(printed, ": one\n") || strings.Contains(printed, "aborted") {
		t.Errorf("the second consumer repeated a record, or printed an aborted one:\n%s", printed)
	}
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

func startGateway(t *testing.T) (addr string) {
	t.Helper()
	binary, err := silttest.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	gateway, err := silttest.StartGateway(t.Context(), silttest.Config{
		Binary: binary, Postgres: pgtest.Database(t), Bucket: bucket.Folder(t.TempDir()),
		Args: []string{"--group-initial-delay", "0s"},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(gateway.Kill)
	return gateway.Addr()
}

// examples are the built programs, and where they connect.
type examples struct{ dir, brokers string }

func (e examples) command(ctx context.Context, name string) *exec.Cmd {
	return exec.CommandContext(ctx, filepath.Join(e.dir, name), "-brokers", e.brokers)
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

// consumeUntil stops the consumer with a signal once it has printed the line, and returns all its output.
func (e examples) consumeUntil(t *testing.T, line string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	consumer, err := child.Start(e.command(ctx, "consumer"))
	if err != nil {
		t.Fatal(err)
	}
	defer consumer.Kill()
	if _, err := consumer.AwaitLog(ctx, regexp.MustCompile(": "+line+"\n")); err != nil {
		t.Fatal(err)
	}
	if err := consumer.Stop(timeout); err != nil {
		t.Fatal(err)
	}
	return consumer.Log()
}
