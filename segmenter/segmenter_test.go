package segmenter

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

func slowFirst(d time.Duration, err error) func(int) error {
	return func(nth int) error {
		if nth > 1 {
			return nil
		}
		time.Sleep(d)
		return err
	}
}

// hurried returns a request whose deadline leaves no time for a second try at its upload.
func hurried(conn *Connection, b batch.Batch) Request {
	req := request(conn, 0, b)
	req.Deadline = time.Now().Add(time.Second)
	return req
}

func TestQuietClusterWaitsForNothing(t *testing.T) {
	story(t, func(r *rig) {
		began := time.Now()
		r.wantOffset(r.send(&Connection{}, plain("a")), 0)
		if waited := time.Since(began); waited > 0 {
			r.Errorf("waited %s", waited)
		}
	})
}

func TestPutsKeepToTheFlushInterval(t *testing.T) {
	story(t, func(r *rig) {
		conn := &Connection{}
		var last *Pending
		for range 1000 {
			last = r.send(conn, plain("a"))
			time.Sleep(10 * time.Millisecond)
		}
		r.wantOffset(last, 999)
		if puts, paced := r.count(&r.puts), int(10*time.Second/flushInterval); puts < paced || puts > paced+putBurst {
			r.Errorf("%d PUTs in 10 s", puts)
		}
	})
}

func TestFullChunkNeedsNoToken(t *testing.T) {
	story(t, func(r *rig) {
		began, full := time.Now(), plain(strings.Repeat("x", fullChunkBytes))
		for i := range ledger.Offset(putBurst + 2) {
			r.wantOffset(r.send(&Connection{}, full), i)
		}
		if waited := time.Since(began); waited > 0 {
			r.Errorf("waited %s", waited)
		}
	})
}

func TestWhatComesBetweenFullChunksSharesTheirPuts(t *testing.T) {
	story(t, func(r *rig) {
		full := plain(strings.Repeat("x", fullChunkBytes))
		r.wantOffset(r.send(&Connection{}, full), 0)
		scrap := r.send(&Connection{}, plain("a"))
		time.Sleep(flushInterval / 2)
		r.wantOffset(r.send(&Connection{}, full), 2)
		r.wantOffset(scrap, 1)
		r.wantPuts(2)

		began := time.Now()
		r.wantOffset(r.send(&Connection{}, plain("b")), 3)
		r.wantElapsed(began, flushInterval)
	})
}

func TestChunksCommitInOrderHoweverTheirUploadsFinish(t *testing.T) {
	story(t, func(r *rig) {
		r.onPut = slowFirst(time.Second, nil)
		conn := &Connection{}
		first, second, third := r.send(conn, plain("a")), r.send(conn, plain("b")), r.send(conn, plain("c"))
		if puts := r.count(&r.puts); puts != 3 {
			r.Errorf("%d uploads began during the slow one", puts-1)
		}
		r.wantOffset(first, 0)
		r.wantOffset(second, 1)
		r.wantOffset(third, 2)
		r.wantLog(plain("a"), plain("b"), plain("c"))
		if commits := r.count(&r.commits); commits != 1 {
			r.Errorf("chunks that were ready together took %d transactions", commits)
		}
	})
}

func TestChunkThatIsNotDurableJoinsNoCommit(t *testing.T) {
	story(t, func(r *rig) {
		r.onPut = func(nth int) error {
			time.Sleep([]time.Duration{1: 2 * time.Second, 2: time.Second, 3: 3 * time.Second}[nth])
			if nth == 2 {
				return errors.New("the bucket is down")
			}
			return nil
		}
		first, failed, slow := r.send(&Connection{}, plain("a")), r.submit(hurried(&Connection{}, plain("b"))), r.send(&Connection{}, plain("c"))
		r.wantOffset(first, 0)
		r.wantError(failed, ErrUnavailable)
		r.wantOffset(slow, 1)
	})
}

