package snapshot

import (
	"context"
	"time"

	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/segments"
)

// OldProcessSilence is how long a process of an older release must have been silent to count as gone. Each process touches its
// writer's row every ten seconds.
const OldProcessSilence = 25 * time.Second

// An outage of Postgres silences every process. So for a while after one, a gateway counts as alive if its lease is at all recent.
const leaseSince = `
CASE WHEN (SELECT closed_at > now() - $2::interval FROM incarnation WHERE one) THEN now() - interval '1 hour' ELSE now() END`

const gateCanRise = `
(SELECT version < $1 FROM version_gate WHERE one) AND NOT EXISTS (
    SELECT FROM writers WHERE ledger_version < $1
    AND (seen_at > now() - $2::interval OR id = ANY (ARRAY(SELECT writer FROM gateways WHERE expires_at > ` + leaseSince + `))))`

const selectGate = `SELECT (SELECT version >= $1 FROM version_gate WHERE one), ` + gateCanRise

// A process that starts holds a lock on the gate until its writer is visible, so the statement after these sees every such writer.
const (
	lockCluster = `SELECT FROM cluster WHERE one FOR NO KEY UPDATE`
	lockGate    = `SELECT FROM version_gate WHERE one FOR UPDATE`
)

// A compactor of storage version 1 that was only paused would delete objects that the archive needs. It obeys deletion_stopped.
const raiseGate = `
WITH raised AS (UPDATE version_gate SET version = $1 WHERE one AND ` + gateCanRise + ` RETURNING true),
     stopped AS (UPDATE cluster SET deletion_stopped = true WHERE one AND EXISTS (SELECT FROM raised))
SELECT EXISTS (SELECT FROM raised)`

// RaiseGate moves the cluster to this release's storage version, unless a process of an older release may be alive. From then on
// such a process is refused. RaiseGate reports whether the cluster has that version.
func (s *Store) RaiseGate(ctx context.Context) (raised bool, err error) {
	var canRise bool
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectGate, segments.StorageVersion, OldProcessSilence), &raised, &canRise)
	if err := db.Send(ctx); err != nil || !canRise {
		return raised, err
	}
	err = s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(lockCluster)
		tx.Queue(lockGate)
		pg.ScanRow(tx.Queue(raiseGate, segments.StorageVersion, OldProcessSilence), &raised)
		return nil
	})
	return raised && err == nil, err
}
