package pg

import "context"

// idle_in_transaction_session_timeout misses a process that stalls half way through sending a pipeline, so this statement ends such
// backends. It ends only those that are waiting for their client. One that is waiting for the standby must be left to finish.
const endStalledBackends = `
WITH blockers AS MATERIALIZED (
    SELECT unnest(pg_blocking_pids(pid)) AS pid FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock' AND query_start < now() - $1::interval
), stalled AS MATERIALIZED (
    SELECT pid FROM pg_stat_activity
    WHERE pid = ANY (ARRAY(SELECT pid FROM blockers)) AND application_name = 'silt'
      AND wait_event IN ('ClientRead', 'ClientWrite') AND xact_start < now() - $1::interval
      AND query_start < now() - $1::interval / 2
)
SELECT pid FROM stalled WHERE pg_terminate_backend(pid)`

// EndStalled ends the transaction of any stalled Silt process that has kept another waiting for a lock for a LeaseTerm.
func (p *Pool) EndStalled(ctx context.Context) error {
	var pid int32
	db := p.Control.Pipeline()
	EachRow(db.Queue(endStalledBackends, LeaseTerm), []any{&pid}, func() error {
		p.Log.Warn("ended a stalled process's transaction", "backend", pid)
		return nil
	})
	return db.Send(ctx)
}
