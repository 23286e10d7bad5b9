package bucket

import (
	"math/bits"
	"sync"
)

const (
	// If a request below minStretchedBytes times out, its size was not the cause, so its timeout is never stretched.
	minStretchedBytes = 16 << 10
	maxStretch        = 64
)

// An allowance learns by what factor to stretch the timeouts of requests. Silt cannot see bytes move while they are in the
// buffers of a socket, a proxy or a disk, and on a slow link those can take longer to empty than any fixed timeout. There is
// one factor for each doubling of size. Otherwise quick small requests would take away the time that large ones need.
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

// double raises the factor after a request timed out with the factor used. It doubles used and not the present factor, so
// requests that time out together double it only once.
func (a *allowance) double(size int64, used int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if stretch := &a.stretches[bits.Len64(uint64(size))]; size >= minStretchedBytes {
		*stretch = max(*stretch, min(2*used, maxStretch))
	}
}

// halve lowers the factor after a request needed far less time than the factor used gave it. It does nothing if the factor
// has changed since.
func (a *allowance) halve(size int64, used int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if stretch := &a.stretches[bits.Len64(uint64(size))]; *stretch == used {
		*stretch /= 2
	}
}
