package simulation

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/history"
)

// bucketTimeout ends a call, as the real client's does.
const bucketTimeout = 10 * time.Second

// objects is the model of the bucket.
type objects struct {
	link
	mu       sync.Mutex
	contents map[segment.ID][]byte // Keeps deleted objects too, to catch a key that is given a second content.
	stored   map[segment.ID]time.Time
}

func newObjects() *objects {
	return &objects{contents: map[segment.ID][]byte{}, stored: map[segment.ID]time.Time{}}
}

func (o *objects) list() map[segment.ID]time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.stored)
}

// A bucketClient has the two methods that the write path and the spools call.
type bucketClient struct {
	bucket.Bucket
	p *process
}

func (p *process) reachBucket() bucketClient { return bucketClient{p: p} }

func request[T any](ctx context.Context, p *process, serve func(*objects) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	return call(ctx, p, route{60 * time.Millisecond, []*link{&p.toBucket, &p.bucket.link}}, func() (T, error) {
		p.bucket.mu.Lock()
		defer p.bucket.mu.Unlock()
		return serve(p.bucket)
	})
}

func (c bucketClient) Put(ctx context.Context, key string, body []byte) error {
	id, _ := segment.ParseKey(key)
	_, err := request(ctx, c.p, func(o *objects) (any, error) {
		if before := o.contents[id]; before != nil && !bytes.Equal(before, body) {
			c.p.anomaly(history.Damaged, "%s was given two contents", id)
		}
		o.contents[id], o.stored[id] = body, time.Now()
		return nil, nil
	})
	return err
}

func (c bucketClient) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	id, _ := segment.ParseKey(key)
	return request(ctx, c.p, func(o *objects) ([]byte, error) {
		if _, there := o.stored[id]; !there || position+length > int64(len(o.contents[id])) {
			return nil, bucket.ErrNotFound
		}
		return bytes.Clone(o.contents[id][position:][:length]), nil
	})
}

func (c bucketClient) remove(ids []segment.ID) error {
	_, err := request(c.p.ctx, c.p, func(o *objects) (any, error) {
		for _, id := range ids {
			delete(o.stored, id)
		}
		return nil, nil
	})
	return err
}
