package pg

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrMustRead is what the function of a presumed transaction returns if its process knows too little to decide.
var ErrMustRead = errors.New("the transaction cannot be decided without reading")

// errMistaken means that Postgres found a presumption false, and wrote nothing.
var errMistaken = errors.New("the database has changed since this process saw it")

// presumptionFalse is the SQLSTATE with which the function presume fails.
const presumptionFalse = "SI002"

// The presumed time must be within a second of Postgres's, so a transaction that was held up on its way does not commit.
const presumeClock = `SELECT now, nextval('offset_order'), presume(abs(now - $1) <= 1000) FROM (` + selectClock + `) AS clock (now)`

// A presumption is the state of a transaction that is decided before anything is sent.
type presumption struct {
	now      int64
	mistaken []func()
}

// TransactPresuming is Transact, but first tries to make do with one round trip. In that try tx.Presuming is true, and fn cannot
// send anything. It decides from what its process remembers, and queues statements that take its locks and pass all that it relied on
// to the SQL function presume. If Postgres finds any of it false, or if fn fails, fn is called again in an ordinary transaction.
func (s *Share) TransactPresuming(ctx context.Context, fn func(*Pipeline) error) error {
	var decided bool
	var try *presumption
	err := s.Transact(ctx, func(tx *Pipeline) error {
		try = &presumption{}
		tx.presumption = try
		// The pass is taken before fn looks at anything, so that what fn decides before a recovery cannot commit after it.
		tx.fixPass(ctx)
		if err := fn(tx); err != nil {
			return err
		}
		decided = true
		tx.queueClockCheck()
		return nil
	})
	if errors.Is(err, errMistaken) {
		for _, fn := range try.mistaken {
			fn()
		}
	} else if try == nil || decided {
		return err
	}
	return s.Transact(ctx, fn)
}

// Presuming reports whether the transaction must be decided without a round trip. See TransactPresuming.
func (p *Pipeline) Presuming() bool { return p.presumption != nil }

// IfMistaken has fn called if Postgres finds one of the transaction's presumptions false.
func (p *Pipeline) IfMistaken(fn func()) { p.presumption.mistaken = append(p.presumption.mistaken, fn) }

// PresumeClockAndStamp stands in for QueueClockAndStamp in a presumed transaction. Call it after looking up what the transaction
// builds on, all of which this process's own committed transactions must have left or found.
func (p *Pipeline) PresumeClockAndStamp() (now int64, _ error) {
	pool := p.share.pool
	p.stamped, p.Draft().Stamp = true, pool.Keeper.SpareStamp()
	if p.draft.Stamp == 0 {
		return 0, ErrMustRead
	}
	p.presumption.now = pool.clock.estimate()
	return p.presumption.now, nil
}

// queueClockCheck comes last, so that the clock is read behind all of the transaction's locks.
func (p *Pipeline) queueClockCheck() {
	var now int64
	asked := time.Now()
	EachRow(p.Queue(presumeClock, p.presumption.now), []any{&now, &p.Draft().Drawn, nil}, func() error {
		p.share.pool.clock.note(now, asked)
		return nil
	})
}

// keepPreparedIfMistaken empties a batch as soon as one of its presumptions has failed. When a batch fails, pgx forgets the prepared
// statements of all the queries in it, and preparing them again would cost four round trips.
func keepPreparedIfMistaken(batch *pgx.Batch) {
	for _, q := range batch.QueuedQueries {
		read := q.Fn
		q.Fn = func(results pgx.BatchResults) (err error) {
			if read != nil {
				err = read(results)
			} else {
				_, err = results.Exec()
			}
			if isMistake(err) {
				batch.QueuedQueries = nil
			}
			return err
		}
	}
}

func isMistake(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == presumptionFalse
}

// A clock follows Postgres's, from the latest reading that a transaction took.
type clock struct {
	mu           sync.Mutex
	reading      int64     // Milliseconds.
	asked, heard time.Time // The reading was taken between these.
}

func (c *clock) note(reading int64, asked time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reading, c.asked, c.heard = reading, asked, time.Now()
}

// estimate returns this machine's time if Postgres's can be the same, and otherwise the nearest that Postgres's can be. So it is wrong
// by no more than the reading's round trip took.
func (c *clock) estimate() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	const rounding = 1
	earliest, latest := c.reading+now.Sub(c.heard).Milliseconds(), c.reading+now.Sub(c.asked).Milliseconds()+rounding
	return min(max(now.UnixMilli(), earliest), latest)
}
