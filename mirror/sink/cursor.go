package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// The errors that end a cursor. After any other, such as a failure of Postgres or the bucket, wait a moment and open a new one.
var (
	// ErrMoved means that the head is not where the cursor is: another mirror has written, or Postgres has lost commits. Open a new one.
	ErrMoved = errors.New("the partition's head has moved")
	// ErrFenced means that the topic is stopped, promoted or deleted. Leave the partition alone.
	ErrFenced = errors.New("the topic no longer follows its source")
	// ErrDiverged means that the source's batches do not continue what Silt has. Stop the topic, with the error as the reason.
	ErrDiverged = errors.New("the source does not continue what was copied")
	// ErrUnreadable means that a fetched batch is damaged, or has an old format, in which case the error is also batch.ErrOldFormat.
	// Open a new cursor and fetch it again. If that does not help, stop the topic.
	ErrUnreadable = errors.New("a batch of the source cannot be copied")
)

// A Position is where a mirror goes on in a partition of the source.
type Position struct {
	Offset      ledger.Offset // The offset to fetch next.
	LeaderEpoch int32         // That of the last batch before it, or -1.
}

// A Cursor is a Writer's position in one partition, which is ahead of the head by what is not yet committed. Its first error ends it.
// It holds nothing that must be closed.
type Cursor struct {
	Topic     *journal.Topic
	Partition int32

	writer *Writer
	// The writer's mutex guards the rest.
	at      Position
	start   ledger.Offset
	pending int // Its pieces whose commits have not ended.
	err     error
}

// Open returns a cursor for each of a topic's partitions, at the position that Postgres has.
func (w *Writer) Open(ctx context.Context, topic *journal.Topic) ([]*Cursor, error) {
	if topic.Mirror.State != journal.Following {
		return nil, ErrFenced
	}
	status, err := w.cfg.Store.Mirrors.StatusOf(ctx, topic)
	if err != nil {
		return nil, err
	}
	// If another mirror has committed meanwhile, a leader epoch may be newer than its head, and the source would seem truncated.
	// After this refresh, such a cursor's first Position fails.
	if err := w.cfg.Store.Views.Refresh(ctx); err != nil {
		return nil, err
	}
	cursors := make([]*Cursor, len(topic.Partitions))
	for i, p := range status[0].Progress {
		cursors[i] = &Cursor{Topic: topic, Partition: int32(i), writer: w, at: Position{p.Head, p.LeaderEpoch}, start: p.Start}
	}
	return cursors, nil
}

// Position returns where to fetch next, or the error that has ended the cursor. Call it before each fetch, even while the partition is
// idle, since that is how a cursor notices that Postgres has lost its commits.
func (c *Cursor) Position() (Position, error) {
	c.writer.mu.Lock()
	defer c.writer.mu.Unlock()
	if c.err == nil && c.pending == 0 {
		if log := c.writer.cfg.Store.Views.Logs([]ledger.Partition{c.partition()})[0]; log.Err == nil && log.Head != c.at.Offset {
			c.fail(ErrMoved)
		}
	}
	return c.at, c.err
}

func (c *Cursor) partition() ledger.Partition { return c.Topic.Partitions[c.Partition] }

// fail ends the cursor, unless it has ended already. It needs the writer's mutex.
func (c *Cursor) fail(err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("partition %d: %w", c.Partition, err)
	}
}

var refusals = map[ledger.Outcome]error{
	ledger.OutOfOrder: ErrMoved,
	ledger.Gone:       ErrFenced,
	ledger.Dropped:    errors.New("its shard takes no writes at the moment"),
	ledger.NoTransaction: fmt.Errorf("%w: key compaction may have removed the marker of a transaction that is open here, so its end is "+
		"unknown; give the source's topic a delete.retention.ms of more than twice the mirror's longest outage", ErrDiverged),
}
