package segmenter

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
)

const (
	// writeOverhead is added to each batch's size in the buffer, so that the buffer also limits the number of tiny batches.
	writeOverhead = 512
	// A connection with more bytes than this in flight is not quiet, however large its share.
	maxQuietBytes = 512 << 10
	// maxFollowers is how many batches a producer may have sent to a partition behind one that is not yet answered.
	maxFollowers = 4
)

// weight is the room that the write takes in a lane's buffer.
func (w *write) weight() int64 { return w.Length + writeOverhead }

// A Client is whoever sends a request. Clients get even shares of a gateway that is overloaded.
type Client struct{ Principal, ID string }

// A clientKey stands for a Client, whose names can be long. Two clients that had one key would merely have one share.
type clientKey uint64

var clientSeed = maphash.MakeSeed()

func (c Client) key() clientKey { return clientKey(maphash.Comparable(clientSeed, c)) }

// laneFor chooses the lane for a batch that needs the given number of spools. A batch that needs more than minCopies, and
// more than are available, takes the object lane, so that it does not hold up batches that the spools can take.
func (s *Segmenter) laneFor(copies int) int {
	if copies == 0 || s.cfg.Spools == nil || copies > minCopies && copies > s.cfg.Spools.Copies() {
		return objectLane
	}
	return quorumLane
}

// detours returns, for each lane, the lane that a request takes in its place. A lane commits in order, so a write waits for all
// that is ahead of it. A quiet connection therefore takes the express lane while others crowd a lane that waits for the bucket.
func (s *Segmenter) detours(conn *Connection, client clientKey, weight int64) [laneCount]int {
	lanes := [laneCount]int{expressLane, objectLane, quorumLane}
	inFlight := conn.held.Load() + weight
	if inFlight > maxQuietBytes {
		conn.busyAt = time.Now()
	}
	// A busy connection has nothing in flight for a moment when its chunks commit together. If its next writes changed lane, those
	// behind them would have to wait for them.
	if time.Since(conn.busyAt) < crowdMemory {
		return lanes
	}
	for nth := objectLane; nth < len(s.lanes); nth++ {
		l := s.lanes[nth]
		if l.buffer.crowdsOut(client, inFlight) && (l.spools == nil || l.spools.Copies() < minCopies) &&
			s.lanes[expressLane].buffer.spares(client, weight) {
			lanes[nth] = expressLane
		}
	}
	return lanes
}

// enter queues the portion's writes, or fails them if that is not possible by the time latest. The lanes commit
// independently, so a stream that changes lane first waits for its writes on the other lane.
func (part *portion) enter(ctx context.Context, latest time.Time) {
	p := part.writes[0].pending
	if len(p.conn.refused) > 0 {
		if part.refuseFollowers(); len(part.writes) == 0 {
			return
		}
	}
	admitted := true
	for _, earlier := range part.after {
		select {
		case <-earlier.done:
		case <-time.After(time.Until(latest)):
			admitted = false
		case <-part.stopped:
			admitted = false
		}
	}
	part.after = nil
	admitted = admitted && part.buffer.acquire(ctx, p.client, part.weight, latest)

	part.mu.Lock()
	defer part.mu.Unlock()
	if admitted {
		part.held = part.weight
		p.conn.held.Add(part.held)
		part.enqueue(part.writes...)
		return
	}
	for _, w := range part.writes {
		p.conn.noteRefusal(w)
		w.giveBack()
		part.finish(w, Result{Err: ErrUnavailable})
	}
}

// A refusal is a batch with sequence numbers for which there was no room. The batches that its producer had already sent behind
// it cannot commit before it does, so uploading them would waste a link that is overloaded.
type refusal struct {
	producer  ledger.ProducerID
	epoch     int16
	sequence  int32
	followers int // How many more batches may be refused for following it. The producer may never send it again.
}

func (c *Connection) noteRefusal(w *write) {
	if w.Producer < 0 {
		return
	}
	if c.refused == nil {
		c.refused = map[ledger.PartitionID]*refusal{}
	}
	c.refused[w.Partition.ID] = &refusal{producer: w.Producer, epoch: w.Epoch, sequence: w.Sequence, followers: maxFollowers}
}

// refuseFollowers fails the writes that follow a refusal, and takes them out of the portion. Any other write to a partition ends
// that partition's refusal.
func (part *portion) refuseFollowers() {
	part.mu.Lock()
	defer part.mu.Unlock()
	part.writes = slices.DeleteFunc(part.writes, func(w *write) bool {
		refused := w.pending.conn.refused
		r := refused[w.Partition.ID]
		if r == nil || r.followers == 0 || w.Producer != r.producer || w.Epoch != r.epoch || w.Sequence <= r.sequence {
			delete(refused, w.Partition.ID)
			return false
		}
		r.followers--
		part.weight -= w.weight()
		w.giveBack()
		part.finish(w, Result{Err: ErrEarly})
		return true
	})
}
