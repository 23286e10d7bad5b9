package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/metadata/journal"
)

// ResolveToWrite is Resolve for a request that would give out offsets of the targets. It refuses those in a mirrored topic, but first
// asks Postgres whether the topic has just been promoted.
func ResolveToWrite[Ask any](ctx context.Context, topics *journal.Topics, r *Request, targets []Target[Ask]) {
	Resolve(ctx, topics, r, targets)
	mirrored := func(t Target[Ask]) bool { return t.Err == nil && t.Topic.Mirrored() }
	if !slices.ContainsFunc(targets, mirrored) {
		return
	}
	l := ConfirmTopics(ctx, topics, r.Permit)
	Locate(l, targets)
	for i := range targets {
		switch t := &targets[i]; {
		case !mirrored(*t):
		case l.Err != nil:
			t.Err = l.Err
		default:
			t.Err = RefuseMirrored(t.Topic)
		}
	}
}

// RefuseMirrored returns the error for a write to a mirrored topic. Clients do not retry on its code.
func RefuseMirrored(t *journal.Topic) error {
	return Refuse(kerr.PolicyViolation, "topic '%s' %v", t.Name, journal.ErrMirrored)
}
