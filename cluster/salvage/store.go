package salvage

import (
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/jumps"
	"github.com/silt/silt/metadata/segments"
)

// A Store is what a salvage calls of a metadata.Store, whose parts of the same names document the methods.
// The parts are interfaces so that the simulation can run a salvage on its model of Postgres.
type Store struct {
	Jumps interface {
		All(ctx context.Context) ([]jumps.Jump, error)
		Next(ctx context.Context) (jumps.Jump, error)
		Record(ctx context.Context, j jumps.Jump) error
		Aborts(ctx context.Context, from int64) ([]jumps.Abort, error)
		Progress(ctx context.Context, writer segment.WriterID) (done []jumps.Run, waiting []jumps.BatchID, err error)
		Spools(ctx context.Context) (spools []segment.SpoolID, known bool, err error)
		Searched(ctx context.Context, spool segment.SpoolID) (searched, newest int64, err error)
		Finish(ctx context.Context, jump int64, spools []segment.SpoolID) error
	}
	Salvage interface {
		Homes(ctx context.Context) ([]journal.Home, error)
		Jump(ctx context.Context, shard ledger.Shard, ids []ledger.PartitionID, width ledger.Offset, dryRun bool) ([]ledger.Append, error)
		EachTransaction(ctx context.Context, visit func(page map[string]*ledger.Transaction) error) error
		Abort(ctx context.Context, jump int64, id string) error
		Fence(ctx context.Context, ids []string) error
		Load(ctx context.Context, batches []ledger.Batch) (*ledger.Scratch, error)
		Shelter(ctx context.Context, t journal.NewTopic) (ledger.Partition, error)
		Commit(ctx context.Context, step jumps.Step, chunk ledger.Chunk, lostAt int64) ([]ledger.Verdict, error)
	}
	Segments interface {
		NewWriter(ctx context.Context) (segment.WriterID, error)
		Describe(ctx context.Context, ids ...segment.ID) (map[segment.ID]segments.Segment, error)
		Spooled(ctx context.Context, holder segment.SpoolID) ([]segments.Segment, error)
		FoundStored(ctx context.Context, id segment.ID, size int64) error
	}
	Index interface {
		Fold(ctx context.Context, isDue func(ledger.Shard, time.Duration) bool) error
		FoldDue(ctx context.Context, routedHere func(ledger.Shard) bool) error
	}
	Groups interface {
		Jump(ctx context.Context, slot ledger.Shard) error
	}
	Snapshots interface {
		Await(ctx context.Context) error
	}
}

// StoreOf returns the parts of s that a salvage calls.
func StoreOf(s *metadata.Store) Store {
	return Store{Jumps: s.Jumps, Salvage: s.Salvage, Segments: s.Segments, Index: s.Index, Groups: s.Groups, Snapshots: s.Snapshots}
}
