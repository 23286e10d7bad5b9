package journal

import "sync"

// recentBytes bounds each of the two generations of a recent.
const recentBytes = 1 << 20

// recent is a map that forgets the keys that have gone longest without being set. Its zero value is empty.
type recent[K comparable, V any] struct {
	mu           sync.Mutex
	newer, older map[K]V
	bytes        int // Of all that was set in newer.
}

func (r *recent[K, V]) get(key K) (V, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v, ok := r.newer[key]
	if !ok {
		v, ok = r.older[key]
	}
	return v, ok
}

// set stores a value. bytes is the memory that the key and the value point to.
func (r *recent[K, V]) set(key K, v V, bytes int) {
	const overhead = 128
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.newer == nil || r.bytes > recentBytes {
		r.newer, r.older, r.bytes = map[K]V{}, r.newer, 0
	}
	r.newer[key], r.bytes = v, r.bytes+bytes+overhead
}
