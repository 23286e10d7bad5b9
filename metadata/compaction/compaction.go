// Package compaction is the compactor's SQL: it finds rows to merge or drop, replaces them, and finds dead and orphaned segments.
//
// Its API may change.
package compaction

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/metadata/internal/pg"
)

// A Store reads and replaces index rows, and finds the segments that can be deleted.
type Store struct {
	pool     *pg.Pool
	complain rate.Sometimes // Limits how often a damaged row is logged.
}

// New returns a Store that uses the pool.
func New(pool *pg.Pool) *Store {
	return &Store{pool: pool, complain: rate.Sometimes{Interval: time.Minute}}
}
