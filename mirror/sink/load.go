package sink

import (
	"cmp"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/journal"
)

// sliceBytes is the size beyond which no batch is added to a slice. A reader must load a whole slice to find an offset in it.
const sliceBytes = 1 << 20

// A load is the pieces that one segment holds, and one transaction commits.
type load struct {
	pieces []*piece
	newest map[*Cursor]*piece
	held   int64 // What it counts against MaxBytes.

	uploaded chan error
	done     chan struct{} // Closed once its cursors know the outcome.
	segment  journal.CopiedSegment
}

func newLoad() *load {
	return &load{newest: map[*Cursor]*piece{}, uploaded: make(chan error, 1), done: make(chan struct{})}
}

// add takes a piece, and the room that it holds. It needs the writer's mutex.
func (l *load) add(p *piece, held int64) {
	l.held += held
	if last := l.newest[p.cursor]; last != nil && last.join(p) {
		return
	}
	l.pieces, l.newest[p.cursor] = append(l.pieces, p), p
	p.cursor.pending++
}

// encode lays the load out as a merged segment, and fills in l.segment. It returns the object's parts, or none if there is no batch.
// In that format a batch keeps its offsets, and a salvage never takes it for a producer's.
func (l *load) encode(id segment.ID) (parts [][]byte) {
	slices.SortStableFunc(l.pieces, func(a, b *piece) int { return cmp.Compare(a.Partition.ID, b.Partition.ID) })
	var labels []segment.Label
	var contents [][][]byte
	var all []*ledger.Slice
	for _, p := range l.pieces {
		contents = append(contents, p.slice()...)
		topic, index := p.cursor.Topic, p.cursor.Partition
		for i, s := range p.Slices {
			all = append(all, &p.Slices[i])
			labels = append(labels, segment.Label{
				TopicID: topic.ID, Topic: topic.Name, Partition: index, Start: int64(s.Start), End: int64(s.End), Checksum: s.Checksum,
			})
		}
		l.segment.Copies = append(l.segment.Copies, journal.Copy{Copy: p.Copy, Topic: topic.ID, Index: index, LeaderEpoch: p.to.LeaderEpoch})
	}
	if len(labels) == 0 {
		return nil
	}
	l.segment.ID = id
	parts, l.segment.Bytes = segment.EncodeMerged(id, labels, contents)
	for i, s := range all {
		s.Segment, s.SegmentBytes, s.Position = id, l.segment.Bytes, labels[i].Position
	}
	return parts
}

// slice divides the piece's batches into p.Slices, which have no location yet. It returns the batches of each, and keeps none itself.
func (p *piece) slice() (contents [][][]byte) {
	next := p.Resume
	for _, b := range p.batches {
		if n := len(p.Slices); n == 0 || p.Slices[n-1].Length+int64(len(b)) > sliceBytes {
			p.Slices, contents = append(p.Slices, ledger.Slice{Start: next, Merged: true, MaxTimestamp: -1}), append(contents, nil)
		}
		last := len(p.Slices) - 1
		s := &p.Slices[last]
		next = ledger.LogBatch{Base: ledger.Offset(b.BaseOffset()), Batch: b}.End()
		s.End, s.Length, s.Checksum = next, s.Length+int64(len(b)), b.ExtendChecksum(s.Checksum)
		s.MaxTimestamp, s.Undated = max(s.MaxTimestamp, b.MaxTimestamp()), s.Undated || b.MaxTimestamp() < 0
		contents[last] = append(contents[last], b)
	}
	p.batches = nil
	return contents
}
