package archiver

import (
	"errors"
	"testing"
)

// These are the statements with which a process of the first release starts, and renews a gateway's lease.
const (
	startOldProcess = `INSERT INTO writers (id, ledger_version) VALUES ($1, 1)`
	renewOldLease   = `INSERT INTO gateways VALUES (1, 1, 1, '{}', '', '', 0, false, now() + $1::interval)
		ON CONFLICT (node_id) DO UPDATE SET expires_at = excluded.expires_at`
	silenceOldProcesses = `UPDATE writers SET seen_at = now() - interval '1 minute' WHERE ledger_version = 1`
)

// newUpgradedRig returns a database in which a process of the first release is running.
func newUpgradedRig(t *testing.T) *rig {
	r := newRig(t)
	r.exec(`UPDATE version_gate SET version = 1`)
	r.exec(`DELETE FROM archive_changes`)
	r.exec(startOldProcess, 1)
	return r
}

func TestArchivingBeginsOnceTheLastOldProcessHasGone(t *testing.T) {
	r := newUpgradedRig(t)
	wantNotBegun := func() {
		t.Helper()
		if err := r.tryFlush(); !errors.Is(err, ErrNotBegun) {
			t.Fatalf("got %v while an old process was alive", err)
		}
	}
	r.createTopic("orders", 1)
	wantNotBegun()
	r.exec(silenceOldProcesses)
	r.exec(renewOldLease, "1 hour")
	wantNotBegun()
	if notes, requests := r.number(`SELECT count(*) FROM archive_changes`), r.bucket.requests.Load(); notes+requests > 0 {
		t.Errorf("there are %d notes and %d requests before archiving has begun", notes, requests)
	}

	r.exec(renewOldLease, "0")
	r.run()
	r.settle()
	r.wantArchiveEqualsDatabase()
	_, err := r.db.Exec(t.Context(), startOldProcess, 2)
	r.wantError(err, "this silt is too old for the cluster")
	_, err = r.db.Exec(t.Context(), renewOldLease, "1 hour")
	r.wantError(err, "this silt is too old for the cluster")
	if r.number(`SELECT deletion_stopped::int FROM cluster`) != 1 {
		t.Error("an old compactor that was only paused may still delete")
	}
}

func TestAnOutageOfPostgresDoesNotMakeAnOldGatewayCountAsGone(t *testing.T) {
	r := newUpgradedRig(t)
	r.exec(silenceOldProcesses)
	r.exec(renewOldLease, "-1 minute")
	r.exec(`UPDATE incarnation SET closed_at = now() + interval '1 hour', written_by = pg_current_xact_id()::xid`)
	if err := r.tryFlush(); !errors.Is(err, ErrNotBegun) {
		t.Errorf("got %v", err)
	}
}

// whileOpen runs a statement in a transaction, and commits that only once a Flush waits for it or has returned.
func (r *rig) whileOpen(sql string, args ...any) (flushed error) {
	tx, err := r.db.Begin(r.Context())
	check(r, err)
	_, err = tx.Exec(r.Context(), sql, args...)
	check(r, err)
	result := make(chan error, 1)
	go func() { result <- r.tryFlush() }()
	r.eventually("the archiver waits", func() bool {
		return len(result) > 0 || r.number(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) > 0
	})
	check(r, tx.Commit(r.Context()))
	return <-result
}

func TestAnOldProcessThatIsJustStartingKeepsTheGateDown(t *testing.T) {
	r := newUpgradedRig(t)
	r.exec(silenceOldProcesses)
	if err := r.whileOpen(startOldProcess, 2); !errors.Is(err, ErrNotBegun) {
		t.Errorf("got %v", err)
	}
}

func TestTheFirstCheckpointWaitsForChangesThatWereNotNoted(t *testing.T) {
	r := newUpgradedRig(t)
	r.exec(silenceOldProcesses)
	check(t, r.whileOpen(`INSERT INTO admin_passwords VALUES ('slow')`))
	r.wantArchiveEqualsDatabase()
}
