package simulation

import (
	"context"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/segments"
)

// journalContract is what the segmenter relies on in a segmenter.Journal and a segmenter.Writer.
var journalContract = map[string]func(backend){
	"segment names rise, and no two processes share a writer id": func(b backend) {
		one, other := b.start(), b.start()
		first, second := one.writer.NextSegment(), one.spool.NextSegment()
		b.want("the next name", second, segment.ID{Writer: one.spool.Writer(), Number: first.Number + 1})
		b.want("a shared writer id", other.spool.Writer() == first.Writer, false)
	},
	"offsets follow the order of commits, whichever process makes them": func(b backend) {
		one, other := b.start(), b.start()
		b.wantVerdict(one, b.plain(), ledger.Stored, 0)
		b.wantVerdict(other, b.plain(), ledger.Stored, 1)
		verdicts, err := b.commit(one, chunkOf(one, b.plain(), b.plain()), chunkOf(one, b.plain()))
		b.check(err)
		b.want("offsets", []ledger.Offset{verdicts[0][0].Offset, verdicts[0][1].Offset, verdicts[1][0].Offset}, []ledger.Offset{2, 3, 4})
	},
	"a resend through another process is a duplicate, and its bytes are not live": func(b backend) {
		one, other := b.start(), b.start()
		b.wantVerdict(one, b.sequenced(0), ledger.Stored, 0)
		b.wantVerdict(other, b.sequenced(0), ledger.Duplicate, 0)
		c := chunkOf(other, b.sequenced(0), b.sequenced(1))
		_, err := b.commit(other, c)
		b.check(err)
		b.wantSegment(one, segments.Segment{ID: c.Segment, State: segments.Stored, Bytes: 2 * batchBytes, LiveBytes: batchBytes})
	},
	"a batch is early until its predecessor commits": func(b backend) {
		s, third := b.start(), b.sequenced(2)
		b.want("early before any commit", s.journal.StillEarly(&third), true)
		b.wantVerdict(s, b.sequenced(0), ledger.Stored, 0)
		b.wantVerdict(s, third, ledger.Early, 0)
		b.want("early across a gap", s.journal.StillEarly(&third), true)
		b.wantVerdict(s, b.sequenced(1), ledger.Stored, 1)
		b.want("early after its predecessor", s.journal.StillEarly(&third), false)
		b.want("forgotten", s.journal.MayHaveForgotten(third.Producer), false)
	},
	"a process knows that its own commit has closed a gap": func(b backend) {
		s, second := b.start(), b.sequenced(1)
		b.wantVerdict(s, second, ledger.Early, ledger.NoOffset)
		b.wantVerdict(s, b.sequenced(0), ledger.Stored, 0)
		b.want("early", s.journal.StillEarly(&second), false)
	},
	"a batch can be withdrawn as its commit is decided": func(b backend) {
		s := b.start()
		c := chunkOf(s, b.plain())
		verdicts, err := s.journal.Commit(b.Context(), []ledger.Chunk{c}, func() { c.Batches[0].Withdrawn = true })
		b.check(err)
		b.want("outcome", verdicts[0][0].Outcome, ledger.Dropped)
		b.wantSegment(s, segments.Segment{ID: c.Segment, State: segments.Stored, Bytes: batchBytes})
		b.wantVerdict(s, b.plain(), ledger.Stored, 0)
	},
	"nothing commits after its context has ended": func(b backend) {
		s := b.start()
		ended, cancel := context.WithCancel(b.Context())
		cancel()
		_, err := s.journal.Commit(ended, []ledger.Chunk{chunkOf(s, b.plain())}, func() { b.Error("admit was called") })
		b.wantError("the commit", err, metadata.ErrUnavailable)
		b.wantVerdict(s, b.plain(), ledger.Stored, 0)
	},
	"a chunk cannot commit once it or a later one is fenced as an orphan": func(b backend) {
		s, compactor := b.start(), b.start()
		committed, earlier, orphan := chunkOf(s, b.plain()), chunkOf(s, b.plain()), chunkOf(s, b.plain())
		_, err := b.commit(s, committed)
		b.check(err)
		b.want("orphans", compactor.fenceOrphans(committed.Segment, orphan.Segment), []segment.ID{orphan.Segment})
		b.wantRefused(s, metadata.ErrTooLate, earlier)
		b.wantRefused(s, metadata.ErrTooLate, orphan)
		b.wantVerdict(s, b.plain(), ledger.Stored, 1)
	},
	"chunks of two writer ids cannot share a commit": func(b backend) {
		s, other := b.start(), b.start()
		b.wantRefused(s, metadata.ErrTooLate, chunkOf(s, b.plain()), chunkOf(other, b.plain()))
	},
	"being done with a chunk fences it, but no later chunk and no other writer's": func(b backend) {
		s, other := b.start(), b.start()
		done := chunkOf(s, b.plain())
		s.writer.DoneThrough(done.Segment)
		s.writer.DoneThrough(segment.ID{Writer: other.spool.Writer(), Number: 100})
		s.flush()
		b.wantRefused(s, metadata.ErrTooLate, done)
		b.wantVerdict(s, b.plain(), ledger.Stored, 0)
		b.wantVerdict(other, b.plain(), ledger.Stored, 1)
	},
}

const batchBytes = 100

func (b backend) plain() ledger.Batch {
	return ledger.Batch{Partition: b.partition, Length: batchBytes, Count: 1, Producer: -1}
}

func (b backend) sequenced(sequence int32) ledger.Batch {
	return ledger.Batch{Partition: b.partition, Length: batchBytes, Count: 1, Producer: 7, Sequence: sequence}
}

// chunkOf returns a chunk that is a segment of its own in the bucket.
func chunkOf(s stores, batches ...ledger.Batch) ledger.Chunk {
	for i := range batches {
		batches[i].Position = int64(i) * batchBytes
	}
	return ledger.Chunk{Segment: s.writer.NextSegment(), Bytes: int64(len(batches)) * batchBytes, Batches: batches}
}

func (b backend) commit(s stores, chunks ...ledger.Chunk) ([][]ledger.Verdict, error) {
	return s.journal.Commit(b.Context(), chunks, func() {})
}

// wantVerdict commits a batch in a chunk of its own.
func (b backend) wantVerdict(s stores, batch ledger.Batch, outcome ledger.Outcome, offset ledger.Offset) {
	b.Helper()
	verdicts, err := b.commit(s, chunkOf(s, batch))
	b.check(err)
	b.want("outcome and offset", []any{verdicts[0][0].Outcome, verdicts[0][0].Offset}, []any{outcome, offset})
}

func (b backend) wantRefused(s stores, want error, chunks ...ledger.Chunk) {
	b.Helper()
	_, err := s.journal.Commit(b.Context(), chunks, func() {})
	b.wantError("the commit", err, want)
}
