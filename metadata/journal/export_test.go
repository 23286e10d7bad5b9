package journal

import (
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// Most tests are outside the package because they open a whole metadata.Store. These give them what they need of its insides.

const (
	FoldAge              = foldAge
	OverdueAge           = overdueAge
	PollInterval         = pollInterval
	MaxClusterPartitions = maxClusterPartitions
	VacuumJournal        = vacuumJournal
)

func (ix *Index) FoldShard(ctx context.Context, shard ledger.Shard) error { return ix.fold(ctx, shard) }

func (cs *Commits) Settle(ctx context.Context, chunk ledger.Chunk) error {
	return cs.settle(ctx, chunk)
}

// SetTopicsConfirmed pretends that the topics were last refreshed at that time. No refresh may be running.
func (vs *Views) SetTopicsConfirmed(at time.Time) { vs.catalog.confirmed = at }

func (vs *Views) SetContentionTerm(term time.Duration) { vs.contentionTerm = term }

func (ts *Transactions) SetEpoch(ctx context.Context, id string, epoch int16) (ledger.Identity, error) {
	return ts.changeTransaction(ctx, id, nothingFirst, func(c *transactionChange) (*ledger.Ending, error) {
		c.Epoch = epoch
		return nil, nil
	})
}

// WantedOf is what Locate keeps of a row.
var WantedOf = wantedOf
