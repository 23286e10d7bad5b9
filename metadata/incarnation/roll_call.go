package incarnation

import (
	"context"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/leases"
)

// If Postgres is lost again before the database has been opened, the roll call begins afresh, but keeps what it has found out.
const beginRollCall = `
UPDATE incarnation
SET state = CASE WHEN $3 OR state IN ('collecting', 'healing') THEN 'collecting' ELSE 'calling' END,
    replaced = $3 OR ` + wasReplaced + ` OR replaced AND state <> 'open',
    last_pass = CASE state WHEN 'open' THEN pass ELSE last_pass END,
    pass = $2, roll = $2, closed_at = now(), held_until = '-infinity', ` + stamp + `
WHERE one AND pass = $1 AND state IN ('open', 'calling', 'collecting', 'healing') AND (NOT ` + fits + ` OR $3 AND state = 'open')
RETURNING true`

const withdrawAnswers = `UPDATE roll_call SET answered = false, deposited = false`

// A gateway is expected to answer if its lease was live at the database's last sign of life. A dead gateway's row can stay for ever.
const enrolLeases = `
INSERT INTO roll_call (holder, leased_until, expected, peer, zone, spool)
SELECT DISTINCT ON (holder) holder, expires_at,
       expires_at > greatest((SELECT max(expires_at) FROM gateways) - $1::interval, (SELECT max(seen_at) FROM writers)), peer, zone, spool
FROM gateways ORDER BY holder, expires_at DESC
ON CONFLICT (holder) DO NOTHING`

// A mirror attends as a compactor does: it has no say, but the commits that follow its own cannot be replayed without its memory.
const enrolCompactors = `
INSERT INTO roll_call (holder, expected, compactor)
SELECT holder, false, true FROM (SELECT holder, expires_at FROM compactors UNION ALL SELECT holder, expires_at FROM mirrors) AS leases
WHERE expires_at > (SELECT max(expires_at) FROM gateways) - $1::interval
ON CONFLICT (holder) DO NOTHING`

// The wait for silent gateways is counted from the first answer, because a process that cannot answer may have closed the database.
const noteAnswer = `
UPDATE incarnation
SET state = CASE WHEN $2 THEN 'collecting' ELSE state END,
    closed_at = CASE WHEN EXISTS (SELECT FROM roll_call WHERE answered) THEN closed_at ELSE now() END, ` + stamp + `
WHERE one AND pass = $1 AND state IN ('calling', 'collecting') AND ` + fits + ` RETURNING true`

// A gateway that has gone is not expected if the database has the renewal at which the answering gateway, $5, found it gone.
const expectGateway = `
INSERT INTO roll_call (holder, expected, peer, zone, spool) SELECT $1, true, $2, $3, $4
WHERE NOT EXISTS (SELECT FROM roll_call WHERE holder = $5 AND leased_until >= $6)
ON CONFLICT (holder) DO UPDATE SET expected = true`

const markAnswered = `UPDATE roll_call SET answered = true, synchronous = $2 WHERE holder = $1`

const markDeposited = `UPDATE roll_call SET deposited = true WHERE holder = $1`

const beginCollecting = `
UPDATE incarnation SET state = 'collecting', ` + stamp + ` WHERE one AND pass = $1 AND state = 'calling' AND ` + fits + ` RETURNING true`

const reopen = `
UPDATE incarnation SET state = 'open', pass = $2, replaced = $3, ` + stamp + `
WHERE one AND pass = $1 AND state = 'calling' AND ` + fits + ` RETURNING true`

const selectRollCall = `SELECT holder, compactor, expected, answered, synchronous, deposited, peer, zone, spool FROM roll_call ORDER BY holder`

// A gateway has no row if another has taken its node id over. That one's lease then ends later than its own.
const selectLostRenewal = `
SELECT $2 > coalesce((SELECT leased_until FROM roll_call WHERE holder = $1), (SELECT max(leased_until) FROM roll_call), '-infinity')`

const selectUnaccounted = `
SELECT EXISTS (SELECT FROM roll_call WHERE expected AND NOT deposited)
    OR EXISTS (SELECT FROM gateways WHERE holder <> ALL (ARRAY(SELECT holder FROM roll_call)))`

