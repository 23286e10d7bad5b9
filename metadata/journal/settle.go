package journal

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
	"github.com/silt/silt/metadata/segments"
)

// settleChunk is an insert because a SELECT could miss a commit that is still in flight. The insert waits for such a commit, and
// makes a later one fail. The update changes nothing, but it is a write, so its COMMIT proves that the standby has the row that it
// found.
const settleChunk = `
INSERT INTO chunks (writer, number, committed) VALUES ($1, $2, false)
ON CONFLICT (writer, number) DO UPDATE SET committed = chunks.committed
RETURNING committed, EXISTS (SELECT FROM writers WHERE id = $1)`

// settleDraft settles a commit, and has it remembered if it happened.
func (cs *Commits) settleDraft(ctx context.Context, chunk ledger.Chunk, draft *redo.Draft) error {
	for {
		accounts := cs.pool.Keeper.Accounts()
		err := cs.settle(ctx, chunk)
		if errors.Is(err, pg.ErrSealed) || errors.Is(err, pg.ErrTooLate) {
			cs.pool.Keeper.Discard(draft)
		}
		if err != nil || cs.pool.Keeper.Confirm(draft, accounts) {
			return err
		}
	}
}

// settle learns whether the transaction that held the chunk committed, and makes sure that it never will if it has not. It returns
// nil if it did commit. At most one COMMIT of a chunk is ever in doubt, so in that case the verdicts that the caller has in memory are the
// ones that were stored.
func (cs *Commits) settle(ctx context.Context, chunk ledger.Chunk) error {
	for {
		committed, remembered, err := cs.forceOutcome(ctx, chunk)
		switch {
		case cs.segments.Replaced(chunk.Segment.Writer):
			return errRecovered
		case err == nil && committed:
			return nil
		case err == nil && remembered && chunk.Spooled:
			return fmt.Errorf("%w: a commit to %s was lost", pg.ErrSealed, chunk.Segment)
		case err == nil && remembered:
			return fmt.Errorf("%w: the commit of chunk %s was lost", pg.ErrTooLate, chunk.Segment)
		case err == nil, !pause.For(ctx, pollInterval):
			return fmt.Errorf("%w: chunk %s", pg.ErrUnknown, chunk.Segment)
		}
	}
}

// forceOutcome waits for the chunk's commit if that is in flight, and refuses it from then on. remembered is false if the row of the
// chunk's writer, or of its spooled segment, is gone. A spooled chunk has no row of its own: its segment is sealed, and the final
// length tells whether the chunk is in it.
func (cs *Commits) forceOutcome(ctx context.Context, chunk ledger.Chunk) (committed, remembered bool, err error) {
	if chunk.Spooled {
		sealed, err := cs.segments.Seal(ctx, chunk.Segment)
		return sealed.Bytes >= chunk.Bytes, sealed.State != segments.Forgotten, err
	}
	err = cs.pool.Commits.Transact(ctx, func(tx *pg.Pipeline) error {
		pg.ScanRow(tx.Queue(settleChunk, chunk.Segment.Writer, chunk.Segment.Number), &committed, &remembered)
		return nil
	})
	return committed, remembered, err
}
