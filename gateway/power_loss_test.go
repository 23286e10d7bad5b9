package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/testkit/disktest"
	"github.com/silt/silt/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs a gateway in this process. Calling stop ends it, and returns its error.
func start(t *testing.T, cfg Config) (address string, stop func() error) {
	ready, ended := make(chan Info, 1), make(chan error, 1)
	cfg.Listen, cfg.HTTP, cfg.Logger = []string{"127.0.0.1:0"}, "127.0.0.1:0", slog.New(slog.DiscardHandler)
	cfg.Ready = func(info Info) { ready <- info }
	ctx, cancel := context.WithCancel(t.Context())
	go func() { ended <- Run(ctx, cfg) }()
	select {
	case info := <-ready:
		address = info.Listeners[0]
	case err := <-ended:
		t.Fatal(err)
	}
	return address, func() error {
		cancel()
		return <-ended
	}
}

// startHolders runs three gateways with spools. Calling stop ends them, and returns the error of each.
func startHolders(t *testing.T, cfg Config) (addresses []string, stop func() []error) {
	var stops []func() error
	for i := range 3 {
		cfg.Spool = fmt.Sprint("/spool-", i)
		address, stop := start(t, cfg)
		addresses, stops = append(addresses, address), append(stops, stop)
	}
	return addresses, func() []error {
		errs := make([]error, len(stops))
		var wg sync.WaitGroup
		for i, stop := range stops {
			wg.Go(func() { errs[i] = stop() })
		}
		wg.Wait()
		return errs
	}
}

const producers, recordsEach = 4, 150

// produceThroughLosses produces records, and cuts the power after every lossEvery of them and after the last. It returns the
// acknowledged values by offset.
func produceThroughLosses(t *testing.T, power *disktest.FS, lossEvery int64, addresses ...string) *sync.Map {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var acknowledged sync.Map
	var wg sync.WaitGroup
	for p := range producers {
		wg.Go(func() {
			client, err := kgo.NewClient(kgo.SeedBrokers(addresses...), kgo.AllowAutoTopicCreation(), kgo.ProducerLinger(0))
			if err != nil {
				t.Error(err)
				return
			}
			defer client.Close()
			for i := range recordsEach {
				r := &kgo.Record{Topic: "orders", Value: fmt.Appendf(nil, "%d-%d", p, i)}
				if err := client.ProduceSync(ctx, r).FirstErr(); err != nil {
					t.Error(err)
					return
				}
				acknowledged.Store(r.Offset, string(r.Value))
				if (r.Offset+1)%lossEvery == 0 {
					power.PowerLoss()
				}
			}
		})
	}
	wg.Wait()
	power.PowerLoss()
	return &acknowledged
}

func wantRecords(t *testing.T, acknowledged *sync.Map, addresses ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(addresses...), kgo.ConsumeTopics("orders"))
	check(t, err)
	defer client.Close()
	for next := int64(0); next < producers*recordsEach && !t.Failed(); {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Errorf("offset %d cannot be read: %v", next, err)
		}
		for r := range fetches.RecordsAll() {
			if want, _ := acknowledged.Load(next); r.Offset != next || string(r.Value) != want {
				t.Errorf("got %q at offset %d, want %q at %d", r.Value, r.Offset, want, next)
				return
			}
			next++
		}
	}
}

func TestPowerLossCostsTheFolderNothingThatWasAcknowledged(t *testing.T) {
	power := disktest.New()
	cfg := Config{Postgres: pgtest.Database(t), Bucket: "file:///bucket", disk: power}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

	address, stop := start(t, cfg)
	acknowledged := produceThroughLosses(t, power, 20, address)
	check(t, stop())

	address, stop = start(t, cfg) // The new gateway has nothing in memory.
	wantRecords(t, acknowledged, address)
	check(t, stop())
}

// A bucketOutage is a disk on which the bucket can be made to take no objects.
type bucketOutage struct {
	disk.FS
	on atomic.Bool
}

func (b *bucketOutage) Create(path string) (disk.File, error) {
	if b.on.Load() && strings.HasPrefix(path, "/bucket/") {
		return nil, syscall.EIO
	}
	return b.FS.Create(path)
}

func TestPowerLossOfAllHoldersAtOnceCostsNothingThatWasAcknowledged(t *testing.T) {
	power := disktest.New()
	outage := &bucketOutage{FS: power}
	cfg := Config{Postgres: pgtest.Database(t), Bucket: "file:///bucket", DrainTimeout: time.Minute, disk: outage}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

	hurried := cfg
	hurried.DrainTimeout = time.Millisecond
	addresses, stopAll := startHolders(t, hurried)
	outage.on.Store(true)
	acknowledged := produceThroughLosses(t, power, 200, addresses...)
	if errors.Join(stopAll()...) == nil {
		t.Error("every drain was clean, although only the spools had the records")
	}
	power.PowerLoss()

	addresses, stopAll = startHolders(t, cfg) // The new gateways have nothing in memory, and the bucket is still down.
	wantRecords(t, acknowledged, addresses...)
	outage.on.Store(false)
	check(t, errors.Join(stopAll()...))
	power.PowerLoss()

	address, stop := start(t, cfg) // Only the bucket is left.
	wantRecords(t, acknowledged, address)
	check(t, stop())
}
