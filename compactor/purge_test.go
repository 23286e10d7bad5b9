package compactor

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/journal"
)

func (r *rig) keepingWorker() *worker {
	w := r.worker()
	w.cfg.UndeleteWindow = time.Hour
	return w
}

func TestDeletedTopicIsMergedButLosesNoRecord(t *testing.T) {
	r := newRig(t)
	aged, keyed, w := r.topic("aged", "retention.ms", "1000"), r.compacted("keyed"), r.keepingWorker()
	ids := [][16]byte{r.store.Topics.ByName("aged").ID, r.store.Topics.ByName("keyed").ID}
	committing, aborting := r.transactor("committing"), r.transactor("aborting")
	r.write(aged, committing, ancient, "a=1")
	r.write(aged, aborting, ancient, "b=1")
	r.write(keyed, nil, ancient, "k=1", "k=2", "l=1")
	r.deleteTopic("aged")
	r.deleteTopic("keyed")
	r.end(committing, true)
	r.end(aborting, false)
	r.fold()
	w.runUntilIdle()
	r.wantNoGarbage()
	r.want("unmerged rows", r.number(`SELECT count(*) FROM slices WHERE tier = 0`), 0)
	r.want("the kept bytes", int(testutil.ToFloat64(w.metrics.kept)), r.number(`SELECT sum(bytes) FROM slices`))

	r.changeTopic(journal.Undeletion(ids[0], "aged"))
	r.changeTopic(journal.Undeletion(ids[1], "keyed"))
	r.want("the stable offset", r.log(aged).Stable(), r.log(aged).Head)
	r.wantRecords(aged, "0:a=1")
	r.wantRecords(keyed, "0:k=1", "1:k=2", "2:l=1")
	w.runUntilIdle()
	r.wantRecords(keyed, "1:k=2", "2:l=1")
}

func TestDeletedTopicGoesOnceItsWindowHasPassed(t *testing.T) {
	r := newRig(t)
	old, recent := r.topic("old"), r.topic("recent")
	id := r.store.Topics.ByName("recent").ID
	r.write(old, nil, future, "a=1")
	r.write(recent, nil, future, "b=1")
	r.deleteTopic("old")
	r.deleteTopic("recent")
	r.exec(`UPDATE topics SET kept_since = now() - CASE name WHEN 'old' THEN interval '61 minutes' ELSE interval '50 minutes' END`)
	r.fold()
	w := r.keepingWorker()
	w.runUntilIdle()
	r.wantNoGarbage()
	r.want("logs", r.number(`SELECT count(*) FROM logs`), 1)
	r.want("objects", len(r.objects.keys(segment.Folder)), 1)
	r.changeTopic(journal.Undeletion(id, "recent"))
	r.wantRecords(recent, "0:b=1")
}
