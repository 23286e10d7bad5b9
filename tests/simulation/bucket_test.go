package simulation

import (
	"bytes"
	"context"
	"iter"
	"maps"
	"path"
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
	folders  map[string][]segment.ID // Has deleted objects too.
	archive  []*increment            // The increment with number n is at n-1.
}

func newObjects() *objects {
	return &objects{contents: map[segment.ID][]byte{}, stored: map[segment.ID]time.Time{}, folders: map[string][]segment.ID{}}
}

func (o *objects) list() map[segment.ID]time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.stored)
}

// A bucketClient has the methods that the write path, the spools and a salvage call.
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

func (c bucketClient) PutParts(ctx context.Context, key string, body [][]byte) error {
	return c.Put(ctx, key, bytes.Join(body, nil))
}

func (c bucketClient) Put(ctx context.Context, key string, body []byte) error {
	id, _ := segment.ParseKey(key)
	_, err := request(ctx, c.p, func(o *objects) (any, error) {
		switch before := o.contents[id]; {
		case before == nil:
			folder, _ := path.Split(key)
			o.folders[folder] = append(o.folders[folder], id)
		case bytes.Equal(before, body):
		case c.p.hasLostCommits() && (bytes.HasPrefix(before, body) || bytes.HasPrefix(body, before)):
			// An upload of the length that Postgres had before the loss can land beside one of the length that it has now.
		default:
			c.p.anomaly(history.Damaged, "%s was given two contents", id)
		}
		o.contents[id], o.stored[id] = body, time.Now()
		return nil, nil
	})
	return err
}

// Append now and then stores half of the body, and fails.
func (c bucketClient) Append(ctx context.Context, key string, position int64, body []byte) error {
	id, _ := segment.ParseKey(key)
	_, err := request(ctx, c.p, func(o *objects) (_ any, err error) {
		switch _, there := o.stored[id]; {
		case position != int64(len(o.contents[id])):
			c.p.anomaly(history.Damaged, "%s has %d bytes, and is appended to at %d", id, len(o.contents[id]), position)
		case position == 0:
			folder, _ := path.Split(key)
			o.folders[folder] = append(o.folders[folder], id)
		case !there:
			return nil, bucket.ErrNotFound
		}
		if c.p.luck.IntN(20) == 0 {
			body, err = body[:len(body)/2], errLost
		}
		o.contents[id], o.stored[id] = append(o.contents[id], body...), time.Now()
		return nil, err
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

// List answers at once for a folder that has never had an object. A salvage lists 256 folders, and most are like that.
func (c bucketClient) List(ctx context.Context, folder string) iter.Seq2[bucket.Object, error] {
	return func(yield func(bucket.Object, error) bool) {
		c.p.bucket.mu.Lock()
		unused := len(c.p.bucket.folders[folder]) == 0
		c.p.bucket.mu.Unlock()
		if unused {
			return
		}
		listed, err := request(ctx, c.p, func(o *objects) (listed []bucket.Object, _ error) {
			for _, id := range o.folders[folder] {
				if modified, there := o.stored[id]; there {
					listed = append(listed, bucket.Object{Key: id.Key(), Size: int64(len(o.contents[id])), Modified: modified})
				}
			}
			return listed, nil
		})
		if err != nil {
			yield(bucket.Object{}, err)
		}
		for _, object := range listed {
			if !yield(object, nil) {
				return
			}
		}
	}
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
