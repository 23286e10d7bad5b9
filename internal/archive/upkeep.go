package archive

import (
	"context"
	"errors"
	"slices"

	"github.com/silt/silt/internal/bucket"
)

const (
	// KeptCheckpoints is how many checkpoints stay, so that one can stand in for the other.
	KeptCheckpoints = 2

	// A restore reads at most about maxIncrements after a checkpoint.
	maxIncrements = 1000
	// Below these, increments are read so quickly that a checkpoint would only cost requests.
	minIncrements     = 30
	minIncrementBytes = 16 << 20
)

// A Backlog compares the newest checkpoint with the increments after its base. Sizes are as stored.
type Backlog struct {
	CheckpointBytes int64 // 0 if there is no checkpoint that a restore could use.
	Increments      int
	IncrementBytes  int64
}

// CheckpointDue reports whether there is no checkpoint, or the increments outweigh it, or they are too many to read quickly.
func (b Backlog) CheckpointDue() bool {
	return b.CheckpointBytes == 0 || b.Increments >= maxIncrements ||
		b.Increments >= minIncrements && b.IncrementBytes > max(b.CheckpointBytes, minIncrementBytes)
}

// A Survey is a listing, and which of its checkpoints are complete.
type Survey struct {
	Listing
	// Checkpoints are the newest that an increment names and whose parts are all listed, newest first. There are at most
	// KeptCheckpoints.
	Checkpoints []Checkpoint
}

// NewSurvey lists the archive and reads a few increments. It does not read the checkpoints' parts.
func NewSurvey(ctx context.Context, b bucket.Bucket) (Survey, error) {
	listing, err := List(ctx, b)
	if err != nil {
		return Survey{}, err
	}
	s := Survey{Listing: listing}
	for _, part := range slices.Backward(listing.Parts) {
		if part.Index != 0 || len(s.Checkpoints) == KeptCheckpoints {
			continue
		}
		named, err := findNaming(ctx, b, listing, part.Name)
		if err != nil {
			return Survey{}, err
		}
		if named == nil {
			continue
		}
		if _, err := listing.wholeParts(*named); err == nil {
			s.Checkpoints = append(s.Checkpoints, *named)
		}
	}
	return s, nil
}

// findNaming returns the checkpoint that a first part belongs to, or nil if no increment of the chain names it.
func findNaming(ctx context.Context, b bucket.Bucket, l Listing, first Name) (*Checkpoint, error) {
	for f := range fetch(ctx, b, headersOf(l.After(first.Base))) {
		h, err := f.header()
		if unlessDamage(err) != nil {
			return nil, err
		}
		if err == nil && h.Checkpoint != nil && h.Checkpoint.Part(0) == first {
			if usable, err := isUsable(ctx, b, l.After(h.Number-1)); !usable {
				return nil, err
			}
			return h.Checkpoint, nil
		}
	}
	return nil, nil
}

// isUsable reports whether the first of some increments is intact, and was not passed over by a restore. Otherwise the
// checkpoint that it names is useless, and must not take the place of a kept one.
func isUsable(ctx context.Context, b bucket.Bucket, increments []Entry) (bool, error) {
	h, err := fetchOne(ctx, b, increments[0]).verifiedHeader()
	if err != nil || len(increments) == 1 {
		return err == nil, unlessDamage(err)
	}
	next, err := ReadHeader(ctx, b, h.Number+1)
	if err != nil {
		return unlessDamage(err) == nil, unlessDamage(err)
	}
	return next.Previous == h.ID || next.Previous == 0, nil
}

func unlessDamage(err error) error {
	if _, ok := errors.AsType[Damage](err); ok {
		return nil
	}
	return err
}

// Backlog returns what a restore would have to read.
func (s Survey) Backlog() Backlog {
	if len(s.Checkpoints) == 0 {
		return Backlog{}
	}
	parts, _ := s.wholeParts(s.Checkpoints[0])
	increments := s.After(s.Checkpoints[0].Base)
	if Number(len(increments)) < s.Newest()-s.Checkpoints[0].Base {
		return Backlog{} // An increment is missing, so no checkpoint leads to the newest.
	}
	return Backlog{CheckpointBytes: Bytes(parts), Increments: len(increments), IncrementBytes: Bytes(increments)}
}

// Obsolete returns the keys that may be deleted, in any order and however old the survey is by then.
//
// These are the increments that neither kept checkpoint needs, and the parts of other checkpoints. Only one checkpoint is
// written at a time, so one that is not complete was abandoned if another began after it. The one that began last always stays.
func (s Survey) Obsolete() []string {
	if len(s.Checkpoints) == 0 {
		return nil // If damage is the reason, what is left may be all that a repair by hand has.
	}
	var keys []string
	if len(s.Checkpoints) == KeptCheckpoints {
		needed := s.After(s.Checkpoints[KeptCheckpoints-1].Base)
		for _, e := range s.Increments[:len(s.Increments)-len(needed)] {
			keys = append(keys, e.Key())
		}
	}
	// A listing takes time. A base above its newest increment shows that it missed increments, which may name a checkpoint.
	var lastBegun Number
	for _, e := range s.Parts {
		if e.Base <= s.Newest() {
			lastBegun = max(lastBegun, e.Base)
		}
	}
	for _, e := range s.Parts {
		kept := slices.ContainsFunc(s.Checkpoints, func(c Checkpoint) bool { return c.ID == e.Checkpoint })
		if !kept && e.Base < lastBegun {
			keys = append(keys, e.Key())
		}
	}
	return keys
}
