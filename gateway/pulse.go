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

// A pulse is what a gateway did in each of its last seconds, oldest first.
type pulse struct {
	mu      sync.Mutex
	traffic []console.Traffic
	loads   []float64
}

// A reading is totals since the process began.
type reading struct {
	at           time.Time
	cpu, in, out float64
}

func (s *server) totals() reading {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return reading{
		at: time.Now(), cpu: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds(),
		in: valueOf(s.metrics.producedBytes), out: valueOf(s.metrics.fetchedBytes),
	}
}

func valueOf(counter prometheus.Counter) float64 {
	var m dto.Metric
	_ = counter.Write(&m) // A counter's never fails.
	return m.GetCounter().GetValue()
}

func (s *server) takePulse(ctx context.Context) error {
	for last := s.totals(); pause.For(ctx, time.Second); {
		now := s.totals()
		seconds := now.at.Sub(last.at).Seconds()
		// GOMAXPROCS follows a container's limit.
		cpu := (now.cpu - last.cpu) / seconds / float64(runtime.GOMAXPROCS(0))
		load := max(min(cpu, 1), s.segmenter.Fullness(), float64(s.census.count())/float64(s.cfg.Limits.MaxConnections))
		s.pulse.add(console.Traffic{In: (now.in - last.in) / seconds, Out: (now.out - last.out) / seconds}, load)
		last = now
	}
	return nil
}

func (p *pulse) add(traffic console.Traffic, load float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traffic = append(p.traffic[max(0, len(p.traffic)+1-console.ChartSeconds):], traffic)
	p.loads = append(p.loads[max(0, len(p.loads)+1-loadSeconds):], load)
}

func (p *pulse) load() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	var sum float64
	for _, load := range p.loads {
		sum += load
	}
	return sum / loadSeconds
}

func (p *pulse) lastTraffic() []console.Traffic {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.traffic)
}
