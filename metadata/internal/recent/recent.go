// Package recent has the bounded map in which a process keeps the rows that it presumes, and the schemas that it has read.
package recent

import (
	"cmp"
	"sync"
)

const defaultMaxBytes = 2 << 20

// A Map forgets the keys that have gone longest without being set. Its zero value is empty.
type Map[K comparable, V any] struct {
	MaxBytes int // Each of its two generations may take half of this. 0 means 2 MiB.

	mu           sync.Mutex
	newer, older map[K]V
	bytes        int // Of all that was set in newer.
}

// Get returns the value that was last set for a key, unless it has been forgotten.
func (m *Map[K, V]) Get(key K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v, ok := m.newer[key]
	if !ok {
		v, ok = m.older[key]
	}
	return v, ok
}

// Set stores a value. bytes is the memory that the key and the value point to.
func (m *Map[K, V]) Set(key K, v V, bytes int) {
	const overhead = 128
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newer == nil || m.bytes > cmp.Or(m.MaxBytes, defaultMaxBytes)/2 {
		m.newer, m.older, m.bytes = map[K]V{}, m.newer, 0
	}
	m.newer[key], m.bytes = v, m.bytes+bytes+overhead
}