func TestFailedBatchFailsThoseBehindItOnItsConnectionAndPartition(t *testing.T) {
	story(t, func(r *rig) {
		r.onPut = slowFirst(time.Second, errors.New("the bucket is down"))
		conn := &Connection{}
		failed, behind := r.submit(hurried(conn, plain("a"))), r.send(conn, plain("b"))
		otherPartition, otherConn := r.submit(request(conn, 1, plain("c"))), r.send(&Connection{}, plain("d"))
		time.Sleep(2 * time.Second)
		r.wantError(failed, ErrUnavailable)
		r.wantError(behind, ErrUnavailable)
		r.wantOffset(otherPartition, 0)
		r.wantOffset(otherConn, 0)
		r.wantOffset(r.send(conn, plain("a")), 1)
		r.wantLog(plain("d"), plain("a"))
	})
}

func TestNothingCommitsAfterItsDeadline(t *testing.T) {
	story(t, func(r *rig) {
		r.beforeLock = func() error { time.Sleep(hold + time.Second); return nil }
		r.send(&Connection{}, plain("a"))
		r.wantLog()
	})
}

func TestWriteIsNotInDoubtOnceItsCommitWasRefused(t *testing.T) {
	story(t, func(r *rig) {
		r.presumes, r.beforeLock = true, func() error { return metadata.ErrClosed }
		r.wantError(r.send(&Connection{}, plain("a")), ErrUnavailable)
	})
}

func TestDeadlineDuringTheCommitIsAnUnknownOutcome(t *testing.T) {
	story(t, func(r *rig) {
		r.afterDecide = func() { time.Sleep(hold + time.Second) }
		committing, queued := r.send(&Connection{}, plain("a")), r.send(&Connection{}, plain("b"))
		r.wantError(committing, ErrUnknown)
		r.wantError(queued, ErrUnavailable)
		r.wantLog(plain("a"))
	})
}

func TestClosedConnectionWithdrawsOnlyWhatCouldBeRepeated(t *testing.T) {
	story(t, func(r *rig) {
		r.beforeLock = func() error { time.Sleep(time.Second); return nil }
		var gone atomic.Bool
		conns := []*Connection{{Gone: gone.Load}, {Gone: gone.Load}, {Gone: gone.Load}}
		r.send(conns[0], plain("would be sent again"))
		r.send(conns[1], sequenced(0))
		unacknowledged := request(conns[2], 0, plain("acks=0"))
		unacknowledged.Unacknowledged = true
		r.submit(unacknowledged)
		gone.Store(true)
		r.wantLog(sequenced(0), plain("acks=0"))
	})
}

func TestShortOutageIsRiddenOut(t *testing.T) {
	story(t, func(r *rig) {
		r.onPut = slowFirst(time.Second, errors.New("the bucket is down"))
		back := time.Now().Add(hold / 2)
		r.beforeLock = func() error {
			if time.Now().Before(back) {
				return metadata.ErrUnavailable
			}
			return nil
		}
		r.wantOffset(r.send(&Connection{}, plain("a")), 0)
	})
}

func TestFullBufferMakesProducersWaitAndThenRefusesThem(t *testing.T) {
	story(t, func(r *rig) {
		r.onPut = slowFirst(3*hold, nil)
		large := plain(strings.Repeat("x", bufferBytes*2/3))
		r.send(&Connection{}, large)
		began := time.Now()
		r.wantError(r.send(&Connection{}, large), ErrUnavailable)
		if waited, puts := time.Since(began), r.count(&r.puts); waited != hold/2 || puts != 1 {
			r.Errorf("waited %s, with %d PUTs", waited, puts)
		}
		time.Sleep(3 * hold)
		r.wantOffset(r.send(&Connection{}, large), 0)
	})
}

func TestProducerThatOutrunsTheBucketIsSlowedAndNotRefused(t *testing.T) {
	story(t, func(r *rig) {
		// The bucket takes 2 MiB a second, and the buffer would hold 16 seconds of that.
		link := make(chan struct{}, 1)
		r.onPut = func(int) error {
			link <- struct{}{}
			defer func() { <-link }()
			time.Sleep(time.Second / 2)
			return nil
		}
		conn, large := &Connection{}, plain(strings.Repeat("x", 1<<20))
		var sent []*Pending
		for range 150 {
			sent = append(sent, r.send(conn, large))
			time.Sleep(flushInterval)
		}
		for _, p := range sent[100:] {
			if err := p.Wait()[0].Err; err != nil {
				r.Fatal(err)
			}
		}
	})
}

