package archive

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/silt/silt/internal/bucket"
)

var (
	// ErrEmpty means that the bucket holds no increment.
	ErrEmpty = errors.New("the bucket has no archive")
	// ErrBroken means that no intact checkpoint and unbroken chain lead to the newest intact increment.
	ErrBroken = errors.New("the archive is broken")
)

// A Plan says which objects give the newest state that the archive can give.
type Plan struct {
	Checkpoint Checkpoint
	Parts      []Entry // In the order in which they apply.
	Increments []Entry // Those after the checkpoint's base, oldest first.

	// Last is the last of Increments, whose state the plan gives. The next increment has Last.ID as its Previous.
	Last Header
	// Newest is the highest number that is taken. The next increment has the number after it, even if it is above Last.Number.
	Newest Number
	// Damaged names the objects that the plan had to do without.
	Damaged []Damage
}

// Stale reports whether increments after Last are unusable. More happened then than the plan's state shows, even if that
// state is one of a stopped cluster.
func (p Plan) Stale() bool { return p.Last.Number < p.Newest }

// Bytes returns the stored size of what Read reads.
func (p Plan) Bytes() int64 { return Bytes(p.Parts) + Bytes(p.Increments) }

// NewPlan finds the newest usable state. It reads and decodes every object of the plan, so damage is found before anything
// is loaded. The caller must check that Last.Cluster is the cluster that it expects.
//
// A damaged checkpoint is replaced by an older one and the increments since. Damaged increments at the end of the chain
// are left out, which makes the plan stale. Any other damage that the plan cannot avoid is ErrBroken.
func NewPlan(ctx context.Context, b bucket.Bucket) (Plan, error) {
	listing, err := List(ctx, b)
	if err != nil {
		return Plan{}, err
	}
	if listing.Newest() == 0 {
		return Plan{}, ErrEmpty
	}
	var walk chain
	for f := range fetch(ctx, b, newestFirst(listing.Increments)) {
		header, err := f.verifiedHeader()
		if err := walk.visit(f.Entry, header, err); err != nil {
			return Plan{}, err
		}
		for _, c := range walk.takeReached() {
			parts, err := listing.wholeParts(c)
			if err == nil {
				parts, err = verifyParts(ctx, b, parts, walk.last.Cluster)
			}
			if damage, ok := errors.AsType[Damage](err); ok {
				walk.damaged = append(walk.damaged, damage)
				continue
			}
			if err != nil {
				return Plan{}, err
			}
			return Plan{
				Checkpoint: c, Parts: parts, Increments: walk.after(c.Base),
				Last: walk.last, Newest: listing.Newest(), Damaged: walk.damaged,
			}, nil
		}
		if walk.ended() {
			if len(walk.links) > 1 {
				break
			}
			// The newest increment begins a chain of its own, and is useless without its checkpoint. That is like damage to it.
			walk = chain{damaged: walk.damaged}
		}
	}
	return Plan{}, walk.broken()
}

// verifyParts decodes a checkpoint's parts, and returns them in the order in which they apply.
func verifyParts(ctx context.Context, b bucket.Bucket, parts []Entry, cluster [16]byte) ([]Entry, error) {
	var rows, changes []Entry
	for f := range fetch(ctx, b, parts) {
		switch part, err := f.part(cluster); {
		case err != nil:
			return nil, err
		case part.Changes:
			changes = append(changes, f.Entry)
		default:
			rows = append(rows, f.Entry)
		}
	}
	return append(rows, changes...), nil
}

// A Step is one object of a plan, decoded.
type Step struct {
	Entry          // Its Number is 0 for a part of the checkpoint.
	Schema   int64 // The version of the schema that the sections were read from.
	Sections []Section
	// Changes says that the sections change what earlier steps gave. Otherwise they only have rows whose keys no earlier step had.
	Changes bool
}

// Read yields the checkpoint's parts and then the increments, in the order in which they apply. It ends after an error.
// It holds one decoded object at a time, beside those that it has fetched ahead.
func (p Plan) Read(ctx context.Context, b bucket.Bucket) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		for f := range fetch(ctx, b, slices.Concat(p.Parts, p.Increments)) {
			step, err := f.step(p.Last.Cluster)
			if !yield(step, err) || err != nil {
				return
			}
		}
	}
}

func (f fetched) step(cluster [16]byte) (Step, error) {
	if f.Number == 0 {
		part, err := f.part(cluster)
		return Step{f.Entry, part.Schema, part.Sections, part.Changes}, err
	}
	increment, err := f.increment()
	return Step{f.Entry, increment.Schema, increment.Sections, true}, err
}
