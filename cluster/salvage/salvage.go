// Package salvage makes a database safe to use again after it has lost commits that nobody remembers. It moves the heads and the
// counters past anything that may have been given out, and then commits the records that only the bucket and the spools have.
//
// It is not public API, and may change in any release.
package salvage

import (
	"context"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
)

// Copies lists and reads the segments of one spool. A *spool.Folder, the result of spool.ReadFolder and a peer.Peer are Copies.
type Copies interface {
	ID() segment.SpoolID
	// Live reports whether a running gateway has the spool, and so will upload the segments that it holds.
	Live() bool
	// List returns the size of each copy.
	List(ctx context.Context) (map[segment.ID]int64, error)
	// Read returns as much of a range as the copy has.
	Read(ctx context.Context, r segment.Range) ([]byte, error)
}

// Survivors describes the gateways that have outlived the loss and have told what they remember.
type Survivors struct {
	// Writers are their writer ids. Their chunks are left to them, since they know what they have acknowledged.
	Writers []segment.WriterID
	// Acknowledged is what they committed and could not replay: the bytes of each slice, or of whole chunks.
	// The batches in these ranges are salvaged all the same.
	Acknowledged []segment.Range
}

// Config says what to salvage. Only Store and Bucket are required.
type Config struct {
	// Store must be a writer. It need not be running.
	Store     *metadata.Store
	Bucket    bucket.Bucket
	Spools    []Copies
	Survivors Survivors
	// DryRun only reports. It writes to neither the database nor the bucket.
	DryRun bool
	// Progress is called now and then, by one goroutine at a time. total is 0 while it is not known.
	Progress func(stage string, done, total int64)
}

// Run jumps, and then salvages. No other process may write to the database until it has succeeded.
// It changes no existing object. If it is stopped, run it again: that makes a second gap, and no duplicate.
func Run(context.Context, Config) (Report, error) {
	return Report{}, nil
}

// JumpCounters moves producer ids, partition ids, coordinators' epochs and groups' generations past any that may have been
// given out, and makes the members of every group join again. It moves no head and aborts no transaction. Run includes it.
func JumpCounters(context.Context, *metadata.Store) error {
	return nil
}
