package salvage

import (
	"context"
	"maps"
	"slices"

	"github.com/silt/silt/internal/segment"
)

// This file is for a database that lists no gateway. Its cluster had most likely stopped, so that nothing was lost. But a gateway
// serves even if it could not get its lease into the archive when it started, and then only its chunks show that it has run.

// Needed reports whether such a database needs Run all the same. It changes nothing.
func Needed(ctx context.Context, cfg Config) (bool, error) {
	cfg.DryRun = true
	r := newRun(cfg)
	if _, err := r.do(ctx, stage{"list the spools", r.listSpools}, stage{"read the jumps", r.recordJump}); err != nil {
		return false, err
	}
	if r.unfinished() {
		return true, nil
	}
	report, err := r.do(ctx,
		stage{"read the topics", r.readHomes},
		stage{"list the bucket", r.listBucket},
		stage{"leave out the orphans", r.dropOrphans},
		stage{"search for lost chunks", r.salvage},
	)
	return len(report.Recovered) > 0 || slices.ContainsFunc(report.Aborted, func(a Aborted) bool { return a.LeftOut > 0 }), err
}

// unfinished reports whether an earlier salvage was stopped, or was not given one of the spools that have copies.
func (r *run) unfinished() bool {
	recorded := len(r.jumps) - 1
	for _, f := range r.segments {
		if slices.ContainsFunc(f.sources, func(s source) bool { return s.spool.since < recorded }) {
			return true
		}
	}
	return r.since < recorded
}

// dropOrphans forgets the objects of the writers that the database knows. Their gateways had stopped without committing them.
func (r *run) dropOrphans(context.Context) error {
	maps.DeleteFunc(r.segments, func(id segment.ID, f *found) bool { return r.next.Known[id.Writer] && !f.inSpool() })
	return nil
}

// JumpIDs takes the place of Run if that is not needed. It records a jump that moves only the producer ids and the partition ids.
// So a spool that was not given is still searched when its gateway starts, before it drops anything.
func JumpIDs(ctx context.Context, cfg Config) error {
	r := newRun(cfg)
	_, err := r.do(ctx, stage{"list the spools", r.listSpools}, stage{"record the jump", r.recordJump}, stage{"finish the jump", r.finish})
	return err
}
