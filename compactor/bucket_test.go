package compactor

import (
	"bytes"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/segment"
)

// memory is a bucket whose objects are all old enough to be swept.
type memory struct {
	mu      sync.Mutex
	objects map[string][]byte
}

func (m *memory) Put(ctx context.Context, key string, body []byte) error {
	return m.PutParts(ctx, key, [][]byte{body})
}

func (m *memory) PutParts(_ context.Context, key string, body [][]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects[key] = bytes.Join(body, nil)
	return nil
}

func (m *memory) Create(_ context.Context, key string, body []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if stored, taken := m.objects[key]; taken && !bytes.Equal(stored, body) {
		return bucket.ErrExists
	}
	m.objects[key] = bytes.Clone(body)
	return nil
}

func (m *memory) Get(_ context.Context, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects[key] == nil {
		return nil, bucket.ErrNotFound
	}
	return bytes.Clone(m.objects[key]), nil
}

func (m *memory) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	data, err := m.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	if position+length > int64(len(data)) {
		return nil, bucket.ErrTruncated
	}
	return data[position:][:length], nil
}

func (m *memory) keys(folder string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.objects)), func(key string) bool { return !strings.HasPrefix(key, folder) })
}

func (m *memory) size(folder string) (bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, data := range m.objects {
		if strings.HasPrefix(key, folder) {
			bytes += len(data)
		}
	}
	return bytes
}

func (m *memory) List(_ context.Context, folder string) iter.Seq2[bucket.Object, error] {
	return func(yield func(bucket.Object, error) bool) {
		for _, key := range m.keys(folder) {
			m.mu.Lock()
			size := len(m.objects[key])
			m.mu.Unlock()
			if !yield(bucket.Object{Key: key, Size: int64(size)}, nil) {
				return
			}
		}
	}
}

func (m *memory) Delete(_ context.Context, keys []string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range keys {
		delete(m.objects, key)
	}
	return keys, nil
}

func (m *memory) holds(text string) bool {
	return slices.ContainsFunc(m.keys(segment.Folder), func(key string) bool {
		data, _ := m.Get(context.Background(), key)
		return bytes.Contains(data, []byte(text))
	})
}

// A hooked bucket lets a test act just after a request has taken effect, and make it seem to have failed.
type hooked struct {
	*memory
	hook  sync.Mutex
	after func(op string) error
}

func (h *hooked) done(op string, err error) error {
	h.hook.Lock()
	defer h.hook.Unlock()
	if err != nil || h.after == nil {
		return err
	}
	return h.after(op)
}

// once runs do after the next request of a kind, as if the process were paused there.
func (h *hooked) once(op string, do func()) {
	h.after = func(done string) error {
		if done == op {
			h.after = nil
			do()
		}
		return nil
	}
}

func (h *hooked) Put(ctx context.Context, key string, body []byte) error {
	return h.done("put", h.memory.Put(ctx, key, body))
}

func (h *hooked) PutParts(ctx context.Context, key string, body [][]byte) error {
	return h.Put(ctx, key, bytes.Join(body, nil))
}

func (h *hooked) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	data, err := h.memory.GetRange(ctx, key, position, length)
	return data, h.done("get", err)
}

func (h *hooked) Delete(ctx context.Context, keys []string) ([]string, error) {
	gone, err := h.memory.Delete(ctx, keys)
	if err = h.done("delete", err); err != nil {
		return nil, err
	}
	return gone, nil
}
