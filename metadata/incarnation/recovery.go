package incarnation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/internal/pg"
)

// ErrInUse means that gateways serve from the database or are healing it, or that another restore is running.
var ErrInUse = errors.New("the database is in use by running gateways, or by another restore")

const (
	renewInterval = time.Second
	takeRetry     = 250 * time.Millisecond
	// takeTimeout is long enough for the leases of dead processes to run out, and for a roll call to reach its decision.
	takeTimeout = pg.LeaseTerm + 2*renewInterval
)

// A roll call that has only just begun may have gateways behind it that will heal the database by themselves.
const beginRestoring = `
UPDATE incarnation
SET state = 'restoring', pass = $1, last_pass = 0, roll = $1, replaced = true, closed_at = now(),
    held_until = now() + $2::interval, ` + stamp + `
WHERE one AND NOT (` + fits + ` AND CASE state
    WHEN 'open' THEN EXISTS (SELECT FROM gateways WHERE expires_at > now())
    WHEN 'calling' THEN closed_at > now() - $2::interval
    WHEN 'collecting' THEN closed_at > now() - $2::interval
    ELSE held_until > now() END)
RETURNING true`

const beginHealing = `
UPDATE incarnation SET state = 'healing', pass = $1, replaced = true, held_until = now() + $2::interval, ` + stamp + `
WHERE one AND pass = $3 AND (state = 'collecting' AND ` + fits + ` OR state = 'healing' AND (held_until <= now() OR NOT ` + fits + `))
RETURNING true`

const extendHold = `UPDATE incarnation SET held_until = now() + $2::interval, ` + stamp + ` WHERE one AND pass = $1 AND ` + fits + ` RETURNING true`

const endRecovery = `
UPDATE incarnation
SET state = 'open', pass = $2, recovered_at = greatest(recovered_at + 1, extract(epoch FROM now()) * 1000),
    held_until = '-infinity', ` + stamp + `
WHERE one AND pass = $1 AND ` + fits + ` RETURNING true`

// The recovery has accounted for the gateways that took no part in it, so clients need not be routed to them any longer.
const deleteAbsentGateways = `DELETE FROM gateways WHERE holder <> ALL (ARRAY(SELECT holder FROM roll_call WHERE deposited))`

const clearRollCall = `DELETE FROM roll_call`

// Lost takeovers have raised a slot's epoch by far less than this does. So no claim from before is honoured, and none is waited for.
const voidClaims = `UPDATE coordinators SET epoch = epoch + 1000000, expires_at = '-infinity'`

// Restore closes the database, runs work, and opens the database as a new incarnation. It must be called on a store for recovery,
// and work must use that store. If work fails or the process dies, the database stays closed until a later Restore succeeds.
//
// It waits a few seconds for the leases of dead processes to run out. If the database is still in use then, it fails with ErrInUse
// and has changed nothing.
func (s *Store) Restore(ctx context.Context, work func(context.Context) error) error {
	pass := newPass()
	for began := time.Now(); ; {
		err := s.change(ctx, func(tx *pg.Pipeline) {
			tx.Queue(awaitOldPass)
			tx.Queue(clearRollCall)
		}, beginRestoring, pass, pg.LeaseTerm)
		switch {
		case err == nil:
			return s.hold(ctx, pass, work)
		case !errors.Is(err, pg.ErrConflict):
			return err
		case time.Since(began) > takeTimeout:
			return ErrInUse
		case !pause.For(ctx, takeRetry):
			return ctx.Err()
		}
	}
}

// Heal is Restore for a gateway that has seen the roll call end, or has seen the last healer's lease run out. It fails with
// ErrConflict if another gateway came first. From then on no gateway can answer the roll call or deposit anything.
func (s *Store) Heal(ctx context.Context, seen Status, work func(context.Context) error) error {
	pass := newPass()
	if err := s.change(ctx, func(tx *pg.Pipeline) { tx.Queue(awaitOldPass) }, beginHealing, pass, pg.LeaseTerm, seen.pass); err != nil {
		return err
	}
	return s.hold(ctx, pass, work)
}

// hold runs work while it renews the lease that was taken under pass, and then opens the database.
func (s *Store) hold(ctx context.Context, pass pg.Pass, work func(context.Context) error) error {
	st, err := s.Read(ctx)
	if err != nil {
		return err
	}
	st.pass = pass
	s.Enter(st)

	working, stop := context.WithCancelCause(ctx)
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		for pause.For(working, renewInterval) {
			if err := s.extend(context.WithoutCancel(ctx), pass, pg.LeaseTerm); errors.Is(err, pg.ErrConflict) {
				stop(errOvertaken)
			}
		}
	}()
	err = work(working)
	stop(nil)
	<-renewing
	if errors.Is(context.Cause(working), errOvertaken) {
		return errOvertaken
	}
	if err != nil {
		_ = s.extend(context.WithoutCancel(ctx), pass, 0) // If this fails, the lease runs out.
		return err
	}
	st.State, st.pass = Open, newPass()
	err = s.change(ctx, func(tx *pg.Pipeline) {
		tx.Queue(voidClaims)
		tx.Queue(deleteAbsentGateways)
	}, endRecovery, pass, st.pass)
	if err == nil {
		s.Enter(st)
	}
	return err
}

var errOvertaken = fmt.Errorf("%w: Postgres was restarted, or another process has taken the recovery over", pg.ErrConflict)

func (s *Store) extend(ctx context.Context, pass pg.Pass, term time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, pg.RenewTimeout)
	defer cancel()
	return s.pool.Control.UpdateOne(ctx, new(bool), extendHold, pass, term)
}
