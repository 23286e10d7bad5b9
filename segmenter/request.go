package segmenter

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
)

// A Connection is what the segmenter keeps for one client connection. Its zero value is ready to use.
type Connection struct {
	// Gone reports whether the client has disconnected. Such a client sends its unanswered batches again. A batch without
	// sequence numbers cannot be told from its second copy, so it must then no longer commit.
	Gone func() bool

	streams map[ledger.PartitionID]*stream
	gone    bool
	askedAt time.Time
	pacing  pacing

	held atomic.Int64 // The bytes that its requests hold of all buffers.

	// Only Submit uses these two.
	refused map[ledger.PartitionID]*refusal
	busyAt  time.Time // When it last had more than maxQuietBytes in flight.
}

// goneAt reports whether the client has disconnected. It calls Gone only once for each value of now, so writes that are
// checked together share one call.
func (c *Connection) goneAt(now time.Time) bool {
	if !c.gone && c.Gone != nil && !now.Equal(c.askedAt) {
		c.gone, c.askedAt = c.Gone(), now
	}
	return c.gone
}

// A stream is the batches in flight from one connection to one partition. When one batch fails, so do the rest. Otherwise
// the client's retry of the failed batch would land behind them.
type stream struct {
	id       uint64
	inFlight int
	failed   bool
	last     *portion // The portion that holds the stream's newest write.
}

// A Request is the batches of one produce request. A connection's requests must be submitted in order.
type Request struct {
	Connection *Connection
	Client     Client
	Batches    []Batch
	Deadline   time.Time // Nothing is committed after it.
	// Transaction is the transaction to which the transactional batches belong.
	Transaction *ledger.Membership
	// Unacknowledged says that the client expects no answer, and may close its connection at once.
	Unacknowledged bool
	// LastDeparture is when another gateway last left the routes. That gateway may have hung while it held the client's
	// earlier batches, in which case the client has yet to send them again.
	LastDeparture time.Time
	// Release is called once the batches' bytes are no longer needed.
	Release func()
}

// A Batch is a validated batch and where it goes.
type Batch struct {
	Partition ledger.Partition
	Data      batch.Batch
	Copies    int // How many spools must have the batch if the bucket does not. 0 means that only the bucket will do.
}

// A Result is what became of a batch. A duplicate gets the result of the original batch.
type Result struct {
	Err          error
	Offset       ledger.Offset
	MaxTimestamp int64
	Start        ledger.Offset // The partition's start offset.
}

// Pending is a request on its way to the log.
type Pending struct {
	segmenter      *Segmenter
	conn           *Connection
	client         clientKey
	submitted      time.Time
	deadline       time.Time
	unacknowledged bool
	lastDeparture  time.Time

	writes     []write
	results    []Result
	portions   [laneCount]portion
	unfinished int
	abandoned  bool // Wait returned before all writes had finished, so results must not change any more.
	done       chan struct{}

	borrowed atomic.Int64 // Counts the writes that still use the request's bytes.
	release  func()
}

// A portion is the writes of a request that take one lane.
type portion struct {
	*lane
	writes     []*write
	weight     int64 // Of its writes.
	unfinished int
	held       int64         // The bytes that it holds of the lane's buffer, until its last write has finished.
	done       chan struct{} // Closed when its last write has finished.
	after      []*portion    // The portions on other lanes that have earlier writes of the same streams.
}

// A write is one batch in the pipeline.
type write struct {
	ledger.Batch
	data     []byte
	borrowed bool
	copies   int
	portion  *portion
	pending  *Pending
	result   *Result
	stream   *stream
	inDoubt  bool // It is in a Postgres transaction whose outcome is not known yet.
	finished bool
	parkedAt time.Time
}

