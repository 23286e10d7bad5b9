package segmenter

import (
	"bytes"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silt/silt/metadata"
)

func (r *rig) wantPuts(want int) {
	r.Helper()
	if got := r.count(&r.puts); got != want {
		r.Errorf("%d PUTs, want %d", got, want)
	}
}

func (r *rig) wantElapsed(since time.Time, atMost time.Duration) {
	r.Helper()
	if took := time.Since(since); took > atMost {
		r.Errorf("it took %s, want at most %s", took, atMost)
	}
}

// onFirstCommit makes the first commit wait for a second, and then end with the result of fate.
func (r *rig) onFirstCommit(fate func() error) {
	var done atomic.Bool
	r.beforeLock = func() error {
		if done.Swap(true) {
			return nil
		}
		time.Sleep(time.Second)
		return fate()
	}
}

func TestQuorumWritesWaitForNoTokenAndMakeNoPut(t *testing.T) {
	quorumStory(t, func(r *rig) {
		began, conn := time.Now(), &Connection{}
		for range 10 * putBurst {
			r.sendNeeding(2, conn, plain("a"))
		}
		r.wantOffset(r.sendNeeding(2, conn, plain("a")), 10*putBurst)
		r.wantElapsed(began, 0)
		r.wantPuts(0)
	})
}

func TestChangingLaneKeepsTheOrder(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.onPut = slowFirst(time.Second, nil)
		r.spools.onAppend = slowFirst(time.Second, nil)
		conn := &Connection{}
		first, second, third := r.send(conn, plain("a")), r.sendNeeding(2, conn, plain("b")), r.send(conn, plain("c"))
		r.wantOffset(first, 0)
		r.wantOffset(second, 1)
		r.wantOffset(third, 2)
		r.wantLog(plain("a"), plain("b"), plain("c"))
	})
}

func TestFailureOnOneLaneFailsTheBatchBehindItOnTheOther(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.onPut = slowFirst(time.Second, errors.New("the bucket is down"))
		conn := &Connection{}
		failed, behind := r.submit(hurried(conn, plain("a"))), r.sendNeeding(2, conn, plain("b"))
		r.wantError(failed, ErrUnavailable)
		r.wantError(behind, ErrUnavailable)
		r.wantLog()
	})
}

func TestStuckPutHoldsUpNoQuorumWrite(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.onPut = slowFirst(5*time.Second, nil)
		began := time.Now()
		stuck := r.send(&Connection{}, plain(strings.Repeat("x", bufferBytes))) // It fills its lane's buffer too.
		r.wantOffset(r.sendNeeding(2, &Connection{}, plain("a")), 0)
		r.wantElapsed(began, 0)
		r.spools.change(func() {
			if r.doneThrough.Number != 0 {
				r.Errorf("chunks through %s count as done while the first is still to commit", r.doneThrough)
			}
		})
		r.wantOffset(stuck, 1)
	})
}

func TestTooFewSpoolsMeanTheBucket(t *testing.T) {
	for _, c := range []struct{ needed, available int }{{2, 0}, {2, 1}, {3, 2}} {
		quorumStory(t, func(r *rig) {
			r.spools.setAvailable(c.available)
			r.wantOffset(r.sendNeeding(c.needed, &Connection{}, plain("a")), 0)
			r.wantPuts(1)
			r.wantLog(plain("a"))
		})
	}
}

func TestBatchIsNeverAcknowledgedOnFewerSpoolsThanItNeeds(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.spools.onAppend = slowFirst(time.Second, nil)
		r.sendNeeding(2, &Connection{}, plain("a"))
		conn := &Connection{}
		demanding, modest := r.sendNeeding(3, conn, plain("b")), r.sendNeeding(2, &Connection{}, plain("c"))
		r.spools.setAvailable(2)
		r.wantError(demanding, ErrUnavailable)
		r.wantOffset(modest, 1)
		r.wantOffset(r.sendNeeding(3, conn, plain("b")), 2)
		r.wantPuts(1)
		r.wantLog(plain("a"), plain("c"), plain("b"))
	})
}

func TestFallbackWhosePutHangsIsSpooledWhenSpoolsReturn(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.onPut = slowFirst(30*time.Second, nil)
		r.spools.setAvailable(1)
		conn := &Connection{}
		hanging, stored := r.sendNeeding(2, conn, plain("a")), r.sendNeeding(2, conn, plain("b"))
		time.Sleep(time.Second)
		r.spools.setAvailable(2)
		returned := time.Now()
		r.wantOffset(hanging, 0)
		r.wantOffset(stored, 1)
		r.wantElapsed(returned, retryPause)
		r.wantLog(plain("a"), plain("b"))
	})
}

