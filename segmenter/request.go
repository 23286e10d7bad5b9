package segmenter

import (
	"context"
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
)

// writeOverhead is what a batch counts against the buffer beyond its bytes, so that tiny ones are bounded too.
const writeOverhead = 512

// A Session is one client connection.
type Session struct {
	// Gone reports whether the client has left. It will send its unanswered batches again, so those of them
	// that have no sequence numbers to tell the copies apart must no longer commit.
	Gone func() bool

	streams map[ledger.PartitionID]*stream
	gone    bool
	askedAt time.Time
}

// goneAt asks once for all the writes that are checked at one moment.
func (c *Session) goneAt(now time.Time) bool {
	if !c.gone && c.Gone != nil && !now.Equal(c.askedAt) {
		c.gone, c.askedAt = c.Gone(), now
	}
	return c.gone
}

// A stream is the batches in flight from one session to one partition. When one fails, so do the rest:
// otherwise the client's retry of it would land behind them.
type stream struct {
	id       uint64
	inFlight int
	failed   bool
}

// A Request is the batches of one produce request. A session's requests must be submitted in order.
type Request struct {
	Session  *Session
	Batches  []Batch
	Deadline time.Time // Nothing is committed after it.
	// Transaction is what the transactional batches belong to.
	Transaction *ledger.Membership
	// Unacknowledged says that the client expects no answer, and may close its connection at once.
	Unacknowledged bool
	// Release is called once the batches' bytes are no longer needed.
	Release func()
}

// A Batch is a validated batch and where it goes.
type Batch struct {
	Partition ledger.Partition
	Data      batch.Batch
}

// A Result is what became of a batch. A duplicate has its original's.
type Result struct {
	Err          error
	Offset       ledger.Offset
	MaxTimestamp int64
	Start        ledger.Offset // The partition's.
}

// Pending is a request on its way to the log.
type Pending struct {
	segmenter      *Segmenter
	session        *Session
	deadline       time.Time
	unacknowledged bool

	writes     []write
	results    []Result
	unfinished int
	held       int64 // Of the buffer, until the last write has left the pipeline.
	abandoned  bool  // Wait has returned the results without them.
	done       chan struct{}
}

// A write is one batch in the pipeline.
type write struct {
	ledger.Batch
	data     []byte
	pending  *Pending
	result   *Result
	stream   *stream
	inDoubt  bool // It is in a transaction whose outcome is not known yet.
	finished bool
	parkedAt time.Time
}

// A parcel is writes that go into one chunk together.
type parcel struct {
	writes  []*write
	bytes   int64
	release func()
}

// Submit queues a request. While the buffer is full it waits, which stops the caller reading from its client.
func (s *Segmenter) Submit(ctx context.Context, req Request) *Pending {
	p := &Pending{
		segmenter: s, session: req.Session, deadline: req.Deadline, unacknowledged: req.Unacknowledged,
		writes: make([]write, len(req.Batches)), results: make([]Result, len(req.Batches)),
		unfinished: len(req.Batches), done: make(chan struct{}),
	}
	if len(req.Batches) == 0 {
		req.Release()
		close(p.done)
		return p
	}
	next := parcel{writes: make([]*write, len(req.Batches)), release: req.Release}
	for i, b := range req.Batches {
		p.writes[i] = write{Batch: describe(b), data: b.Data, pending: p, result: &p.results[i]}
		if b.Data.Transactional() {
			p.writes[i].Transaction = req.Transaction
		}
		next.writes[i] = &p.writes[i]
		next.bytes += int64(len(b.Data))
	}

	s.mu.Lock()
	for _, w := range next.writes {
		s.join(w)
	}
	s.mu.Unlock()
	// A request that has spent half of its time waiting is refused, because its upload might be for nothing.
	weight := next.bytes + writeOverhead*int64(len(next.writes))
	admitted := s.buffer.acquire(ctx, weight, time.Now().Add(time.Until(p.deadline)/2))

	s.mu.Lock()
	defer s.mu.Unlock()
	if !admitted {
		req.Release()
		for _, w := range next.writes {
			s.finish(w, Result{Err: ErrUnavailable})
		}
		return p
	}
	p.held = weight
	s.enqueue(next)
	return p
}

func describe(b Batch) ledger.Batch {
	return ledger.Batch{
		Partition: b.Partition, Length: int64(len(b.Data)), Count: b.Data.Count(), MaxTimestamp: b.Data.MaxTimestamp(),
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

// The functions below need the segmenter's lock.

func (s *Segmenter) join(w *write) {
	session := w.pending.session
	if session.streams == nil {
		session.streams = map[ledger.PartitionID]*stream{}
	}
	if w.stream = session.streams[w.Partition.ID]; w.stream == nil {
		s.lastStream++
		w.stream = &stream{id: s.lastStream}
		session.streams[w.Partition.ID] = w.stream
	}
	w.stream.inFlight++
	w.Stream = w.stream.id
}

func (s *Segmenter) enqueue(p parcel) {
	s.queue = append(s.queue, p)
	if s.queuedBytes += p.bytes; len(s.queue) == 1 || s.queuedBytes >= fullChunkBytes {
		notify(s.queued)
	}
}

// withdrawn reports whether the write must no longer commit.
func (w *write) withdrawn(now time.Time) bool {
	p := w.pending
	return w.stream.failed || !now.Before(p.deadline) || w.Producer < 0 && !p.unacknowledged && p.session.goneAt(now)
}

// finish takes a write out of the pipeline.
func (s *Segmenter) finish(w *write, r Result) {
	p := w.pending
	w.finished, w.data = true, nil
	if !p.abandoned {
		*w.result = r
	}
	if r.Err != nil {
		w.failStream()
	}
	if w.stream.inFlight--; w.stream.inFlight == 0 {
		w.endStream()
	}
	if p.unfinished--; p.unfinished == 0 {
		s.buffer.release(p.held)
		close(p.done)
	}
}

func (w *write) failStream() {
	w.stream.failed = true
	w.endStream()
}

// endStream makes the session's next batch to the partition begin a new stream.
func (w *write) endStream() {
	if streams := w.pending.session.streams; streams[w.Partition.ID] == w.stream {
		delete(streams, w.Partition.ID)
	}
}
