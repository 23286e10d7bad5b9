package tables

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata/catalog"
	"github.com/silt/silt/metadata/segments"
)

const (
	// Between two surveys lie surveyPace and surveyRest times as long as the last one took, so that many tables do not load Postgres.
	surveyPace, surveyRest = 250 * time.Millisecond, 10

	// uploadWait is the longest that jobs wait for the spools to upload their newest records.
	uploadWait, uploadPoll = 5 * time.Second, 100 * time.Millisecond

	// jobTime is how long a table that is behind takes turns before its job ends, so that its garbage is seen to as well.
	jobTime = 5 * time.Minute
	// After a failure a table waits for minRetry, and after each further one for twice as long, up to maxRetry.
	minRetry, maxRetry = time.Second, 30 * time.Second
)

// A scheduler finds the tables that have work to be done, and runs a job for each.
type scheduler struct {
	*process
	agendas    map[[16]byte]*agenda
	jobs       sync.WaitGroup
	complaints rate.Sometimes
}

// An agenda is all that a process remembers of a table between jobs. While busy is set it is the job's, and otherwise the scheduler's.
type agenda struct {
	busy    atomic.Bool
	origins origins // Always the scheduler's.

	behind   bool          // The last turn left records for lack of room or time, so the next does not wait for the commit interval.
	expireAt time.Time     // When a snapshot may be due to expire. Zero if the table has only one.
	mark     *mark         // What the next sweep goes by. Nil if there is nothing to sweep.
	marked   string        // The location of the last version that was marked.
	seen     string        // The location of the last version that expireAt allows for.
	rest     time.Duration // The least time from one sweep to the next.

	retryAt time.Time
	backoff time.Duration
}

// A job is the work on one table that one survey has found.
type job struct {
	table  catalog.Table // As the survey found it, or as the job's last turn left it.
	extent extent
	*agenda

	appends, expires, sweeps bool
}

func newScheduler(p *process) *scheduler {
	return &scheduler{process: p, complaints: rate.Sometimes{Interval: time.Minute}}
}

func (s *scheduler) run(ctx context.Context) {
	defer s.jobs.Wait()
	for rest := time.Duration(0); pause.For(ctx, rest); {
		began := time.Now()
		jobs, err := s.survey(ctx)
		rest = surveyPace + min(surveyRest*time.Since(began), maxRetry)
		if err == nil {
			err = s.launch(ctx, jobs)
		}
		if err != nil {
			s.complain(ctx, "cannot write tables just now", err)
			rest = minRetry
		}
	}
}

// launch starts the jobs, once the archive has all that their survey read. Three things rest on that wait:
//
//   - A restore may give the records of its last seconds other offsets, or abort their transactions. It keeps those in the archive.
//   - A restore goes back to the version of a table that the archive has, so only a version that it has may be swept by.
//   - The wait always writes to the archive, which a copy of the database that is behind it cannot do. Such a copy writes no table.
func (s *scheduler) launch(ctx context.Context, jobs []*job) error {
	if len(jobs) == 0 {
		return nil
	}
	spooled, err := s.store.Segments.Spooled(ctx, 0)
	if err != nil {
		return err
	}
	if err := s.awaitArchive(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(jobs, func(j *job) bool { return j.appends }) {
		s.awaitUploads(ctx, spooled)
	}
	incarnation := s.store.Incarnation.ID()
	for _, j := range jobs {
		// A database that was restarted since the mark was read may have lost that version, and the archive would then lack it too.
		j.sweeps = j.sweeps && j.mark.incarnation == incarnation
		j.busy.Store(true)
		s.jobs.Go(func() {
			defer j.busy.Store(false)
			s.conclude(ctx, j, s.perform(ctx, j))
		})
	}
	return nil
}

// awaitUploads gives the spools a moment to upload some segments. A commit would otherwise leave their records for the next one.
func (s *scheduler) awaitUploads(ctx context.Context, spooled []segments.Segment) {
	ctx, cancel := context.WithTimeout(ctx, uploadWait)
	defer cancel()
	for _, segment := range spooled {
		for onlyInSpools(segment) && segment.Bytes > 0 && segment.Age < 2*uploadWait && pause.For(ctx, uploadPoll) {
			found, err := s.store.Segments.Describe(ctx, segment.ID)
			if err != nil {
				return
			}
			segment = found[segment.ID]
		}
	}
}

// perform takes turns for a job until it is done.
func (s *scheduler) perform(ctx context.Context, j *job) error {
	for began := time.Now(); ; {
		if err := s.turns.Acquire(ctx, 1); err != nil {
			return err
		}
		more, err := s.takeTurn(ctx, j)
		s.turns.Release(1)
		if err != nil || !more || time.Since(began) > jobTime {
			return err
		}
	}
}

func (s *scheduler) conclude(ctx context.Context, j *job, err error) {
	if err == nil || ctx.Err() != nil {
		j.backoff = 0
		return
	}
	j.backoff = min(max(2*j.backoff, minRetry), maxRetry)
	j.retryAt = time.Now().Add(j.backoff)
	if errors.Is(err, errNotUploaded) {
		return
	}
	s.metrics.failures.Inc()
	s.log.Warn("cannot write a table, and will try again", "table", j.table.Name, "err", err)
}

func (s *scheduler) complain(ctx context.Context, message string, err error, attrs ...any) {
	if ctx.Err() == nil {
		s.metrics.failures.Inc()
		s.complaints.Do(func() { s.log.Warn(message, append(attrs, "err", err)...) })
	}
}
