package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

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
	Parts      []Entry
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
	newestFirst := slices.Clone(listing.Increments)
	slices.Reverse(newestFirst)

	var walk chain
	for f := range fetch(ctx, b, newestFirst) {
		increment, err := f.increment()
		if err := walk.visit(f.Entry, increment.Header, err); err != nil {
			return Plan{}, err
		}
		for _, c := range walk.takeReached() {
			parts, err := verifyParts(ctx, b, listing, c, walk.last.Cluster)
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

func verifyParts(ctx context.Context, b bucket.Bucket, l Listing, c Checkpoint, cluster [16]byte) ([]Entry, error) {
	parts, missing := l.PartsOf(c)
	if missing != nil {
		return nil, blame(*missing, bucket.ErrNotFound)
	}
	for f := range fetch(ctx, b, parts) {
		if _, err := f.part(cluster); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// A chain follows increments back from the newest intact one, by their ids. It does no I/O.
type chain struct {
	last, first Header       // The newest and the oldest link.
	links       []Entry      // Newest first.
	named       []Checkpoint // Those that the links name and that were not taken yet, newest first.
	damaged     []Damage
	// suspect is what is wrong with the increment just below the oldest link. It does not count if the chain goes on further
	// down, because a restore has then passed over it.
	suspect *Damage
}

// visit takes the next older increment, or the error of reading it. It returns that error unless it is a Damage.
func (c *chain) visit(e Entry, h Header, err error) error {
	damage, isDamage := errors.AsType[Damage](err)
	switch {
	case err != nil && !isDamage:
		return err
	case isDamage && len(c.links) == 0:
		c.damaged = append(c.damaged, damage)
	case !isDamage && (len(c.links) == 0 || h.ID == c.first.Previous && h.Cluster == c.last.Cluster):
		if len(c.links) == 0 {
			c.last = h
		}
		c.first, c.links, c.suspect = h, append(c.links, e), nil
		if h.Checkpoint != nil {
			c.named = append(c.named, *h.Checkpoint)
		}
	case e.Number == c.first.Number-1:
		if !isDamage {
			damage = Damage{e.Key(), corrupt("it is not the one that increment %d follows", c.first.Number)}
		}
		c.suspect = &damage
	}
	return nil
}

// ended reports whether the oldest link follows no other.
func (c *chain) ended() bool { return len(c.links) > 0 && c.first.Previous == 0 }

// takeReached returns the checkpoints for which the chain now has every increment after the base, each of them only once.
func (c *chain) takeReached() (reached []Checkpoint) {
	c.named = slices.DeleteFunc(c.named, func(named Checkpoint) bool {
		if c.first.Number > named.Base+1 && (!c.ended() || named != *c.first.Checkpoint) {
			return false
		}
		reached = append(reached, named)
		return true
	})
	return reached
}

// after returns the links above base, oldest first.
func (c *chain) after(base Number) []Entry {
	links := slices.DeleteFunc(slices.Clone(c.links), func(e Entry) bool { return e.Number <= base })
	slices.Reverse(links)
	return links
}

// gap names the increment that the oldest link follows, which the walk did not find.
func (c *chain) gap() Damage {
	if c.suspect != nil {
		return *c.suspect
	}
	return Damage{max(1, c.first.Number-1).Key(), bucket.ErrNotFound}
}

func (c *chain) broken() error {
	const maxNamed = 10
	var reasons []string
	for _, damage := range c.damaged[:min(len(c.damaged), maxNamed)] {
		reasons = append(reasons, damage.Error())
	}
	if more := len(c.damaged) - maxNamed; more > 0 {
		reasons = append(reasons, fmt.Sprintf("%d more objects are damaged", more))
	}
	if len(c.links) > 0 && !c.ended() {
		reasons = append(reasons, c.gap().Error())
	}
	return fmt.Errorf("%w, and no intact checkpoint covers the break: %s", ErrBroken, strings.Join(reasons, "; "))
}

// A Step is one object of a plan, decoded.
type Step struct {
	Entry          // Its Number is 0 for a part of the checkpoint.
	Schema   int64 // The version of the schema that the sections were read from.
	Sections []Section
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
		return Step{f.Entry, part.Schema, part.Sections}, err
	}
	increment, err := f.increment()
	return Step{f.Entry, increment.Schema, increment.Sections}, err
}
