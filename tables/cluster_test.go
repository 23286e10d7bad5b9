package tables

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/cluster/recovery"
	"github.com/silt/silt/cluster/restore"
	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
)

func (r *rig) run() (stop func()) {
	return r.background(func(ctx context.Context) error {
		return Run(ctx, Config{
			Postgres: r.postgres, Bucket: r.bucketURL(), HTTP: "127.0.0.1:0", Logger: r.logger(),
			SnapshotRetention: time.Millisecond, DeleteGrace: minDeleteGrace,
		})
	})
}

func (r *rig) awaitRows(name string, rows int) {
	r.Helper()
	r.eventually(fmt.Sprintf("%s has %d rows", name, rows), func() bool {
		t, err := r.store.Catalog.ByName(r.Context(), name)
		return err == nil && t.Rows >= int64(rows)
	})
}

func TestProcessesShareTablesAndTakeRecordsThatWereOnlyInSpools(t *testing.T) {
	t.Parallel()
	r := &rig{TB: t, postgres: pgtest.Database(t), dir: t.TempDir()}
	r.startGateway(t.TempDir())
	r.startGateway(t.TempDir())
	r.openStore()
	topics := []string{"a", "b", "c"}
	for _, topic := range topics {
		r.topic(topic, 2, "raw")
		r.configure(topic, "durability", "quorum")
	}
	var want []string
	produce := func(offset int) {
		for partition := range int32(2) {
			for _, topic := range topics {
				r.produce(&kgo.Record{Topic: topic, Partition: partition, Key: []byte("k")})
			}
			want = append(want, fmt.Sprintf("%d/%d:k", partition, offset))
		}
	}
	produce(0)
	hasty := r.worker() // Without launch it waits for no upload.
	for _, j := range hasty.due() {
		hasty.conclude(t.Context(), j, hasty.perform(t.Context(), j))
		r.want("the table's problem", r.table(j.table.Name).Problem, "")
	}
	stop := r.run()
	r.run()
	produce(1)
	r.awaitRows("a", len(want))
	produce(2)
	stop()
	for _, topic := range topics {
		r.awaitRows(topic, len(want))
		r.wantRows(topic, want...)
	}
}

func TestARestoreRepeatsAndMissesNoRowAndTheOldDatabaseWritesNothing(t *testing.T) {
	old := newRig(t)
	old.topic("t", 1, "raw")
	old.produce(keyed("t", "written")...)
	w := old.worker()
	w.round()
	old.produce(keyed("t", "archived")...)
	old.check(w.store.Snapshots.Await(t.Context()))

	// The archive stands still, so a restore will give the next record another offset.
	old.exec(`UPDATE archive SET holder = 1, expires_at = 'infinity'`)
	old.produce(keyed("t", "salvaged")...)
	jobs, launched := w.due(), make(chan error, 1)
	w.awaitArchive = w.store.Snapshots.Await
	w.hooked.on(func(verb, key string) error {
		t.Errorf("the old database was used to %s %s", verb, key)
		return errInjected
	})
	old.background(func(ctx context.Context) error {
		launched <- w.launch(ctx, jobs)
		return nil
	})

	r := &rig{TB: t, postgres: pgtest.Database(t), dir: old.dir}
	r.check(restore.Run(t.Context(), restore.Config{
		Database: metadata.Config{URL: r.postgres, Logger: r.logger()}, Bucket: w.hooked.Bucket,
		OpenSpools: func(string) ([]salvage.Copies, error) { return nil, nil },
		Confirm:    func(restore.Loss) error { return nil },
		Reported:   func(recovery.Report) error { return nil },
	}))
	old.exec(`UPDATE archive SET expires_at = '-infinity'`)
	old.eventually("the old database finds that it is behind", func() bool { return len(launched) > 0 })
	r.want("its jobs are refused", <-launched != nil, true)

	r.openStore()
	r.run()
	r.awaitRows("t", 3)
	r.wantRows("t", "0/0:written", "0/1:archived", fmt.Sprintf("0/%d:salvaged", ledger.Leap+2))
	r.want("expired offsets", r.table("t").Expired, 0)
}

func TestAProcessGoesOnAfterPostgresHasLostItsCommits(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, nil)
	r := openRig(t, server.URL())
	r.topic("t", 1, "raw")
	r.produce(keyed("t", "a")...)
	r.run()
	backup := server.Backup()
	r.produce(keyed("t", "b")...)
	r.awaitRows("t", 2)
	server.Rewind(backup)
	r.eventually("both processes have healed", func() bool { return strings.Count(r.logged.String(), "the database is open again") >= 2 })
	r.produce(keyed("t", "c")...)
	r.awaitRows("t", 3)
	var keys []string
	for _, row := range r.rows("t") {
		keys = append(keys, row[len(row)-1:])
	}
	r.want("keys", keys, []string{"a", "b", "c"})
}
