package bucket

import (
	"math/bits"
	"sync"
)

const (
	// A request below minStretchedBytes that times out was not held up by its size.
	minStretchedBytes = 16 << 10
	maxStretch        = 64
)

// An allowance learns how much longer than usual requests must be waited for. Silt cannot see bytes move while they are
// in the buffers of a socket, a proxy or a disk, and on a slow link those can take longer to empty than any fixed timeout.
// Each doubling of size learns for itself, or quick small requests would take away the time that large ones need.
type allowance struct {
	mu        sync.Mutex
	stretches [64]int64
}

// stretch is the factor by which the timeout of a request of this size is lengthened.
func (a *allowance) stretch(size int64) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return max(1, a.stretches[bits.Len64(uint64(size))])
}

// double is given the stretch that was too short, so requests that time out together double it only once.
func (a *allowance) double(size int64, used int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if stretch := &a.stretches[bits.Len64(uint64(size))]; size >= minStretchedBytes {
		*stretch = max(*stretch, min(2*used, maxStretch))
	}
}

// halve is given the stretch that was far more than enough.
func (a *allowance) halve(size int64, used int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if stretch := &a.stretches[bits.Len64(uint64(size))]; *stretch == used {
		*stretch /= 2
	}
}
