package compactor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/silt/silt/metadata/compaction"
)

// keepUncommitted is how long a failed transaction is tried again. Without a limit, one that can never commit would stop all uploads for good.
const keepUncommitted = time.Hour

var errUncommitted = errors.New("postgres has yet to take the segments that were last uploaded")

// uncommitted holds the uploads whose segments are in the bucket but whose transactions failed. Nothing new is uploaded
// while there are any, so there are never more of them than the segments that are built at once.
type uncommitted struct {
	mu  sync.Mutex
	all []upload
}

type upload struct {
	compaction.Replacement
	work  work
	bytes int64 // The size of the segment's batches.
	at    time.Time
}

// commit replaces the old rows with the uploaded ones. If Postgres fails, it keeps the upload for another try.
// That is safe even if the transaction did commit, because the next try then finds the old rows gone and changes nothing.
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

// commitAgain retries the transactions that failed. It takes no lock, so it must not run while anything is being uploaded.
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

// mayUpload fails while any upload is uncommitted. Call it before loading rows, since those would be the same rows that were just uploaded.
func (c *compactor) mayUpload() error {
	if len(c.uncommitted.all) > 0 {
		return errUncommitted
	}
	return nil
}
