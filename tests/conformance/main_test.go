// Package conformance is one suite that runs unchanged against Silt and against Apache Kafka,
// so that a wrong expectation fails on Kafka:
//
//	go test ./tests/conformance
//	SILT_TEST_BROKER=kafka go test ./tests/conformance
//
// Where Silt differs on purpose, a case states both expectations; see differences_test.go.
//
// Every case about groups is parallel, and so runs after the one that needs a Kafka with no offsets topic yet.
package conformance

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
	"github.com/silt/silt/localstack/postgres"
)

// nodeID is the id of the only broker.
const nodeID int32 = 1

// broker is what the suite runs against.
var broker struct {
	addr    string
	isKafka bool
}

func TestMain(m *testing.M) {
	flag.Parse()
	if err := run(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, m *testing.M) error {
	dir, err := os.MkdirTemp("", "silt-conformance-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	switch name := os.Getenv("SILT_TEST_BROKER"); name {
	case "", "silt":
		return runOnSilt(ctx, m, dir)
	case "kafka":
		return runOnKafka(ctx, m, dir)
	default:
		return fmt.Errorf("SILT_TEST_BROKER is %q, want silt or kafka", name)
	}
}

func runOnKafka(ctx context.Context, m *testing.M, dir string) error {
	kafka, err := kafkatest.Start(ctx, kafkatest.Config{
		Dir: dir,
		Properties: map[string]string{
			"transaction.state.log.num.partitions": "1",
			"group.initial.rebalance.delay.ms":     "0",
			// Kafka looks for expired transactions only this often.
			"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
			// Retention and key compaction, as prompt as Silt's compactor is here.
			"log.initial.task.delay.ms":       "0",
			"log.retention.check.interval.ms": "200",
			"log.cleaner.backoff.ms":          "200",
			"log.cleaner.dedupe.buffer.size":  "2097152",
			// Silt's fixed limits.
			"transaction.max.timeout.ms":               fmt.Sprint(maxTransactionTimeoutMillis),
			"group.consumer.min.session.timeout.ms":    "6000",
			"group.consumer.min.heartbeat.interval.ms": "100",
		},
	})
	if err != nil {
		return err
	}
	defer kafka.Stop()

	broker.addr, broker.isKafka = kafka.Addr(), true
	return runCases(ctx, m)
}

func runOnSilt(ctx context.Context, m *testing.M, dir string) (err error) {
	binary, err := silttest.Build(dir)
	if err != nil {
		return err
	}
	bucket := url.URL{Scheme: "file", Path: filepath.Join(dir, "bucket")}
	// Under root, Postgres runs as another user, who must be able to pass through dir.
	if err := errors.Join(os.Chmod(dir, 0o711), os.Mkdir(bucket.Path, 0o700)); err != nil {
		return err
	}
	database, err := postgres.Start(ctx, postgres.Config{Dir: filepath.Join(dir, "postgres")})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, database.Stop()) }()

	config := silttest.Config{Binary: binary, Postgres: database.URL(), Bucket: bucket.String()}
	config.Args = []string{"--group-initial-delay", "0"}
	gateway, err := silttest.StartGateway(ctx, config)
	if err != nil {
		return err
	}
	// Every case runs beside a busy compactor, whose merges no client may notice.
	config.Args = []string{"--compact-interval", "100ms", "--delete-grace", "2s"}
	compactor, err := silttest.StartCompactor(ctx, config)
	if err != nil {
		return errors.Join(err, gateway.Stop())
	}
	broker.addr = gateway.Addr()
	if err := errors.Join(runCases(ctx, m), compactor.Stop(), gateway.Stop()); err != nil {
		return fmt.Errorf("%w\nthe gateway's log:\n%s\nthe compactor's log:\n%s", err, gateway.Log(), compactor.Log())
	}
	return nil
}

func runCases(ctx context.Context, m *testing.M) error {
	if m.Run() != 0 {
		return errors.New("some cases failed")
	}
	if !isFullRun(flag.CommandLine) {
		return nil
	}
	return checkCoverage(ctx)
}
