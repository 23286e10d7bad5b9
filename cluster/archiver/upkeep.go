package archiver

import (
	"context"
	"time"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/pause"
)

// vacuumAfter is how many changes are archived between vacuums of their notes.
const vacuumAfter = 20_000

// upkeep starts the work that can wait: it surveys the archive at first and after each checkpoint, deletes what that shows to be
// obsolete, and begins a checkpoint when one is due.
func (t *term) upkeep(ctx context.Context) {
	if t.unvacuumed >= vacuumAfter {
		t.unvacuumed = 0
		t.jobs.Go(func() { _ = t.lease.Vacuum(ctx) }) // If this fails, autovacuum does the work later.
	}
	switch {
	case t.newest == 0 || t.checkpoint != nil || time.Now().Before(t.restUntil):
	case t.backlog != nil:
		if t.limits.checkpointDue(*t.backlog) {
			t.startCheckpoint(ctx, t.newest, false, false)
		}
	case t.survey == nil:
		t.survey = startJob(ctx, t, func(ctx context.Context) (archive.Survey, error) { return archive.NewSurvey(ctx, t.cfg.Bucket) })
	case t.survey.finished():
		found, err := t.survey.result, t.survey.err
		t.survey = nil
		if err != nil {
			t.rest("survey the archive", err)
			return
		}
		t.backlog = new(found.Backlog())
		if obsolete := found.Obsolete(); len(obsolete) > 0 {
			t.jobs.Go(func() { t.prune(ctx, obsolete) })
		}
	}
}

// forgetSurvey has the archive surveyed again, because it has changed in a way that the backlog does not count.
func (t *term) forgetSurvey() {
	if t.survey != nil {
		t.survey.cancel()
	}
	t.survey, t.backlog = nil, nil
}

// prune deletes obsolete objects. It first waits until no archiver can take one of their keys for the next that is free.
func (t *term) prune(ctx context.Context, keys []string) {
	if !pause.For(ctx, t.limits.trust) {
		return
	}
	if _, err := t.cfg.Bucket.Delete(ctx, keys); err != nil && ctx.Err() == nil {
		t.log.Warn("cannot delete old objects of the archive; they are tried again after the next checkpoint", "err", err)
	}
}

// rest logs a failure of work that can wait, and puts all such work off for a while.
func (t *term) rest(task string, err error) {
	t.restUntil = time.Now().Add(t.limits.trust)
	t.log.Warn("cannot "+task, "err", err)
}
