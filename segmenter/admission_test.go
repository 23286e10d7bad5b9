package segmenter

import (
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/batch"
)

// crowd has another client write so many bytes to partition 1.
func (r *rig) crowd(bytes, copies int) *Pending {
	req := request(&Connection{}, 1, plain(strings.Repeat("x", bytes)))
	req.Client, req.Batches[0].Copies = Client{ID: "crowd"}, copies
	return r.submit(req)
}

func TestQuietClientDoesNotWaitForACrowdsUploads(t *testing.T) {
	story(t, func(r *rig) {
		r.onPut = slowFirst(3*time.Second, nil)
		crowd, began := r.crowd(bufferBytes*2/3, 0), time.Now()
		r.wantOffset(r.send(&Connection{}, plain("a")), 0)
		r.wantElapsed(began, 0)
		r.wantOffset(crowd, 0)
	})
}

func TestQuietClientPassesACrowdThatFellBackToTheBucket(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.spools.change(func() { r.spools.available = 1 })
		r.onPut = slowFirst(3*time.Second, nil)
		r.crowd(bufferBytes/3, 2)
		began := time.Now()
		r.wantOffset(r.sendNeeding(2, &Connection{}, plain("a")), 0)
		r.wantElapsed(began, 0)
	})
}

func TestQuietClientStaysOnSpoolsThatWork(t *testing.T) {
	quorumStory(t, func(r *rig) {
		r.spools.onAppend = slowFirst(time.Second, nil)
		r.crowd(bufferBytes/3, 2)
		r.wantOffset(r.sendNeeding(2, &Connection{}, plain("a")), 0)
		r.wantPuts(0)
	})
}

func TestExpressLaneKeepsAConnectionsOrder(t *testing.T) {
	story(t, func(r *rig) {
		r.onPut = slowFirst(3*time.Second, nil)
		conn := &Connection{}
		r.send(conn, plain("a"))
		r.crowd(bufferBytes*2/3, 0)
		r.send(conn, plain("b"))
		r.send(conn, plain(strings.Repeat("c", maxQuietBytes)))
		r.wantLog(plain("a"), plain("b"), plain(strings.Repeat("c", maxQuietBytes)))
	})
}

// refuseFirst has a producer's first batch refused for lack of room. Afterwards the buffer is empty.
func (r *rig) refuseFirst(conn *Connection) {
	r.onPut = slowFirst(hold*2/3, nil)
	crowd := r.crowd(2*bufferBytes, 0)
	req := request(conn, 0, sequenced(0))
	req.Batches = append(req.Batches, request(conn, 1, plain(strings.Repeat("x", maxQuietBytes))).Batches...)
	r.wantError(r.submit(req), ErrUnavailable)
	r.wantOffset(crowd, 0)
}

func TestBatchesBehindOneThatFoundNoRoomAreNotUploaded(t *testing.T) {
	story(t, func(r *rig) {
		conn := &Connection{}
		r.refuseFirst(conn)
		r.wantError(r.send(conn, sequenced(1)), ErrEarly)
		r.wantPuts(1)
		batches := []batch.Batch{sequenced(0), sequenced(1)}
		for _, b := range batches {
			r.send(conn, b)
		}
		r.wantLog(batches...)
	})
}

func TestRefusedBatchThatCameAnotherWayHoldsBackOnlyAFew(t *testing.T) {
	story(t, func(r *rig) {
		conn := &Connection{}
		r.refuseFirst(conn)
		r.wantOffset(r.send(&Connection{}, sequenced(0)), 0)
		for range maxFollowers {
			r.wantError(r.send(conn, sequenced(1)), ErrEarly)
		}
		r.wantOffset(r.send(conn, sequenced(1)), 1)
	})
}

// Its first requests would fit the express lane, and the rest would then wait for them, with the link nearly idle.
func TestConnectionThatCrowdedALaneDoesNotTakeTheExpressLaneAfterAPause(t *testing.T) {
	story(t, func(r *rig) {
		r.onPut = func(int) error { time.Sleep(time.Second); return nil }
		conn, piece := &Connection{}, plain(strings.Repeat("x", maxQuietBytes/2))
		r.wantOffset(r.send(conn, plain(strings.Repeat("x", bufferBytes*2/3))), 0)
		began := time.Now()
		for range 4 {
			r.send(conn, piece)
		}
		r.wantElapsed(began, 0)
	})
}

func TestConnectionThatWasBusyBecomesQuietAgain(t *testing.T) {
	story(t, func(r *rig) {
		conn := &Connection{}
		r.wantOffset(r.send(conn, plain(strings.Repeat("x", maxQuietBytes))), 0)
		time.Sleep(crowdMemory)
		r.onPut = func(nth int) error { return slowFirst(3*time.Second, nil)(nth - 1) }
		r.crowd(bufferBytes*2/3, 0)
		began := time.Now()
		r.wantOffset(r.send(conn, plain("a")), 1)
		r.wantElapsed(began, 0)
	})
}
