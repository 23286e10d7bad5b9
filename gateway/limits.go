package gateway

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/gateway/internal/budget"
	"github.com/silt/silt/internal/batch"
)

// Limits bounds what clients can ask of a gateway. A field left zero has its flag's default.
type Limits struct {
	// Beyond these, a new connection is closed.
	MaxConnections, MaxConnectionsPerAddress int

	IdleTimeout time.Duration // Closes a connection that neither sends a request nor takes any of a response.
	SlowTimeout time.Duration // Closes one that stalls in a request, or has not logged in.

	// A larger request closes its connection. The third is for those that have no lists, and for any before a login.
	MaxProduceBytes, MaxRequestBytes, MaxSmallRequestBytes int
	MaxDecompressedBytes                                   int // A batch that expands to more is refused.
}

func (l *Limits) complete() error {
	l.MaxConnections, l.MaxConnectionsPerAddress = cmp.Or(l.MaxConnections, 30_000), cmp.Or(l.MaxConnectionsPerAddress, 15_000)
	l.IdleTimeout, l.SlowTimeout = cmp.Or(l.IdleTimeout, 10*time.Minute), cmp.Or(l.SlowTimeout, 30*time.Second)
	l.MaxProduceBytes, l.MaxRequestBytes = cmp.Or(l.MaxProduceBytes, 100<<20), cmp.Or(l.MaxRequestBytes, 8<<20)
	l.MaxSmallRequestBytes = cmp.Or(l.MaxSmallRequestBytes, 64<<10)
	l.MaxDecompressedBytes = cmp.Or(l.MaxDecompressedBytes, batch.MaxExpandedBytes)
	sizes := []int{l.MaxProduceBytes, l.MaxRequestBytes, l.MaxSmallRequestBytes, l.MaxDecompressedBytes}
	switch {
	case l.MaxConnections < 0, l.MaxConnectionsPerAddress < 0, l.IdleTimeout < 0, l.SlowTimeout < 0:
		return errors.New("--max-connections, --max-connections-per-address, --idle-timeout and --slow-timeout cannot be negative")
	case slices.Min(sizes) < 1<<10 || slices.Max(sizes) > batch.MaxExpandedBytes:
		return errors.New("--max-produce-bytes, --max-request-bytes, --max-small-request-bytes and --max-decompressed-bytes " +
			"must be between 1KiB and 128MiB")
	}
	return nil
}

func (l *Limits) largestFrame() int {
	return max(l.MaxProduceBytes, l.MaxRequestBytes, l.MaxSmallRequestBytes)
}

// memory divides --max-buffered-bytes. Each use has its own part, so a flood of one kind starves no other.
type memory struct {
	segmenter, part               int64
	produces, requests, responses *budget.Budget
}

func divideMemory(total int64) memory {
	part := total / 6
	return memory{segmenter: total / 2, part: part, produces: budget.New(part), requests: budget.New(part), responses: budget.New(part)}
}

func (m memory) onConnections() float64 {
	return float64(m.produces.Held() + m.requests.Held() + m.responses.Held())
}

// A census counts open connections.
type census struct {
	mu        sync.Mutex
	all       int
	byAddress map[netip.Addr]int
}

// admit counts a connection, or returns the flag that forbids it.
func (c *census) admit(from netip.Addr, l Limits) (exceeded string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.all >= l.MaxConnections:
		return "max-connections"
	case c.byAddress[from] >= l.MaxConnectionsPerAddress:
		return "max-connections-per-address"
	}
	c.all++
	c.byAddress[from]++
	return ""
}

func (c *census) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.all
}

func (c *census) leave(from netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all--
	if c.byAddress[from]--; c.byAddress[from] == 0 {
		delete(c.byAddress, from)
	}
}
