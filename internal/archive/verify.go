package archive

import (
	"context"
	"errors"
	"slices"

	"github.com/silt/silt/internal/bucket"
)

// Health is what an audit of the archive has found.
type Health struct {
	Listing
	Last        Header // The newest intact increment. Its Number is 0 if there is none.
	Checkpoints int    // How many intact checkpoints lead to Last, up to KeptCheckpoints. A restore needs one.
	Damaged     []Damage
}

// Verify follows the chain back through the kept checkpoints, and looks for their parts. It reads only the increments'
// headers, unless deep is set: then it decodes every one of those objects. It calls read after each increment.
//
// The archiver may delete objects meanwhile, so an object counts as damaged only if a second pass agrees.
func Verify(ctx context.Context, b bucket.Bucket, deep bool, read func()) (Health, error) {
	first, err := verifyOnce(ctx, b, deep, read)
	if err != nil || len(first.Damaged) == 0 {
		return first, err
	}
	second, err := verifyOnce(ctx, b, deep, read)
	second.Damaged = slices.DeleteFunc(second.Damaged, func(d Damage) bool {
		return !slices.ContainsFunc(first.Damaged, func(before Damage) bool { return before.Key == d.Key })
	})
	return second, err
}

func verifyOnce(ctx context.Context, b bucket.Bucket, deep bool, read func()) (health Health, err error) {
	if health.Listing, err = List(ctx, b); err != nil {
		return Health{}, err
	}
	entries, decode := headersOf(newestFirst(health.Increments)), fetched.header
	if deep {
		entries, decode = newestFirst(health.Increments), fetched.verifiedHeader
	}
	var walk chain
	reached := 0
	for f := range fetch(ctx, b, entries) {
		read()
		header, err := decode(f)
		if err := walk.visit(f.Entry, header, err); err != nil {
			return Health{}, err
		}
		for _, c := range walk.takeReached() {
			reached++
			parts, err := health.wholeParts(c)
			if err == nil && deep {
				_, err = verifyParts(ctx, b, parts, walk.last.Cluster)
			}
			if damage, ok := errors.AsType[Damage](err); ok {
				walk.damaged = append(walk.damaged, damage)
			} else if err != nil {
				return Health{}, err
			} else {
				health.Checkpoints++
			}
		}
		if walk.ended() || reached >= KeptCheckpoints && health.Checkpoints > 0 {
			health.Last, health.Damaged = walk.last, walk.damaged
			return health, nil
		}
	}
	health.Last, health.Damaged = walk.last, walk.damaged
	if len(walk.links) > 0 {
		health.Damaged = append(health.Damaged, walk.gap())
	}
	return health, nil
}
