// Package segments names a process's segments, and follows each spooled segment until the bucket has it.
//
// Its API may change.
package segments

import (
	"sync"
	"sync/atomic"

	"github.com/silt/silt/metadata/internal/pg"
)

// A Store names this process's segments, and records the state and the holders of those that are spooled.
type Store struct {
	pool     *pg.Pool
	writer   atomic.Pointer[writer]
	replaced sync.Map // The ids that ReplaceWriter has ended: one for each recovery.
}

// New returns a Store that cannot name a segment until RegisterWriter has succeeded.
func New(pool *pg.Pool) *Store { return &Store{pool: pool} }
