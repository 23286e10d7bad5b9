package sink

import (
	"cmp"
	"fmt"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
)

// This file decides what to keep of a fetch. It does no I/O.

// maxOffset leaves room above any offset that is copied, so that sums of offsets cannot overflow.
const maxOffset = 1 << 62

// Fetched is the source's answer to a Fetch for one partition.
type Fetched struct {
	// Records are the batches as they came, from an uncommitted read at the cursor's position. There may be none, and the last may be cut
	// short. The Writer keeps them, so the caller must not change or reuse those bytes.
	Records []byte
	// Start is the source's log start offset, or negative if it is not known. Silt's follows it. If it is above the cursor's position,
	// the offsets between the two are left out: to go on after OFFSET_OUT_OF_RANGE, pass only Start.
	Start ledger.Offset
}

// A piece is consecutive batches of one partition that one commit stores.
type piece struct {
	ledger.Copy // It has no slices until its segment is encoded.
	cursor      *Cursor
	batches     []batch.Batch
	to          Position
}

// cut turns a fetch into the piece that follows a position, in a partition with the given start.
func cut(at Position, start ledger.Offset, f Fetched) (*piece, error) {
	if f.Start > maxOffset {
		return nil, fmt.Errorf("%w: the source starts at offset %d", ErrUnreadable, f.Start)
	}
	p := &piece{Copy: ledger.Copy{From: at.Offset, Resume: max(at.Offset, f.Start), Start: max(start, f.Start)}, to: at}
	if p.Resume > p.From {
		p.to = Position{Offset: p.Resume, LeaderEpoch: -1}
	}
	batches, bad := batch.SplitFetched(f.Records)
	for _, b := range batches {
		if err := p.add(b); err != nil {
			return nil, err
		}
	}
	// The batches before a bad one are kept. The next fetch then begins with the bad one, and fails.
	if bad != nil && len(p.batches) == 0 {
		return nil, fmt.Errorf("%w, at offset %d: %w", ErrUnreadable, p.to.Offset, bad)
	}
	return p, nil
}

func (p *piece) add(b batch.Batch) error {
	base := ledger.Offset(b.BaseOffset())
	end := ledger.LogBatch{Base: base, Batch: b}.End()
	switch {
	case base < 0 || base > maxOffset || end <= base || b.Count() < 0 || int64(b.Count()) > int64(end-base):
		return fmt.Errorf("%w: it has %d records at offsets %d to %d", ErrUnreadable, b.Count(), base, end-1)
	case end <= p.Resume && len(p.batches) == 0:
		return nil
	case base < p.to.Offset && p.to.Offset > p.Start:
		// Only the log's start can lie inside a batch. Any other position is the end of a batch that the source once had.
		return fmt.Errorf("%w: it has a batch of offsets %d to %d, and a batch that ended at %d was copied", ErrDiverged, base, end-1, p.to.Offset-1)
	}
	if err := p.noteTurn(b); err != nil {
		return fmt.Errorf("%w, at offset %d: %w", ErrUnreadable, base, err)
	}
	if base > p.to.Offset {
		p.Hole = cmp.Or(p.Hole, p.to.Offset)
	}
	p.batches, p.to = append(p.batches, b), Position{end, b.LeaderEpoch()}
	return nil
}

var endings = map[int16]ledger.State{batch.AbortType: ledger.Aborted, batch.CommitType: ledger.Committed}

// noteTurn notes what a batch means to its producer's transaction. One that key compaction has emptied opens none.
func (p *piece) noteTurn(b batch.Batch) error {
	turn := ledger.Turn{Identity: ledger.Identity{Producer: ledger.ProducerID(b.ProducerID()), Epoch: b.ProducerEpoch()}}
	switch {
	case !b.Transactional() || turn.Producer < 0 || !b.Control() && b.Count() == 0:
		return nil
	case !b.Control():
		turn.State = ledger.Ongoing
		if n := len(p.Turns); n > 0 && p.Turns[n-1].Identity == turn.Identity && p.Turns[n-1].State == ledger.Ongoing {
			return nil
		}
	case b.Count() > 0:
		kind, err := b.ControlType()
		if turn.State = endings[kind]; err != nil || turn.State == ledger.Empty {
			return err
		}
	}
	turn.Offset = ledger.Offset(b.BaseOffset())
	p.Turns = append(p.Turns, turn)
	return nil
}

// join adds the next piece of the same cursor. It reports false if offsets are left out between the two.
func (p *piece) join(next *piece) bool {
	if next.Resume > next.From {
		return false
	}
	p.batches, p.Turns = append(p.batches, next.batches...), append(p.Turns, next.Turns...)
	p.Hole, p.Start, p.to = cmp.Or(p.Hole, next.Hole), next.Start, next.to
	return true
}
