package segmenter

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

const (
	flushInterval = 250 * time.Millisecond
	hold          = 9 * time.Second
	bufferBytes   = 32 << 20
)

// A rig is a running Segmenter on a fake clock. Its bucket and journal are in memory, and the real ledger decides its commits.
type rig struct {
	*testing.T
	*Segmenter
	bucket.Bucket // Only Put is called.

	mu          sync.Mutex
	objects     map[string][]byte
	puts        int
	commits     int
	writer      segment.WriterID
	segments    int64
	scratch     *ledger.Scratch
	slices      map[ledger.PartitionID][]ledger.Slice
	forgotten   bool
	spools      *spools
	doneThrough segment.ID

	// The hooks run without the lock, and may sleep.
	onPut       func(nth int) error
	presumes    bool // Each commit first makes a try that Postgres refuses.
	beforeLock  func() error
	afterDecide func()
}

func story(t *testing.T, tell func(r *rig)) { storyOn(t, nil, tell) }

func storyOn(t *testing.T, spools *spools, tell func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			T: t, objects: map[string][]byte{}, scratch: ledger.NewScratch(), slices: map[ledger.PartitionID][]ledger.Slice{},
			onPut: func(int) error { return nil }, beforeLock: func() error { return nil }, afterDecide: func() {},
			spools: spools, writer: 1,
		}
		ledger.NewView(ledger.Tip{}, map[ledger.PartitionID]*ledger.Log{0: {}, 1: {}}).
			CopyTo(r.scratch, 0, ledger.Needs{Partitions: []ledger.PartitionID{0, 1}}, ledger.StoredProducers{})
		cfg := Config{
			Journal: r, Writer: r, Bucket: r, Durable: func(segment.ID, int64, []byte) {},
			FlushInterval: flushInterval, MaxBufferedBytes: bufferBytes, Logger: slog.New(slog.DiscardHandler),
		}
		if spools != nil {
			cfg.Spools, spools.rig = spools, r
		}
		if spools != nil && spools.folder {
			cfg.AppendToBucket = spools.appendToBucket
		}
		r.Segmenter = New(cfg)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _ = r.Segmenter.Run(ctx) }()
		defer func() { cancel(); <-r.stopped }()
		tell(r)
		time.Sleep(time.Minute)
		if r.buffered() != 0 {
			t.Error("some of the buffer was never given back")
		}
		if spools != nil && r.count(&spools.unreleased) != 0 {
			t.Error("a spooled chunk was not released exactly once")
		}
	})
}

func (r *rig) Put(_ context.Context, key string, body []byte) error {
	r.mu.Lock()
	r.puts++
	nth := r.puts
	r.mu.Unlock()
	if err := r.onPut(nth); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.objects[key] != nil {
		r.Errorf("%s was written twice", key)
	}
	r.objects[key] = body
	return nil
}

func (r *rig) NextSegment() segment.ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.segments++
	return segment.ID{Writer: r.writer, Number: r.segments}
}

func (r *rig) Commit(_ context.Context, chunks []ledger.Chunk, admit func()) ([][]ledger.Verdict, error) {
	if r.presumes {
		admit()
	}
	if err := r.beforeLock(); err != nil {
		return nil, err
	}
	if chunks[0].Spooled {
		if err := r.spools.extend(chunks); err != nil {
			return nil, err
		}
	}
	admit()
	verdicts := r.decide(chunks)
	r.afterDecide()
	return verdicts, nil
}

func (r *rig) decide(chunks []ledger.Chunk) [][]ledger.Verdict {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commits++
	d := ledger.Decide(r.scratch, chunks, 1)
	for _, a := range d.Entries.Of(0).Appends {
		if err := segment.Verify(a.Slice.Segment, r.bytesOf(a.Slice)); err != nil {
			r.Errorf("%s was committed without being durable and sound: %v", a.Slice.Segment, err)
		}
		r.slices[a.Partition] = append(r.slices[a.Partition], a.Slice)
	}
	return d.Verdicts
}

// bytesOf returns the bytes of a slice's segment, up to the end of the slice's chunk. The caller holds the lock.
func (r *rig) bytesOf(s ledger.Slice) []byte {
	if s.Spooled {
		return r.spools.segments[s.Segment].data[:s.SegmentBytes]
	}
	return r.objects[s.Segment.Key()]
}

func (r *rig) DoneThrough(through segment.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.doneThrough = through
}

func (r *rig) StillEarly(b *ledger.Batch) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	key, _ := b.ProducerKey()
	return r.scratch.Producers[key].Judge(b).Outcome == ledger.Early
}

func (r *rig) MayHaveForgotten(ledger.ProducerID) bool { return r.forgotten }

func plain(value string) batch.Batch {
	return batchtest.Build(batchtest.Spec{Records: batchtest.Values(value)})
}

func sequenced(sequence int32) batch.Batch {
	return batchtest.Build(batchtest.Spec{ProducerID: 7, Sequence: sequence, Records: batchtest.Values("v")})
}

// request returns a request with one batch. The batch's bytes are overwritten on release, as a reused frame's would be.
func request(conn *Connection, partition ledger.PartitionID, b batch.Batch) Request {
	b = slices.Clone(b)
	return Request{
		Connection: conn, Batches: []Batch{{Partition: ledger.Partition{ID: partition}, Data: b}},
		Deadline: time.Now().Add(hold), Release: func() { clear(b) },
	}
}

// send submits a batch to partition 0, and returns once the segmenter has done all that it can without waiting.
func (r *rig) send(conn *Connection, b batch.Batch) *Pending { return r.submit(request(conn, 0, b)) }

func (r *rig) submit(req Request) *Pending {
	defer synctest.Wait()
	return r.Submit(r.Context(), req)
}

func (r *rig) wantOffset(p *Pending, offset ledger.Offset) {
	r.Helper()
	if got := p.Wait()[0]; got.Err != nil || got.Offset != offset {
		r.Errorf("got offset %d and error %v, want offset %d", got.Offset, got.Err, offset)
	}
}

func (r *rig) wantError(p *Pending, want error) {
	r.Helper()
	if got := p.Wait()[0]; !errors.Is(got.Err, want) {
		r.Errorf("got offset %d and error %v, want %v", got.Offset, got.Err, want)
	}
}

// wantLog checks partition 0's bytes, once all that is in flight has had time to land.
func (r *rig) wantLog(batches ...batch.Batch) {
	r.Helper()
	time.Sleep(time.Minute)
	r.mu.Lock()
	defer r.mu.Unlock()
	var got batch.Batch
	for _, s := range r.slices[0] {
		got = append(got, r.bytesOf(s)[s.Position:][:s.Length]...)
	}
	if want := slices.Concat(batches...); !slices.Equal(got, want) {
		r.Errorf("the log holds\n%q, want\n%q", got, want)
	}
}

func (r *rig) buffered() (bytes int64) {
	for _, l := range r.lanes {
		l.buffer.mu.Lock()
		bytes += l.buffer.held + int64(len(l.buffer.accounts)) // An account that stays is a leak too.
		l.buffer.mu.Unlock()
	}
	return bytes
}

func (r *rig) count(n *int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *n
}
