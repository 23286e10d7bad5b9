package journal_test

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/journal"
)

// BenchmarkCommit2000Partitions reports Postgres's CPU time for a slice of an idempotent producer. One operation
// is the 5 s between folds at the slowest default pace, 4 commits a second, with that fold and its vacuum.
// A faster pace shares the fold among more slices.
func BenchmarkCommit2000Partitions(b *testing.B) {
	const partitions, commitsPerFold = 2000, 20
	db := dbtest.New(b)
	p := storetest.Start(db)
	topic := p.CreateTopic("orders", partitions)
	var sequence int32
	cycle := func() {
		for range commitsPerFold {
			batches := make([]ledger.Batch, partitions)
			for i, partition := range topic.Partitions {
				batches[i] = storetest.Sequenced(partition, sequence)
				batches[i].Count, batches[i].MaxTimestamp = 16, time.Now().UnixMilli()
			}
			verdicts, err := p.Try(batches...)
			dbtest.Check(b, err)
			dbtest.WantEqual(b, "the last offset", verdicts[0][partitions-1].Offset, ledger.Offset(sequence))
			sequence += 16
		}
		for shard := range ledger.Shard(ledger.Shards) {
			dbtest.Check(b, p.Index.FoldShard(b.Context(), shard))
		}
		db.Exec(journal.VacuumJournal)
	}
	cycle()

	before := postgresCPU(b)
	for b.Loop() {
		cycle()
	}
	b.ReportMetric((postgresCPU(b)-before)*1e6/float64(b.N*commitsPerFold*partitions), "postgres-µs/slice")
}

// postgresCPU is the seconds that the server and its children, living or not, have used.
func postgresCPU(b *testing.B) (seconds float64) {
	const ticksPerSecond = 100
	processes, err := procfs.AllProcs()
	dbtest.Check(b, err)
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && (stat.PID == pgtest.PID() || stat.PPID == pgtest.PID()) {
			seconds += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
		}
	}
	return seconds
}
