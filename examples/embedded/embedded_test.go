// Package embedded_test shows a Go test that runs Silt in its own process. Copy startSilt into your tests.
package embedded_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/compactor"
	"github.com/silt/silt/gateway"
	"github.com/silt/silt/localstack"
)

// startSilt starts an empty Silt that stops when the test ends, and returns its Kafka address.
func startSilt(t *testing.T) string {
	t.Helper()
	const freePort = "127.0.0.1:0"
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	ready, stopped := make(chan string, 1), make(chan struct{})
	cfg := localstack.Config{
		Dir:       t.TempDir(),
		Gateway:   gateway.Config{Listen: []string{freePort}, HTTP: freePort, Logger: logger},
		Compactor: compactor.Config{HTTP: freePort, Logger: logger},
		Ready:     func(gateways []gateway.Info) { ready <- gateways[0].Listeners[0] },
	}
	go func() {
		defer close(stopped)
		if err := localstack.Run(t.Context(), cfg); err != nil {
			t.Errorf("run Silt: %v", err)
		}
	}()
	// The test's context ends just before its cleanups run. Silt must have stopped before its folder is removed.
	t.Cleanup(func() { <-stopped })

	select {
	case address := <-ready:
		return address
	case <-stopped:
		t.Fatal("Silt did not start")
		return ""
	}
}

func TestAGroupReadsWhatWasProduced(t *testing.T) {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(startSilt(t)),
		kgo.AllowAutoTopicCreation(),
		kgo.DefaultProduceTopic("greetings"),
		kgo.ConsumeTopics("greetings"),
		kgo.ConsumerGroup("greeter"),
	)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	if err := client.ProduceSync(ctx, kgo.StringRecord("hello")).FirstErr(); err != nil {
		t.Fatal(err)
	}
	fetches := client.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		t.Fatal(err)
	}
	if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != "hello" {
		t.Errorf("got %v, want one record that says hello", records)
	}
}
