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

// BenchmarkCommit2000Partitions reports the CPU time that Postgres spends on each slice of an idempotent producer. One operation is
// the work of the 5 s between two folds: 20 commits, which is the slowest default pace, and then the fold and its vacuum. At a
// faster pace more slices would share the cost of the fold.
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

// postgresCPU returns the seconds of CPU that the server and its child processes have used, including children that have exited.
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

// BenchmarkCommitOneBatch reports the CPU time of the smallest commit, in which the fixed costs show most.
func BenchmarkCommitOneBatch(b *testing.B) {
	p := storetest.Start(dbtest.New(b))
	orders, id := p.NewPartition(), p.OpenSegment()
	var end int64
	b.ReportAllocs()
	postgresBefore, ownBefore := postgresCPU(b), ownCPU(b)
	for b.Loop() {
		end += storetest.BatchBytes
		dbtest.Check(b, p.TrySpooled(id, end, storetest.Plain(orders)))
	}
	b.ReportMetric((postgresCPU(b)-postgresBefore)*1e6/float64(b.N), "postgres-µs/op")
	b.ReportMetric((ownCPU(b)-ownBefore)*1e6/float64(b.N), "own-µs/op")
}

// BenchmarkTransaction reports the CPU time of a transaction with one batch in each of 16 partitions.
func BenchmarkTransaction(b *testing.B) {
	p := storetest.Start(dbtest.New(b))
	partitions, pr := p.CreateTopic("orders", 16).Partitions, newProducer(p, "t")
	batches := make([]ledger.Batch, len(partitions))
	postgresBefore, ownBefore := postgresCPU(b), ownCPU(b)
	for b.Loop() {
		for i, partition := range partitions {
			batches[i] = pr.batch(partition)
		}
		_, err := p.Try(batches...)
		dbtest.Check(b, err)
		end(p, pr, true)
	}
	b.ReportMetric((postgresCPU(b)-postgresBefore)*1e6/float64(b.N), "postgres-µs/op")
	b.ReportMetric((ownCPU(b)-ownBefore)*1e6/float64(b.N), "own-µs/op")
}

func ownCPU(b *testing.B) (seconds float64) {
	self, err := procfs.Self()
	dbtest.Check(b, err)
	stat, err := self.Stat()
	dbtest.Check(b, err)
	return stat.CPUTime()
}
