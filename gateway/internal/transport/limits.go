package transport

import (
	"net/netip"
	"sync"
	"time"

	"github.com/silt/silt/gateway/internal/budget"
)

// Limits bounds what clients can ask of a Server. It has the fields of gateway.Limits, which describes them, and none may be zero.
type Limits struct {
	MaxConnections, MaxConnectionsPerAddress               int
	IdleTimeout, SlowTimeout                               time.Duration
	MaxProduceBytes, MaxRequestBytes, MaxSmallRequestBytes int
	MaxDecompressedBytes                                   int
}

func (l *Limits) largestFrame() int {
	return max(l.MaxProduceBytes, l.MaxRequestBytes, l.MaxSmallRequestBytes)
}

// Memory is what all connections together may hold. Each use has its own budget, so a flood of one kind starves no other.
type Memory struct {
	part                          int64 // The size of each budget.
	produces, requests, responses *budget.Budget
}

// NewMemory returns three budgets of part bytes each: for produces, for other requests, and for responses.
func NewMemory(part int64) Memory {
	return Memory{part: part, produces: budget.New(part), requests: budget.New(part), responses: budget.New(part)}
}

// Held returns the bytes in use.
func (m Memory) Held() int64 { return m.produces.Held() + m.requests.Held() + m.responses.Held() }

// connCounts counts the open connections, in all and by client address.
type connCounts struct {
	mu        sync.Mutex
	all       int
	byAddress map[netip.Addr]int
}

// admit counts a new connection. If that would pass a limit, it counts nothing and returns the name of the limit's flag.
func (c *connCounts) admit(from netip.Addr, l Limits) (exceeded string) {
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

func (c *connCounts) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.all
}

func (c *connCounts) leave(from netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all--
	c.byAddress[from]--
	if c.byAddress[from] == 0 {
		delete(c.byAddress, from)
	}
}
