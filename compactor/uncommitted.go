package compactor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/silt/silt/metadata/compaction"
)

// keepUncommitted bounds how long one replacement that Postgres will never take can hold up the others.
const keepUncommitted = time.Hour

var errUncommitted = errors.New("postgres has yet to take the segments that were last uploaded")

// uncommitted is the replacements whose segments are in the bucket, and whose transactions failed.
// Nothing else is uploaded while there are any, so there are at most as many as are built at once.
type uncommitted struct {
	mu  sync.Mutex
	all []upload
}

type upload struct {
	compaction.Replacement
	work  work
	bytes int64 // Of its batches.
	at    time.Time
}

// commit keeps an upload for another try if Postgres fails. That is safe even if the transaction
// has committed after all, because the next one then finds the old rows gone.
func (c *compactor) commit(ctx context.Context, u upload) error {
	err := c.store.Compaction.Replace(ctx, u.Replacement)
	if err == nil {
		c.metrics.written.WithLabelValues(string(u.work)).Add(float64(u.bytes))
	} else if !isOvertaken(err) && time.Since(u.at) < keepUncommitted {
		c.uncommitted.mu.Lock()
		defer c.uncommitted.mu.Unlock()
		c.uncommitted.all = append(c.uncommitted.all, u)
	}
	return err
}

// commitAgain runs between uploads, and never beside one.
func (c *compactor) commitAgain(ctx context.Context) (failed error) {
	all := c.uncommitted.all
	c.uncommitted.all = nil
	for _, u := range all {
		if err := c.commit(ctx, u); !isOvertaken(err) {
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

// mayUpload precedes the loading of rows, which would be the same ones that were last uploaded.
func (c *compactor) mayUpload() error {
	if len(c.uncommitted.all) > 0 {
		return errUncommitted
	}
	return nil
}
