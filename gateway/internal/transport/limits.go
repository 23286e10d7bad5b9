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
	reserve                       *budget.Budget // Some of the part for produces, which only small ones get.
}

const (
	reserveParts = 8 // The reserve is one of this many parts.
	// A produce gets the reserve only if that has room for this many of its size. So larger ones always leave some for smaller.
	reserveSpare = 16
)

// NewMemory returns three budgets of part bytes each: for produces, for other requests, and for responses.
func NewMemory(part int64) Memory {
	reserve := part / reserveParts
	return Memory{
		part: part, produces: budget.New(part - reserve), reserve: budget.New(reserve), requests: budget.New(part), responses: budget.New(part),
	}
}

// forProduce returns the budget for a Produce of some size. In an overload, the produces that wait for the segmenter keep their
// memory for seconds, and a quiet client must not wait for that.
func (m Memory) forProduce(size int) *budget.Budget {
	if int64(size)*reserveSpare <= m.part/reserveParts-m.reserve.Held() {
		return m.reserve
	}
	return m.produces
}

// Held returns the bytes in use.
func (m Memory) Held() int64 {
	return m.produces.Held() + m.reserve.Held() + m.requests.Held() + m.responses.Held()
}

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
