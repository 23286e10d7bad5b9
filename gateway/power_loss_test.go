package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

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

// start runs a gateway in this process until stop is called.
func start(t *testing.T, cfg Config) (address string, stop func()) {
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
	return address, func() {
		cancel()
		check(t, <-ended)
	}
}

func TestPowerLossCostsTheFolderNothingThatWasAcknowledged(t *testing.T) {
	const producers, recordsEach, lossEvery = 4, 150, 20
	power := disktest.New()
	cfg := Config{Postgres: pgtest.Database(t), Bucket: "file:///bucket", disk: power}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()

	address, stop := start(t, cfg)
	var acknowledged sync.Map
	var wg sync.WaitGroup
	for p := range producers {
		wg.Go(func() {
			client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.AllowAutoTopicCreation(), kgo.ProducerLinger(0))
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
				if acknowledged.Store(r.Offset, string(r.Value)); r.Offset%lossEvery == 0 {
					power.PowerLoss()
				}
			}
		})
	}
	wg.Wait()
	power.PowerLoss()
	stop()

	address, stop = start(t, cfg) // With nothing in its memory.
	defer stop()
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics("orders"))
	check(t, err)
	defer client.Close()
	for next := int64(0); next < producers*recordsEach && !t.Failed(); {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if want, _ := acknowledged.Load(next); r.Offset != next || string(r.Value) != want {
				t.Fatalf("got %q at offset %d, want %q at %d", r.Value, r.Offset, want, next)
			}
			next++
		}
	}
}
