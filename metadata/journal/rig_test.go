package journal_test

import (
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
)

func foldShard(p *storetest.Process, partition ledger.Partition) {
	p.Helper()
	dbtest.Check(p, p.Index.FoldShard(p.Context(), partition.Shard))
}

func everyShard(ledger.Shard) bool { return true }

func noShard(ledger.Shard) bool { return false }
