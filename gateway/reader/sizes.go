package reader

import (
	"context"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// Sizes returns the bytes that each partition holds, with all that was committed before a request arrived.
func (r *Reader) Sizes(ctx context.Context, partitions []ledger.Partition, arrived time.Time) ([]int64, error) {
	states, err := r.Logs(ctx, partitions, arrived)
	if err != nil {
		return nil, err
	}
	logs := make([]ledger.Log, len(states))
	for i, state := range states {
		logs[i] = state.Log
	}
	return r.cfg.Index.Sizes(ctx, partitions, logs)
}