func TestChunkThatBecomesDurableTwiceCommitsOnce(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.onPut, r.spools.onAppend = slowFirst(time.Second, nil), slowFirst(2*time.Second, nil)
		r.spools.setAvailable(1)
		p := r.sendNeeding(2, &Connection{}, plain("a"))
		r.spools.setAvailable(2)
		r.wantOffset(p, 0)
		r.wantLog(plain("a"))
	})
}

func TestFailedAppendGoesToOtherHoldersInOrder(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.spools.onAppend = slowFirst(time.Second, errors.New("a holder is gone"))
		conn := &Connection{}
		first, second := r.sendNeeding(2, conn, plain("a")), r.sendNeeding(2, conn, plain("b"))
		r.wantOffset(first, 0)
		r.wantOffset(second, 1)
		r.wantLog(plain("a"), plain("b"))
	})
}

func TestUncommittedChunksOfASealedSegmentGoToTheNextInOrder(t *testing.T) {
	quorumStory(t, func(r *rig) {
		var sealed *spooled
		r.onFirstCommit(func() error {
			r.spools.change(func() { sealed.sealed = true })
			return nil
		})
		r.spools.onAppend = func(nth int) error {
			if nth == 4 {
				time.Sleep(2 * time.Second)
			}
			return nil
		}
		// Two chunks are in the segment, one is in the next, and one is on its way there.
		conn := &Connection{}
		r.sendNeeding(2, conn, plain("a"))
		r.sendNeeding(2, conn, plain("b"))
		r.spools.change(func() { sealed, r.spools.current.retired = r.spools.current, true })
		r.sendNeeding(2, conn, plain("c"))
		r.wantOffset(r.sendNeeding(2, conn, plain("d")), 3)
		r.wantLog(plain("a"), plain("b"), plain("c"), plain("d"))
	})
}

func TestChunkThatIsAppendedAgainLeavesNoCopyInACommittedPart(t *testing.T) {
	for name, appendTakes := range map[string]time.Duration{"appended": 0, "on its way": 2 * time.Second} {
		t.Run(name, func(t *testing.T) {
			quorumStory(t, func(r *rig) {
				var sealed *spooled
				r.onFirstCommit(func() error {
					r.spools.change(func() { sealed.sealed = true })
					return nil
				})
				r.spools.onAppend = func(nth int) error {
					if nth == 2 {
						time.Sleep(appendTakes)
					}
					return nil
				}
				conn := &Connection{}
				r.sendNeeding(2, conn, plain("a"))
				r.spools.change(func() { sealed, r.spools.current.retired = r.spools.current, true })
				r.wantOffset(r.sendNeeding(2, conn, plain("the second chunk")), 1)
				copies := 0
				r.spools.change(func() {
					for _, s := range r.spools.segments {
						copies += bytes.Count(s.data[:s.committed], []byte("the second chunk"))
					}
				})
				if copies != 1 {
					t.Errorf("the segments' committed parts have %d copies of the second chunk", copies)
				}
			})
		})
	}
}

func TestSpooledChunkWhoseCommitWasLostIsWrittenOnce(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.onFirstCommit(func() error {
			r.spools.change(func() { r.spools.current.sealed = true })
			return metadata.ErrSealed
		})
		r.wantOffset(r.sendNeeding(2, &Connection{}, plain("a")), 0)
		r.wantLog(plain("a"))
	})
}

func TestSpooledChunkWithAnUnknownOutcomeIsNotWrittenAgain(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.onFirstCommit(func() error { return metadata.ErrUnknown })
		conn := &Connection{}
		unknown, behind := r.sendNeeding(2, conn, plain("a")), r.sendNeeding(2, conn, plain("b"))
		r.wantError(unknown, ErrUnknown)
		r.wantError(behind, ErrUnavailable)
		r.wantLog()
	})
}

// A process that was silent for a day continues under a new writer id. A segment with chunks of both ids would fail its checks.
func TestChunkNeverCommitsInAnotherWritersSegment(t *testing.T) {
	quorumStory(t, func(r *rig) {
		conn := &Connection{}
		r.wantOffset(r.sendNeeding(2, conn, plain("a")), 0)
		r.spools.change(func() { r.writer++ })
		r.wantError(r.sendNeeding(2, conn, plain("b")), ErrUnavailable)
		r.wantOffset(r.sendNeeding(2, conn, plain("b")), 1)
		r.wantLog(plain("a"), plain("b"))
	})
}
