// Package conformance is one suite that runs unchanged against Silt and against Apache Kafka,
// so that a wrong expectation fails on Kafka:
//
//	go test -count=1 ./tests/conformance
//	SILT_TEST_BROKER=kafka go test -count=1 ./tests/conformance
//
// Without -count=1, go test could repeat its cached result for the other broker.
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
	"strings"
	"sync"
	"testing"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/silttest"
	"github.com/silt/silt/localstack/postgres"
)

// nodeID is the id of the only broker.
const nodeID int32 = 1

// A site is a running Kafka or Silt.
type site struct {
	addr      string // Its clients are anonymous.
	loginAddr string // It has one if it enforces ACLs.
	marker    settleMarker
	stop      func() error
	log       func() string
}

// broker is what the suite runs against.
var broker struct {
	*site
	isKafka bool
}

// securedSite is a second one, which enforces ACLs. It starts when a case first needs it.
var securedSite func() (*site, error)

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

	start := startSilt
	switch name := os.Getenv("SILT_TEST_BROKER"); name {
	case "", "silt":
	case "kafka":
		start, broker.isKafka = startKafka, true
	default:
		return fmt.Errorf("SILT_TEST_BROKER is %q, want silt or kafka", name)
	}
	if broker.site, err = start(ctx, dir, "open", ""); err != nil {
		return err
	}
	sites := []*site{broker.site}
	securedSite = sync.OnceValues(func() (*site, error) {
		s, err := start(ctx, dir, "secured", password)
		if err == nil {
			sites = append(sites, s)
		}
		return s, err
	})

	err = runCases(ctx, m)
	for _, s := range sites {
		if err = errors.Join(err, s.stop()); err != nil && s.log != nil {
			err = fmt.Errorf("%w\n%s", err, s.log())
		}
	}
	return err
}

// startKafka and startSilt enforce ACLs if they are given a password for the superuser.
func startKafka(ctx context.Context, dir, name, adminPassword string) (*site, error) {
	kafka, err := kafkatest.Start(ctx, kafkatest.Config{
		Dir: filepath.Join(dir, name), AdminPassword: adminPassword,
		Properties: map[string]string{
			"transaction.state.log.num.partitions":         "1",
			"share.coordinator.state.topic.num.partitions": "1",
			"group.initial.rebalance.delay.ms":             "0",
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
			"group.share.min.session.timeout.ms":       "6000",
			"group.share.min.heartbeat.interval.ms":    "100",
			"group.share.min.record.lock.duration.ms":  "1000",
		},
	})
	if err != nil {
		return nil, err
	}
	return &site{addr: kafka.Addr(), loginAddr: kafka.LoginAddr(), stop: func() error { kafka.Stop(); return nil }}, nil
}

var siltBinary string

func startSilt(ctx context.Context, dir, name, adminPassword string) (_ *site, err error) {
	if siltBinary == "" {
		if siltBinary, err = silttest.Build(dir); err != nil {
			return nil, err
		}
	}
	bucket := url.URL{Scheme: "file", Path: filepath.Join(dir, name+"-bucket")}
	// Under root, Postgres runs as another user, who must be able to pass through dir.
	if err := errors.Join(os.Chmod(dir, 0o711), os.Mkdir(bucket.Path, 0o700)); err != nil {
		return nil, err
	}
	database, err := postgres.Start(ctx, postgres.Config{Dir: filepath.Join(dir, name+"-postgres")})
	if err != nil {
		return nil, err
	}

	config := silttest.Config{Binary: siltBinary, Postgres: database.URL(), Bucket: bucket.String()}
	config.Args = []string{"--group-initial-delay", "0"}
	if adminPassword != "" {
		config.Args = append(config.Args, "--acls", "--admin-password", adminPassword, "--listen", "127.0.0.1:0,sasl_plaintext://127.0.0.1:0")
	}
	gateway, err := silttest.StartGateway(ctx, config)
	if err != nil {
		return nil, errors.Join(err, database.Stop())
	}
	// Every case runs beside a busy compactor, whose merges no client may notice.
	config.Args = []string{"--compact-interval", "100ms", "--delete-grace", "2s"}
	compactor, err := silttest.StartCompactor(ctx, config)
	if err != nil {
		return nil, errors.Join(err, gateway.Stop(), database.Stop())
	}
	s := &site{
		stop: func() error { return errors.Join(compactor.Stop(), gateway.Stop(), database.Stop()) },
		log: func() string {
			return fmt.Sprintf("the %s gateway's log:\n%s\nits compactor's log:\n%s", name, gateway.Log(), compactor.Log())
		},
	}
	s.addr, s.loginAddr, _ = strings.Cut(gateway.Addr(), ",")
	return s, nil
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
