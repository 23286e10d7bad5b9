package ledger

import (
	"fmt"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/crc"
	"github.com/silt/silt/internal/segment"
)

// A Slice is one partition's consecutive batches inside a segment, a transaction's marker, or the gap that a jump has left.
// Each slice of a partition begins at the offset where the one before it ends.
type Slice struct {
	Start, End   Offset // [Start, End)
	Segment      segment.ID
	SegmentBytes int64 // The segment's length up to the end of the slice's chunk. It is 0 in a slice that the compactor wrote.
	Spooled      bool  // The slice was committed before the bucket had its segment.
	Position     int64
	Length       int64
	MaxTimestamp int64 // The largest of its records' timestamps.
	CommittedAt  int64 // Milliseconds, by Postgres's clock.
	Marker       Marker
	Gap          bool // No record has these offsets.

	// Merged is set if the compactor or a mirror wrote the slice. Its batches then have their base offsets written in. Key compaction
	// leaves gaps among those offsets, and may leave no batch at all. The first batch may begin before Start.
	// The fields below are set only in a merged slice.
	Merged   bool
	Checksum uint32 // The CRC of the slice's bytes. A batch's own CRC does not cover its base offset.
	Vacant   int64  // How many offsets follow the last batch.
	Undated  bool   // Some batch has no timestamp.
}

// Built reports whether the slice is a marker or a gap, whose one batch is built when it is read.
func (s Slice) Built() bool { return s.IsMarker() || s.Gap }

// Compacted reports whether the compactor wrote the slice. A mirror's slice has the same form, but like a gateway's it lies among a
// little of many partitions, and all its batches were committed at once.
func (s Slice) Compacted() bool { return s.Merged && s.SegmentBytes == 0 }

// InSegment reports whether the slice has bytes in its segment.
func (s Slice) InSegment() bool { return !s.Built() && s.Length > 0 }

// Adjoins reports whether two unmerged slices of a partition can be one, because next directly follows s in the same chunk.
// Batches without timestamps age from their commit, which a slice can tell only if it has no others.
func (s Slice) Adjoins(next Slice) bool {
	return s.Segment == next.Segment && s.Position+s.Length == next.Position && s.End == next.Start &&
		s.InSegment() && s.stampedAtCommit() == next.stampedAtCommit() && (s.MaxTimestamp < 0) == (next.MaxTimestamp < 0)
}

// Extend adds a slice that s adjoins to its end.
func (s *Slice) Extend(next Slice) {
	s.End, s.Length, s.MaxTimestamp = next.End, s.Length+next.Length, max(s.MaxTimestamp, next.MaxTimestamp)
}

// Reaches reports whether the slice has a batch that ends after offset.
func (s Slice) Reaches(offset Offset) bool { return max(offset, s.Start) < s.End-Offset(s.Vacant) }

// Stamp is the time from which the slice's age counts.
func (s Slice) Stamp() int64 {
	if s.Undated {
		return max(s.MaxTimestamp, s.CommittedAt)
	}
	return s.stamp(s.MaxTimestamp)
}

// StampOf is the time from which the age of one of the slice's batches counts.
func (s Slice) StampOf(b LogBatch) int64 { return s.stamp(b.MaxTimestamp()) }

func (s Slice) stamp(timestamp int64) int64 {
	if timestamp < 0 {
		return s.CommittedAt
	}
	return timestamp
}

// stampedAtCommit reports whether the slice's LogAppendTime batches must be given the time of its commit when they are read.
// They were stored before they were committed, so their bytes hold only the time at which they reached the gateway.
func (s Slice) stampedAtCommit() bool { return !s.Merged && s.MaxTimestamp == s.CommittedAt }

// A LogBatch is a stored batch with its base offset in the partition. The base offset in the batch's own bytes may not be set.
type LogBatch struct {
	Base Offset
	batch.Batch
	// AppendTime, unless it is 0, is the log append time that the batch must be given before anyone sees it.
	AppendTime int64
}

// Stamped returns the batch with its append time written in. It copies the batch if that changes its bytes.
func (b LogBatch) Stamped() LogBatch {
	if b.AppendTime == 0 {
		return b
	}
	return LogBatch{Base: b.Base, Batch: b.AppendedAt(b.AppendTime)}
}

// End is the offset after the batch's last record, even if key compaction has removed that record.
func (b LogBatch) End() Offset { return b.Base + Offset(b.LastOffsetDelta()) + 1 }

// StandIn returns the batch that is served for a slice whose segment was abandoned. It spans the slice's offsets and has no records.
func (s Slice) StandIn() LogBatch {
	return LogBatch{Base: s.Start, Batch: batch.Empty(int32(s.End-s.Start), s.MaxTimestamp)}
}

// AppendBatches splits data, which is the slice's bytes, into batches and appends them to dst, or fails with segment.ErrCorrupt.
// It checks their checksums, unless verified says that the caller has done so.
func (s Slice) AppendBatches(dst []LogBatch, data []byte, verified bool) ([]LogBatch, error) {
	all, err := s.AppendUnstamped(dst, data, verified)
	for i := len(dst); i < len(all); i++ {
		all[i] = all[i].Stamped()
	}
	return all, err
}

// AppendUnstamped is like AppendBatches, but copies no batch. The caller must write in each batch's AppendTime.
func (s Slice) AppendUnstamped(dst []LogBatch, data []byte, verified bool) ([]LogBatch, error) {
	if s.IsMarker() {
		m := s.Marker
		return append(dst, LogBatch{Base: s.Start, Batch: batch.Marker(int64(m.Producer), m.Epoch, m.Outcome == Committed, s.CommittedAt)}), nil
	}
	if s.Gap {
		return append(dst, LogBatch{Base: s.End - 1, Batch: batch.Empty(1, s.CommittedAt)}), nil
	}
	if s.Merged && !verified && crc.Of(data) != s.Checksum {
		return nil, fmt.Errorf("%w: offsets [%d, %d) have the wrong checksum", segment.ErrCorrupt, s.Start, s.End)
	}
	next := s.Start
	for len(data) > 0 {
		b, rest, err := batch.Split(data)
		if err == nil && !s.Merged && !verified {
			err = b.Verify()
		}
		if err != nil {
			return nil, fmt.Errorf("%w: the batch at offset %d: %w", segment.ErrCorrupt, next, err)
		}
		if s.Merged {
			next = Offset(b.BaseOffset())
		}
		stored := LogBatch{Base: next, Batch: b}
		if b.LogAppendTime() && s.stampedAtCommit() {
			stored.AppendTime = s.CommittedAt
		}
		dst, data = append(dst, stored), rest
		next = dst[len(dst)-1].End()
	}
	if next+Offset(s.Vacant) != s.End {
		return nil, fmt.Errorf("%w: the batches of offsets [%d, %d) end at %d", segment.ErrCorrupt, s.Start, s.End, next)
	}
	return dst, nil
}
