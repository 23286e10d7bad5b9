package gateway

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/silt/silt/gateway/internal/console"
	"github.com/silt/silt/internal/pause"
)

// loadSeconds smooths the load, so that an autoscaler does not chase one busy moment.
const loadSeconds = 10

// A loadHistory holds a gateway's traffic and load for each of its last seconds, oldest first.
type loadHistory struct {
	mu      sync.Mutex
	traffic []console.Traffic
	loads   []float64
}

// A reading holds the CPU seconds and the bytes in and out since the process began.
type reading struct {
	at           time.Time
	cpu, in, out float64
}

func (s *server) totals() reading {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return reading{
		at: time.Now(), cpu: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds(),
		in: valueOf(s.metrics.records.ProducedBytes), out: valueOf(s.metrics.records.FetchedBytes),
	}
}

func valueOf(counter prometheus.Counter) float64 {
	var m dto.Metric
	_ = counter.Write(&m) // Writing a counter never fails.
	return m.GetCounter().GetValue()
}

func (s *server) recordLoad(ctx context.Context) error {
	for last := s.totals(); pause.For(ctx, time.Second); {
		now := s.totals()
		seconds := now.at.Sub(last.at).Seconds()
		// GOMAXPROCS follows a container's limit.
		cpu := (now.cpu - last.cpu) / seconds / float64(runtime.GOMAXPROCS(0))
		load := max(min(cpu, 1), s.segmenter.Fullness(), float64(s.transport.Connections())/float64(s.cfg.Limits.MaxConnections))
		s.history.add(console.Traffic{In: (now.in - last.in) / seconds, Out: (now.out - last.out) / seconds}, load)
		last = now
	}
	return nil
}

func (h *loadHistory) add(traffic console.Traffic, load float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.traffic = append(h.traffic[max(0, len(h.traffic)+1-console.ChartSeconds):], traffic)
	h.loads = append(h.loads[max(0, len(h.loads)+1-loadSeconds):], load)
}

func (h *loadHistory) load() float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	var sum float64
	for _, load := range h.loads {
		sum += load
	}
	return sum / loadSeconds
}

func (h *loadHistory) lastTraffic() []console.Traffic {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.traffic)
}
