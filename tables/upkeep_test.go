package tables

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/pgtest"
)

// commitEach adds records to the empty topic t, and makes a commit of each, with the merges that follow it. It returns their rows.
func (w *worker) commitEach(records ...*kgo.Record) (rows []string) {
	r := w.rig
	r.produce(records...)
	j := w.due()[0]
	for i, record := range records {
		j.appends, j.extent.ends = true, []ledger.Offset{ledger.Offset(i + 1)}
		r.check(w.perform(r.Context(), j))
		rows = append(rows, fmt.Sprintf("0/%d:%s", i, record.Key))
	}
	return rows
}

func letters(n int) []*kgo.Record { return keyed("t", strings.Split(strings.Repeat("k", n), "")...) }

// BenchmarkADayOfCommits makes as many commits as a day has minutes. No merge depends on the clock, so it need not wait between them.
func BenchmarkADayOfCommits(b *testing.B) {
	for b.Loop() {
		r := openRig(b, pgtest.Database(b))
		r.topic("t", 1, "raw")
		r.wantRows("t", r.worker().commitEach(letters(commitsPerDay)...)...)
		b.ReportMetric(float64(len(r.dataFiles())), "files")
		b.ReportMetric(float64(len(r.open(r.table("t")).Metadata().Snapshots())), "snapshots")
		b.ReportMetric(float64(r.table("t").MetadataBytes), "metadata-bytes")
	}
}

func TestFilesGoOnlyOnceNoKeptSnapshotNamesThemAndTheGraceIsOver(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	w := r.worker()
	rows := w.commitEach(letters(2*fanIn + 1)...)
	found := r.table("t")
	f := folder{table: found}
	lost, inFlight, foreign := f.newKey(dataFolder, 2, ".parquet"), f.newKey(dataFolder, 100, ".parquet"), found.Folder+"data/1-notes.txt"
	for _, key := range []string{lost, inFlight, foreign} {
		r.check(w.bucket.Put(t.Context(), key, []byte("x")))
	}
	exists := func(key string) bool {
		_, err := os.Stat(filepath.Join(r.dir, key))
		return err == nil
	}
	w.settle()
	r.want("the file of a commit that failed stays", exists(lost), false)
	opened := r.open(found)
	for _, s := range opened.Metadata().Snapshots() {
		r.want("rows of a kept snapshot", len(r.scan(opened, []table.ScanOption{table.WithSnapshotID(s.SnapshotID)})), s.Summary.Properties["total-records"])
	}

	// The snapshots expire, but their files have yet to outlive the grace period.
	before := len(r.files(found, "*/*"))
	w = r.worker()
	w.cfg.SnapshotRetention = 0
	w.round()
	w.agendas[found.ID].mark, w.cfg.DeleteGrace = nil, time.Hour
	w.settle()
	r.want("snapshots", len(r.open(r.table("t")).Metadata().Snapshots()), 1)
	r.want("files during the grace period", len(r.files(found, "*/*")), before+1)

	w = r.worker()
	w.awaitArchive = func(context.Context) error { return errInjected }
	r.want("the error while the archive stands still", w.launch(t.Context(), w.due()), errInjected)
	w.jobs.Wait()
	r.want("files while the archive stands still", len(r.files(found, "*/*")), before+1)

	w = r.worker()
	w.hooked.on(func(_, key string) error {
		if strings.HasSuffix(key, openSuffix) {
			return errInjected
		}
		return nil
	})
	r.want("a sweep that cannot read a manifest fails", w.sweep(t.Context(), folder{found, w.bucket, w.location}, w.due()[0].agenda) != nil, true)
	r.want("files after that", len(r.files(found, "*/*")), before+1)

	r.worker().settle()
	r.wantRows("t", rows...)
	r.want("data files", len(r.dataFiles()), 3)
	r.want("objects under data", len(r.files(found, "data/*")), 3+2)
	r.want("a file of a later version, and one that is not Silt's, stay", exists(inFlight) && exists(foreign), true)
	r.want("manifests and their list", len(r.files(found, "metadata/*.avro")), 2)
	r.want("metadata files", len(r.files(found, "metadata/*.json")), 11)
}

func TestSealedManifestsKeepTheirFiles(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	w := r.worker()
	w.sizes.openFiles, w.sizes.fullFile, w.cfg.SnapshotRetention = 2, 1, 0
	rows := w.commitEach(letters(8)...)
	w.settle()
	r.wantRows("t", rows...)
	r.want("data files", len(r.files(r.table("t"), "data/*")), 8)
	r.want("there are sealed manifests", len(r.files(r.table("t"), "metadata/*"+sealedSuffix)) > 1, true)
}

func TestADamagedFileIsReportedAndHoldsUpNoRecord(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	w := r.worker()
	w.commitEach(letters(fanIn - 1)...)
	damaged := r.files(r.table("t"), "data/*")[0]
	data, err := os.ReadFile(damaged)
	r.check(err)
	r.check(os.WriteFile(damaged, make([]byte, len(data)), 0o600))
	for range 2 {
		r.produce(keyed("t", "k")...)
		w.round()
	}
	r.want("rows", r.table("t").Rows, fanIn+1)
	r.want("the problem names the file", strings.Contains(r.table("t").Problem, filepath.Base(damaged)), true)
}

func TestAnIdleTableCostsNoRequestAndADroppedOneGoes(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	w := r.worker()
	w.commitEach(letters(2)...)
	w.settle()
	requests := w.hooked.requests.Load()
	r.want("jobs", w.round()+w.round(), 0)
	r.want("requests", w.hooked.requests.Load(), requests)

	r.configure("t", "iceberg.mode", "off")
	dropped := r.table("t")
	r.check(w.store.Catalog.Drop(t.Context(), dropped.ID))
	w.cfg.DeleteGrace = time.Hour
	r.want("jobs during the grace period", w.round(), 0)
	r.worker().settle()
	r.want("files", r.files(dropped, "*/*"), []string(nil))
	tables, err := w.store.Catalog.All(t.Context())
	r.check(err)
	r.want("tables", len(tables), 0)
}

func TestATableThatGetsNoMoreRecordsLosesItsGarbageButNotByAMarkFromBeforeARestart(t *testing.T) {
	r := newRig(t)
	r.topic("t", 1, "raw")
	w := r.worker()
	rows := w.commitEach(letters(fanIn)...)
	r.configure("t", "iceberg.mode", "off")
	dataFiles := func() int { return len(r.files(r.table("t"), "data/*")) }
	w.cfg.SnapshotRetention, w.agendas = 0, nil
	w.round()
	r.want("snapshots", len(r.open(r.table("t")).Metadata().Snapshots()), 1)

	// Postgres is restarted between the survey and the end of the wait for the archive.
	jobs := w.due()
	r.want("a sweep is planned", jobs[0].sweeps, true)
	jobs[0].mark.incarnation++
	r.check(w.launch(t.Context(), jobs))
	w.jobs.Wait()
	r.want("data files after the restart", dataFiles(), fanIn+1)
	w.cfg.DeleteGrace = time.Hour
	r.want("jobs in the new mark's grace period", w.round(), 0)

	w.cfg.DeleteGrace, w.agendas = 0, nil
	w.settle()
	r.want("data files", dataFiles(), 1)
	r.wantRows("t", rows...)
}
