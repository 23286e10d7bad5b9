// Package salvage makes a database safe to use again after it has lost commits that nobody remembers. It moves the heads and the
// counters past anything that may have been given out, and then commits the records that only the bucket and the spools have.
//
// It is not public API, and may change in any release.
package salvage

import (
	"context"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/jumps"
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
	// Store need not be running.
	Store     Store
	Bucket    bucket.Bucket
	Spools    []Copies
	Survivors Survivors
	// PassedOver says that the database has an earlier state than the archive once had. It may then have lost jumps too,
	// so this one goes a hundred times as far.
	PassedOver bool
	// DryRun only reports. It writes to neither the database nor the bucket.
	DryRun bool
	// Progress is called now and then, by one goroutine at a time. total is 0 while it is not known.
	Progress func(stage string, done, total int64)
	// Reported is given the report before the salvage is marked as finished, since no later run would name its aborted transactions.
	Reported func(Report) error
}

// A run is the state of one call of Run or SearchLate.
type run struct {
	Config
	late bool // The database is in use, and only the spool is searched.

	jumps []jumps.Jump // Oldest first, so the jump with number n is at n-1.
	next  jumps.Jump   // What the database knew when the run began.
	since int          // The index of the oldest jump whose salvage has not ended. In a late search it is that of the newest.
	// lostAt is the time of the oldest jump after which the bucket or one of the spools has not been searched.
	lostAt int64

	spools   []searchedSpool
	segments map[segment.ID]*found
	homes    map[ledger.PartitionID]journal.Home

	report    Report
	recovered map[Place]int64
	aborted   map[ledger.Identity]*Aborted
}

func newRun(cfg Config) *run {
	if cfg.Progress == nil {
		cfg.Progress = func(string, int64, int64) {}
	}
	return &run{Config: cfg, segments: map[segment.ID]*found{}, recovered: map[Place]int64{}, aborted: map[ledger.Identity]*Aborted{}}
}

func (r *run) newest() *jumps.Jump { return &r.jumps[len(r.jumps)-1] }

// Run jumps, and then salvages. No other process may write to the database until it has succeeded.
// It changes no existing object. If it is stopped, run it again: that makes a second gap, and no duplicate.
func Run(ctx context.Context, cfg Config) (Report, error) {
	r := newRun(cfg)
	return r.do(ctx,
		stage{"list the spools", r.listSpools},
		stage{"record the jump", r.recordJump},
		stage{"read the topics", r.readHomes},
		stage{"move the heads", r.jumpHeads},
		stage{"abort the open transactions", r.jumpTransactions},
		stage{"move the generations", r.jumpGroups},
		stage{"list the bucket", r.listBucket},
		stage{"salvage the lost chunks", r.salvage},
		stage{"store the spooled segments", r.storeSpooled},
		stage{"name the aborted transactions", r.nameAborted},
		stage{"report", r.handOverReport},
		stage{"finish the salvage", r.finish},
	)
}

// SearchLate salvages what a spool has kept from before a jump, if the salvage after that jump could not search it.
// The database may be in use. SearchLate returns once the archive has the result, and the spool may then drop its copies as usual.
// It fails with metadata.ErrConflict if another spool is searched at the same time. After any error, call it again.
// The report then has what the failed call did commit, and the next one leaves that out.
func SearchLate(ctx context.Context, store Store, b bucket.Bucket, spool Copies) (Report, error) {
	if searched, err := Searched(ctx, store, spool.ID()); searched || err != nil {
		return Report{}, err
	}
	r := newRun(Config{Store: store, Bucket: b, Spools: []Copies{spool}})
	r.late = true
	return r.do(ctx,
		stage{"list the spool", r.listSpools},
		stage{"read the jumps", r.readJumps},
		stage{"read the topics", r.readHomes},
		stage{"salvage the lost chunks", r.salvage},
		stage{"store the segments that were handed over", r.storeHandedOver},
		stage{"name the aborted transactions", r.nameAborted},
		stage{"wait for the archive", r.awaitArchive},
		stage{"finish the salvage", r.finish},
	)
}

// Searched reports whether a spool has been searched since the newest jump, if there was one.
// Until then its copies may have acknowledged records of which the database knows nothing.
func Searched(ctx context.Context, store Store, spool segment.SpoolID) (bool, error) {
	searched, newest, err := store.Jumps.Searched(ctx, spool)
	return err == nil && searched >= newest, err
}

type stage struct {
	name string
	do   func(context.Context) error
}

func (r *run) do(ctx context.Context, stages ...stage) (Report, error) {
	for _, s := range stages {
		if err := s.do(ctx); err != nil {
			return r.sortedReport(), fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return r.sortedReport(), nil
}

func (r *run) readHomes(ctx context.Context) error {
	homes, err := r.Store.Salvage.Homes(ctx)
	r.homes = make(map[ledger.PartitionID]journal.Home, len(homes))
	for _, h := range homes {
		r.homes[h.ID] = h
	}
	return err
}

// awaitArchive comes before the spool is marked as searched. If Postgres lost the salvage too after the spool had dropped its
// copies, the records would be gone, since no salvage looks at another's segments.
func (r *run) awaitArchive(ctx context.Context) error {
	if !slices.ContainsFunc(r.sortedSegments(), func(f *found) bool { return len(f.stretches) > 0 }) {
		return nil
	}
	return r.Store.Snapshots.Await(ctx)
}

func (r *run) handOverReport(context.Context) error {
	if r.Reported == nil {
		return nil
	}
	return r.Reported(r.sortedReport())
}

func (r *run) finish(ctx context.Context) error {
	if r.DryRun {
		return nil
	}
	var ids []segment.SpoolID
	for _, s := range r.spools {
		ids = append(ids, s.ID())
	}
	return r.Store.Jumps.Finish(ctx, r.newest().Number, ids)
}
