// Package leases records which gateways and compactors are alive.
//
// Its API may change.
package leases

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/segments"
)

// A lease passes to another process only once it has run out. If no other process has taken it, its own can still renew it late.
const upsertLease = `
INSERT INTO gateways AS g (node_id, holder, writer, addresses, peer, zone, spool, draining, expires_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, now() + $9::interval)
ON CONFLICT (node_id) DO UPDATE
SET (holder, writer, addresses, peer, zone, spool, draining, expires_at) =
    (excluded.holder, excluded.writer, excluded.addresses, excluded.peer, excluded.zone, excluded.spool,
     excluded.draining, excluded.expires_at)
WHERE g.holder = excluded.holder OR g.expires_at < now()`

const selectLeases = `
SELECT node_id, holder, writer, addresses, peer, zone, spool, draining, expires_at < now(),
       now() + $1::interval - least(greatest(expires_at, now()), now() + $1::interval)
FROM gateways ORDER BY node_id`

const deleteLease = `DELETE FROM gateways WHERE holder = $1`

// RenewInterval is how often a process renews its lease. A gateway reads the others' leases at the same time.
const RenewInterval = time.Second

// A Store takes, renews and lists the leases of gateways and compactors.
type Store struct {
	pool     *pg.Pool
	segments *segments.Store
	renewed  atomic.Pointer[Renewal]
}

// New returns a Store. Each time that it renews a gateway's lease, it records the current writer of segs in the lease.
func New(pool *pg.Pool, segs *segments.Store) *Store { return &Store{pool: pool, segments: segs} }

// A Lease is a gateway's right to a node id. It lasts a LeaseTerm from when it was taken or renewed.
type Lease struct {
	NodeID    int32
	Process   int64    // A random number that identifies the gateway's process.
	Addresses []string // The addresses that the gateway advertises, one for each listener.
	Peer      string   // The address at which other gateways call it.
	Zone      string
	Spool     segment.SpoolID  // 0 if the gateway has no spool.
	Writer    segment.WriterID // Renew fills this in.
	Draining  bool
	Expired   bool          // By Postgres's clock.
	Age       time.Duration // How long before it was read the lease was last renewed, up to a LeaseTerm.
}

// List returns every lease, in the order of their node ids.
func (s *Store) List(ctx context.Context) ([]Lease, error) { return s.Renew(ctx, nil) }

// Renew takes or renews the caller's own lease, and returns every lease in the order of their node ids. If another process has a
// live lease on that node id, Renew changes nothing, and the result shows that other lease. If own is nil, it only lists.
func (s *Store) Renew(ctx context.Context, own *Lease) ([]Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, pg.RenewTimeout)
	defer cancel()
	var leases []Lease
	var renewal Renewal
	err := s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		if own != nil {
			tx.Queue(upsertLease, own.NodeID, own.Process, s.segments.Writer(), own.Addresses, own.Peer, own.Zone, own.Spool,
				own.Draining, pg.LeaseTerm)
			pg.ScanRow(tx.Queue(selectRenewal, pg.LeaseTerm), &renewal.Until, &renewal.Synchronous, &renewal.archived, &renewal.increment)
		}
		var l Lease
		dest := []any{&l.NodeID, &l.Process, &l.Writer, &l.Addresses, &l.Peer, &l.Zone, &l.Spool, &l.Draining, &l.Expired, &l.Age}
		pg.EachRow(tx.Queue(selectLeases, pg.LeaseTerm), dest, func() error {
			leases = append(leases, l)
			return nil
		})
		return nil
	})
	if err == nil && own != nil {
		last, _ := s.LastRenewal()
		if renewal.fill(last, *own, leases) {
			s.renewed.Store(&renewal)
		}
	}
	return leases, err
}

// Release gives up a process's lease, so that its node id is free at once.
func (s *Store) Release(ctx context.Context, process int64) error {
	ctx, cancel := context.WithTimeout(ctx, pg.RenewTimeout)
	defer cancel()
	return s.pool.Control.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteLease, process)
		return nil
	})
}
