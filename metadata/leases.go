package metadata

import (
	"context"
	"time"

	"github.com/silt/silt/internal/segment"
)

// A lease passes to another holder only once it has run out. A holder that comes back late keeps it.
const upsertLease = `
INSERT INTO gateways AS g (node_id, holder, writer, addresses, peer, zone, spool, draining, expires_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, now() + $9::interval)
ON CONFLICT (node_id) DO UPDATE
SET (holder, writer, addresses, peer, zone, spool, draining, expires_at) =
    (excluded.holder, excluded.writer, excluded.addresses, excluded.peer, excluded.zone, excluded.spool,
     excluded.draining, excluded.expires_at)
WHERE g.holder = excluded.holder OR g.expires_at < now()`

const selectLeases = `
SELECT node_id, holder, writer, addresses, peer, zone, spool, draining, expires_at < now() FROM gateways ORDER BY node_id`

const deleteLease = `DELETE FROM gateways WHERE holder = $1`

// RenewInterval is how often a process renews its lease. A gateway reads the others' leases at the same time.
const RenewInterval = time.Second

// leaseTimeout leaves time for another try within a term.
const leaseTimeout = 2 * time.Second

// A Lease is a gateway's claim on a node id.
type Lease struct {
	NodeID    int32
	Holder    int64    // Random, and different in each process.
	Addresses []string // What it advertises, one for each listener.
	Peer      string   // Where other gateways call it.
	Zone      string
	Spool     segment.SpoolID  // 0 if it has none.
	Writer    segment.WriterID // The store fills it in.
	Draining  bool
	Expired   bool // By Postgres's clock.
}

// Leases returns every lease, by node id. If claim is not nil, it first takes or renews that one if it may.
func (s *Store) Leases(ctx context.Context, claim *Lease) ([]Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	var leases []Lease
	err := transact(ctx, s.control, func(tx *session) error {
		if claim != nil {
			tx.queue(upsertLease, claim.NodeID, claim.Holder, s.Writer(), claim.Addresses, claim.Peer, claim.Zone, claim.Spool,
				claim.Draining, LeaseTerm)
		}
		var l Lease
		dest := []any{&l.NodeID, &l.Holder, &l.Writer, &l.Addresses, &l.Peer, &l.Zone, &l.Spool, &l.Draining, &l.Expired}
		eachRow(tx.queue(selectLeases), dest, func() error {
			leases = append(leases, l)
			return nil
		})
		return nil
	})
	return leases, err
}

// ReleaseLease gives up a holder's lease, so that its node id is free at once.
func (s *Store) ReleaseLease(ctx context.Context, holder int64) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	return transact(ctx, s.control, func(tx *session) error {
		tx.queue(deleteLease, holder)
		return nil
	})
}
