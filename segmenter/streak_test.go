package segmenter

import (
	"errors"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/ledger"
)

// streakStory begins once a streak is long, on a gateway whose one spool is too few. The streak's batches went to partition 1.
func streakStory(t *testing.T, tell func(r *rig)) {
	s := newSpools()
	s.available, s.folder = 1, true
	storyOn(t, s, func(r *rig) {
		r.lanes[objectLane].tokens.SetLimit(rate.Inf)
		for range defaultStreak + 1 {
			req := request(&Connection{}, 1, plain("before"))
			req.Batches[0].Copies = 2
			r.submit(req).Wait()
		}
		s.change(func() { r.puts, s.appends = 0, 0 })
		tell(r)
	})
}

func TestOnlyAStreakOfSmallChunksIsAppendedToTheBucket(t *testing.T) {
	for name, c := range map[string]struct {
		pause time.Duration
		value string
		puts  int
	}{
		"it goes on":    {0, "a", 0},
		"after a pause": {2 * streakGap, "a", 1},
		"a large chunk": {0, strings.Repeat("a", smallChunkBytes), 1},
	} {
		t.Run(name, func(t *testing.T) {
			streakStory(t, func(r *rig) {
				time.Sleep(c.pause)
				r.wantOffset(r.sendNeeding(2, &Connection{}, plain(c.value)), 0)
				r.wantPuts(c.puts)
				r.wantLog(plain(c.value))
			})
		})
	}
}

func TestBatchesThatArriveDuringAnAppendToTheBucketShareTheNext(t *testing.T) {
	streakStory(t, func(r *rig) {
		r.spools.onAppend = slowFirst(streakGap/2, nil)
		conn := &Connection{}
		r.sendNeeding(2, conn, plain("a"))
		r.sendNeeding(2, conn, plain("b"))
		r.wantOffset(r.sendNeeding(2, conn, plain("c")), 2)
		r.wantPuts(0)
		if appends := r.count(&r.spools.appends); appends != 2 {
			r.Errorf("%d appends, want 2", appends)
		}
	})
}

func TestChunkWhoseAppendToTheBucketFailsIsUploadedInItsTurn(t *testing.T) {
	streakStory(t, func(r *rig) {
		r.spools.onAppend = slowFirst(streakGap/2, errors.New("the disk is full"))
		conn := &Connection{}
		r.sendNeeding(2, conn, plain("a"))
		r.wantOffset(r.sendNeeding(2, conn, plain("b")), 1)
		r.wantPuts(2)
		r.wantLog(plain("a"), plain("b"))
	})
}

func TestNextChunkIsAppendedWhileOneCommits(t *testing.T) {
	for _, story := range []func(*testing.T, func(*rig)){quorumStory, streakStory} {
		story(t, func(r *rig) {
			r.onFirstCommit(func() error { return nil })
			conn := &Connection{}
			sent := []*Pending{r.sendNeeding(2, conn, plain("a")), r.sendNeeding(2, conn, plain("b"))}
			if appends := r.count(&r.spools.appends); appends != 2 {
				r.Errorf("%d appends before the first commit has ended, want 2", appends)
			}
			for offset, p := range sent {
				r.wantOffset(p, ledger.Offset(offset))
			}
		})
	}
}