func TestEarlyBatchesWaitForTheirPredecessor(t *testing.T) {
	story(t, func(r *rig) {
		moved := &Connection{}
		second, third := r.send(moved, sequenced(1)), r.send(moved, sequenced(2))
		time.Sleep(minParkTime / 2)
		r.wantOffset(r.send(&Connection{}, sequenced(0)), 0)
		r.wantOffset(second, 1)
		r.wantOffset(third, 2)
		r.wantLog(sequenced(0), sequenced(1), sequenced(2))
	})
}

// retryFor sends a batch again and again for the span, and checks that it is refused with ErrEarly each time.
func (r *rig) retryFor(span time.Duration, sequence int32) {
	r.Helper()
	for began := time.Now(); time.Since(began) < span; {
		r.wantError(r.send(&Connection{}, sequenced(sequence)), ErrEarly)
	}
}

func TestGapIsRetriableUntilItHasLasted(t *testing.T) {
	story(t, func(r *rig) {
		r.forgotten = true // This makes no difference to a producer that the journal knows.
		r.wantOffset(r.send(&Connection{}, sequenced(0)), 0)
		r.retryFor(gapTimeout, 5)
		r.wantError(r.send(&Connection{}, sequenced(5)), ErrOutOfOrder)

		r.wantOffset(r.send(&Connection{}, sequenced(1)), 1)
		r.wantError(r.send(&Connection{}, sequenced(5)), ErrEarly)
	})
}

func TestNewProducerMustBeginAtZero(t *testing.T) {
	story(t, func(r *rig) {
		r.retryFor(gapTimeout, 7)
		r.wantError(r.send(&Connection{}, sequenced(7)), ErrOutOfOrder)
	})
}

func TestForgottenProducerResumesAtItsLowestSequence(t *testing.T) {
	story(t, func(r *rig) {
		r.forgotten = true
		began := time.Now()
		r.retryFor(forgottenTimeout, 7)
		later := r.send(&Connection{}, sequenced(8))
		r.wantOffset(r.send(&Connection{}, sequenced(7)), 0)
		r.wantOffset(later, 1)
		if waited := time.Since(began); waited > 3*time.Second {
			r.Errorf("waited %s", waited)
		}
	})
}

func TestFirstBatchThatADepartedGatewayMayHoldIsNotOvertaken(t *testing.T) {
	story(t, func(r *rig) {
		r.forgotten = true
		for departed := time.Now(); time.Since(departed) < gapTimeout; {
			req := request(&Connection{}, 0, sequenced(1))
			req.LastDeparture = departed
			r.wantError(r.submit(req), ErrEarly)
		}
		r.wantOffset(r.send(&Connection{}, sequenced(0)), 0)
	})
}

func TestFirstBatchThatKeepsFailingIsNotOvertaken(t *testing.T) {
	story(t, func(r *rig) {
		r.forgotten = true
		conn := &Connection{}
		for began := time.Now(); time.Since(began) < 2*forgottenTimeout; {
			first := request(conn, 0, sequenced(0))
			first.Deadline = time.Now()
			r.wantError(r.submit(first), ErrUnavailable)
			r.wantError(r.send(conn, sequenced(1)), ErrEarly)
		}
		r.wantOffset(r.send(conn, sequenced(0)), 0)
		r.wantOffset(r.send(conn, sequenced(1)), 1)
	})
}

func TestForgottenProducerResumesAfterGivingUpABatch(t *testing.T) {
	story(t, func(r *rig) {
		r.forgotten = true
		r.wantError(r.send(&Connection{}, sequenced(7)), ErrEarly)
		for began := time.Now(); r.send(&Connection{}, sequenced(8)).Wait()[0].Err != nil; {
			if time.Since(began) > 2*(gapMemory+gapTimeout) {
				r.Fatal("the producer is stuck")
			}
		}
		r.wantLog(sequenced(8))
	})
}