// An Attendee is a gateway or a compactor in a roll call.
type Attendee struct {
	Process    int64
	Compactor  bool // It is never expected, and does not answer.
	Peer, Zone string
	Spool      segment.SpoolID

	Expected    bool // It held a lease when the database was lost, so it may have committed what the database lacks.
	Answered    bool
	Synchronous bool // When it last renewed its lease, commits waited for a standby.
	Deposited   bool
}

// Close begins a roll call on a database that no longer fits its row. If the caller knows that commits are missing, it closes a
// database that is being served too. It fails with ErrConflict if the database has changed hands since it was seen.
func (s *Store) Close(ctx context.Context, seen Status, missing bool) error {
	return s.change(ctx, func(tx *pg.Pipeline) {
		tx.Queue(awaitOldPass)
		if seen.State == Open {
			tx.Queue(clearRollCall)
		} else {
			tx.Queue(withdrawAnswers)
		}
		tx.Queue(enrolLeases, pg.LeaseTerm)
		tx.Queue(enrolCompactors, pg.LeaseTerm)
	}, beginRollCall, seen.pass, newPass(), missing)
}

// LostRenewal reports whether the database, as it was at its latest closing, lacked a renewal that it had acknowledged.
// A gateway renews every second, so this shows any loss of more than that, whatever else was lost.
func (s *Store) LostRenewal(ctx context.Context, r leases.Renewal) (lost bool, err error) {
	db := s.pool.Control.Pipeline()
	pg.ScanRow(db.Queue(selectLostRenewal, r.Own.Process, r.Until), &lost)
	err = db.Send(ctx)
	return lost, err
}

// Answer records that a gateway has looked for its newest commits, and whether any is missing. The other gateways that it knew of
// are expected to answer too. It fails with ErrConflict if the roll call is over.
func (s *Store) Answer(ctx context.Context, call Status, r leases.Renewal, missing bool) error {
	return s.change(ctx, func(tx *pg.Pipeline) {
		for _, l := range append([]leases.Acquaintance{{Lease: r.Own}}, r.Others...) {
			tx.Queue(expectGateway, l.Process, l.Peer, l.Zone, l.Spool, r.Own.Process, l.GoneBy)
		}
		tx.Queue(markAnswered, r.Own.Process, r.Synchronous)
	}, noteAnswer, call.pass, missing)
}

// Deposited records that a process has deposited all that it remembers. It fails with ErrClosed if the roll call is over.
func (s *Store) Deposited(ctx context.Context, call Status, process int64) error {
	ctx = call.Admit(ctx)
	return s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(markDeposited, process)
		return nil
	})
}

// Attendees returns the processes of the latest roll call.
func (s *Store) Attendees(ctx context.Context) (all []Attendee, err error) {
	var a Attendee
	db := s.pool.Control.Pipeline()
	dest := []any{&a.Process, &a.Compactor, &a.Expected, &a.Answered, &a.Synchronous, &a.Deposited, &a.Peer, &a.Zone, &a.Spool}
	pg.EachRow(db.Queue(selectRollCall), dest, func() error {
		all = append(all, a)
		return nil
	})
	err = db.Send(ctx)
	return all, err
}

// Unaccounted reports whether a gateway that may have committed has deposited nothing. Call it once the archive has been loaded,
// which may show gateways that the roll call had not heard of.
func (s *Store) Unaccounted(ctx context.Context) (silent bool, err error) {
	db := s.pool.Control.Pipeline()
	pg.ScanRow(db.Queue(selectUnaccounted), &silent)
	err = db.Send(ctx)
	return silent, err
}

// Collect makes a roll call end in a recovery. It fails with ErrConflict if another process has decided first.
func (s *Store) Collect(ctx context.Context, call Status) error {
	return s.change(ctx, nil, beginCollecting, call.pass)
}

// Reopen ends a roll call that found nothing missing. Unless the database is intact, the claims on groups are void, and processes
// will read everything afresh. also may add statements to the transaction. Reopen fails with ErrConflict if another process has
// decided first, or has found something missing meanwhile.
func (s *Store) Reopen(ctx context.Context, call Status, intact bool, also func(*pg.Pipeline)) error {
	return s.change(ctx, func(tx *pg.Pipeline) {
		if !intact {
			tx.Queue(voidClaims)
		}
		also(tx)
	}, reopen, call.pass, newPass(), !intact)
}