// Submit queues a request. It waits while a lane's buffer is full, which stops the caller from reading its client's socket.
func (s *Segmenter) Submit(ctx context.Context, req Request) *Pending {
	p := &Pending{
		segmenter: s, conn: req.Connection, client: req.Client.key(), submitted: time.Now(), deadline: req.Deadline,
		unacknowledged: req.Unacknowledged, writes: make([]write, len(req.Batches)), results: make([]Result, len(req.Batches)),
		unfinished: len(req.Batches), done: make(chan struct{}), release: req.Release, lastDeparture: req.LastDeparture,
	}
	if len(req.Batches) == 0 {
		req.Release()
		close(p.done)
		return p
	}
	p.borrowed.Store(int64(len(req.Batches)))
	var weight int64
	for i, b := range req.Batches {
		w := &p.writes[i]
		*w = write{Batch: describe(b), data: b.Data, borrowed: true, copies: b.Copies, pending: p, result: &p.results[i]}
		if b.Data.Transactional() {
			w.Transaction = req.Transaction
		}
		weight += w.weight()
	}
	lanes := s.detours(p.conn, p.client, weight)
	for i := range p.writes {
		w := &p.writes[i]
		nth := lanes[s.laneFor(w.copies)]
		part := &p.portions[nth]
		if part.lane == nil {
			part.lane, part.done, part.writes = s.lanes[nth], make(chan struct{}), make([]*write, 0, len(req.Batches)-i)
		}
		w.portion = part
		part.writes, part.weight, part.unfinished = append(part.writes, w), part.weight+w.weight(), part.unfinished+1
	}

	s.mu.Lock()
	p.conn.pacing.noteRequest(p.submitted)
	for i := range p.writes {
		s.join(&p.writes[i])
		s.restartGap(&p.writes[i])
	}
	s.mu.Unlock()
	// A request that has spent half of its time waiting here is refused, because its upload might end after the deadline.
	latest := time.Now().Add(time.Until(p.deadline) / 2)
	for _, nth := range []int{quorumLane, expressLane, objectLane} {
		if part := &p.portions[nth]; part.lane != nil {
			part.enter(ctx, latest)
		}
	}
	return p
}

// giveBack records that the write no longer needs the request's bytes. The last write to do so releases the request.
func (w *write) giveBack() {
	if w.borrowed && w.pending.borrowed.Add(-1) == 0 {
		w.pending.release()
	}
	w.borrowed = false
}

func describe(b Batch) ledger.Batch {
	return ledger.Batch{
		Partition: b.Partition, Length: int64(len(b.Data)), Count: b.Data.Count(),
		MaxTimestamp: b.Data.MaxTimestamp(), LogAppendTime: b.Data.LogAppendTime(),
		Producer: ledger.ProducerID(b.Data.ProducerID()), Epoch: b.Data.ProducerEpoch(), Sequence: b.Data.BaseSequence(),
	}
}

// Wait returns a result for each batch, by the request's deadline.
func (p *Pending) Wait() []Result {
	timer := time.NewTimer(time.Until(p.deadline))
	defer timer.Stop()
	select {
	case <-p.done:
		return p.results
	case <-timer.C:
	case <-p.segmenter.stopped:
	}

	p.segmenter.mu.Lock()
	defer p.segmenter.mu.Unlock()
	for i := range p.writes {
		w := &p.writes[i]
		if w.finished {
			continue
		}
		w.result.Err = ErrUnavailable
		if w.inDoubt {
			w.result.Err = ErrUnknown
		}
		w.failStream()
	}
	p.abandoned = true
	return p.results
}

// The caller of each function below must hold the segmenter's lock.

// join adds a write to the stream of its connection and partition, and begins that stream if there is none.
func (s *Segmenter) join(w *write) {
	conn := w.pending.conn
	if conn.streams == nil {
		conn.streams = map[ledger.PartitionID]*stream{}
	}
	if w.stream = conn.streams[w.Partition.ID]; w.stream == nil {
		s.lastStream++
		w.stream = &stream{id: s.lastStream}
		conn.streams[w.Partition.ID] = w.stream
	}
	if last := w.stream.last; last != nil && last.lane != w.portion.lane && !slices.Contains(w.portion.after, last) {
		w.portion.after = append(w.portion.after, last)
	}
	w.stream.inFlight, w.stream.last = w.stream.inFlight+1, w.portion
	w.Stream = w.stream.id
}

// withdrawn reports whether the write must no longer commit.
func (w *write) withdrawn(now time.Time) bool {
	p := w.pending
	return w.stream.failed || !now.Before(p.deadline) || w.Producer < 0 && !p.unacknowledged && p.conn.goneAt(now)
}

// finish records a write's result and takes the write out of the pipeline.
func (s *Segmenter) finish(w *write, r Result) {
	p := w.pending
	w.finished, w.data = true, nil
	if !p.abandoned {
		*w.result = r
	}
	if r.Err != nil {
		w.failStream()
	}
	w.stream.inFlight--
	if w.stream.inFlight == 0 {
		w.endStream()
	}
	w.portion.unfinished--
	if w.portion.unfinished == 0 {
		w.portion.buffer.release(p.client, w.portion.held)
		p.conn.held.Add(-w.portion.held)
		close(w.portion.done)
	}
	p.unfinished--
	if p.unfinished == 0 {
		p.conn.pacing.requests--
		close(p.done)
	}
}

func (w *write) failStream() {
	w.stream.failed = true
	w.endStream()
}

// endStream makes the connection's next batch to the partition begin a new stream.
func (w *write) endStream() {
	if streams := w.pending.conn.streams; streams[w.Partition.ID] == w.stream {
		delete(streams, w.Partition.ID)
	}
}
