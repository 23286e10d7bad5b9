package pg

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/metadata/internal/redo"
)

// Stamps come from the sequence that orders groups' offsets, so that a replayed offset can take its record's stamp as its ordinal.
const drawStamp = `SELECT nextval('offset_order')`

const selectClockAndStamp = selectClock + `, nextval('offset_order')`

const writeReceipt = `
INSERT INTO receipts AS r (process, lane, number) VALUES ($1, $2, $3)
ON CONFLICT (process, lane) DO UPDATE SET number = greatest(r.number, excluded.number), written_at = now()`

// Draft returns what is to be remembered of the transaction. It is remembered only if it also draws a stamp.
func (p *Pipeline) Draft() *redo.Draft {
	if p.draft == nil {
		p.draft = &redo.Draft{}
	}
	return p.draft
}

// QueueStamp has the transaction remembered once it has committed. Queue it behind the transaction's locks, and again behind any that
// it takes later. Of two transactions that lock the same row, the later one then has the higher stamp.
func (p *Pipeline) QueueStamp() {
	p.stamped = true
	d := p.Draft()
	EachRow(p.Queue(drawStamp), []any{&d.Drawn}, func() error {
		d.Stamp = d.Drawn
		return nil
	})
}

// QueueClockAndStamp does the work of QueueClock and QueueStamp in one statement.
func (p *Pipeline) QueueClockAndStamp(now *int64) {
	p.stamped = true
	d, asked := p.Draft(), time.Now()
	EachRow(p.Queue(selectClockAndStamp), []any{now, &d.Drawn}, func() error {
		d.Stamp = d.Drawn
		p.share.pool.clock.note(*now, asked)
		return nil
	})
}

// Remembering adds each statement that fn queues to the draft too, so that a replay runs it as it is.
func (p *Pipeline) Remembering(fn func()) {
	outer := p.remembering
	p.remembering = true
	fn()
	p.remembering = outer
}

// commitAndRemember commits, and hands the draft to the keeper. accounts is what keeper.Accounts was when the transaction began.
func (p *Pipeline) commitAndRemember(ctx context.Context, keeper *redo.Keeper, accounts int64) error {
	if keeper == nil || !p.stamped {
		return p.commit(ctx)
	}
	d := p.draft
	// A journal entry shows by itself whether a database has the transaction.
	if !d.Appends() {
		d.Receipt = keeper.TakeLane()
		defer keeper.FreeLane(d.Receipt)
		p.Queue(writeReceipt, keeper.Process, d.Receipt.Lane, d.Receipt.Number)
	}
	// A transaction that draws its stamp in its last round trip has none yet. It fills in its draft from the replies.
	if d.Stamp != 0 {
		keeper.Doubt(d)
	}
	if err := p.commit(ctx); err != nil {
		if !errors.Is(err, ErrUnknown) {
			keeper.Discard(d)
		}
		return err
	}
	if !keeper.Confirm(d, accounts) {
		return fmt.Errorf("%w: the server that answered may have been replaced", ErrUnknown)
	}
	return nil
}
