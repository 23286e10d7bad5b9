package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/segment"
)

// Version is the first byte of every packed value. docs/internals/storage-format.md lays out the rest.
const Version = 1

// versionHiding takes the place of Version in an entry that hides or revives partitions, and has two more lists for that.
const versionHiding = 2

// versionGaps takes the place of Version in an entry or an index row that has a gap among its slices.
const versionGaps = 3

// gapState stands where a packed marker has its state, and says that the slice is a gap.
const gapState = 4

// A packed producer has a field for the first offset of its open transaction. If none is open, that field
// holds endsInMarker if the producer's last record is a marker, and otherwise NoOffset.
const endsInMarker Offset = -2

// ErrUnreadable means that a packed value is damaged, or was written by a newer version.
var ErrUnreadable = errors.New("unreadable")

// Pack encodes the entry for the journal.
func (e *Entry) Pack() []byte {
	p := newPacker(8 + 24*len(e.Appends) + 40*len(e.Producers))
	p.partitions(e.Created)
	p.int(int64(len(e.Appends)))
	var last Append
	for _, a := range e.Appends {
		p.int(int64(a.Partition - last.Partition))
		p.slice(a.Slice, &last.Slice)
		last.Partition = a.Partition
	}
	p.int(int64(len(e.Producers)))
	var before ProducerChange
	for _, c := range e.Producers {
		p.int(int64(c.Key.Partition - before.Key.Partition))
		p.int(int64(c.Key.Producer - before.Key.Producer))
		p.producer(c.Producer, before.Producer)
		before = c
	}
	p.int(int64(len(e.Aborts)))
	for _, a := range e.Aborts {
		p.int(int64(a.Partition))
		p.int(int64(a.Producer))
		p.int(int64(a.First))
		p.int(int64(a.Marker))
		p.int(int64(a.Stable))
	}
	p.int(int64(len(e.Starts)))
	for _, s := range e.Starts {
		p.int(int64(s.Partition))
		p.int(int64(s.Start))
	}
	p.partitions(e.Deleted)
	if len(e.Hidden)+len(e.Revived) == 0 {
		return p
	}
	p[0] = versionHiding
	p.partitions(e.Hidden)
	p.int(int64(len(e.Revived)))
	for _, r := range e.Revived {
		p.int(int64(r.Partition))
		p.int(int64(r.Head))
	}
	return p
}

// UnpackEntry is the inverse of Entry.Pack.
func UnpackEntry(data []byte) (*Entry, error) {
	u, hides := newUnpacker(data), len(data) > 0 && data[0] == versionHiding
	if hides {
		u = &unpacker{data: data[1:]}
	}
	e := &Entry{Created: u.partitions()}
	var last Append
	e.Appends = list(u, func() Append {
		last.Partition += PartitionID(u.int())
		return Append{Partition: last.Partition, Slice: u.slice(&last.Slice)}
	})
	var before ProducerChange
	e.Producers = list(u, func() ProducerChange {
		before.Key.Partition += PartitionID(u.int())
		before.Key.Producer += ProducerID(u.int())
		before.Producer = u.producer(before.Producer)
		return before
	})
	e.Aborts = list(u, func() Abort {
		return Abort{PartitionID(u.int()), AbortedTransaction{
			OpenTransaction: OpenTransaction{ProducerID(u.int()), Offset(u.int())}, Marker: Offset(u.int()), Stable: Offset(u.int()),
		}}
	})
	e.Starts = list(u, func() NewStart { return NewStart{PartitionID(u.int()), Offset(u.int())} })
	e.Deleted = u.partitions()
	if hides {
		e.Hidden = u.partitions()
		e.Revived = list(u, func() Revival { return Revival{PartitionID(u.int()), Offset(u.int())} })
	}
	return e, u.finish("journal entry")
}

// PackSlices encodes one partition's slices for an index row.
func PackSlices(slices []Slice) []byte {
	p := newPacker(32 + 20*len(slices))
	p.int(int64(len(slices)))
	var last Slice
	for _, s := range slices {
		p.slice(s, &last)
	}
	return p
}

// UnpackSlices is the inverse of PackSlices.
func UnpackSlices(data []byte) ([]Slice, error) { return AppendUnpacked(nil, data) }

// AppendUnpacked is UnpackSlices for a caller that reuses the memory of dst.
func AppendUnpacked(dst []Slice, data []byte) ([]Slice, error) {
	u := newUnpacker(data)
	n := u.below(int64(len(u.data)))
	dst = slices.Grow(dst, int(n))
	var last Slice
	for range n {
		dst = append(dst, u.slice(&last))
	}
	return dst, u.finish("index row")
}

// Pack encodes the producer for its row in Postgres.
func (p Producer) Pack() []byte {
	out := newPacker(64)
	out.producer(p, Producer{})
	return out
}

// UnpackProducer is the inverse of Producer.Pack.
func UnpackProducer(data []byte) (Producer, error) {
	u := newUnpacker(data)
	p := u.producer(Producer{})
	return p, u.finish("producer row")
}

// A packer writes varints. Most are the difference from the value before, which makes them a byte or two.
type packer []byte

func newPacker(capacity int) packer { return append(make(packer, 0, capacity), Version) }

func (p *packer) int(v int64) { *p = binary.AppendVarint(*p, v) }

func (p *packer) partitions(ids []PartitionID) {
	p.int(int64(len(ids)))
	var last PartitionID
	for _, id := range ids {
		p.int(int64(id - last))
		last = id
	}
}

// slice writes s as its differences from last, and then updates last. The number of offsets also tells the kind of slice:
// it is written as 0 for a marker or a gap, and negated for a merged slice.
func (p *packer) slice(s Slice, last *Slice) {
	defer last.moveTo(s)
	p.int(int64(s.Start - last.End))
	if s.Gap {
		(*p)[0] = versionGaps
		p.int(0)
		p.int(gapState)
		p.int(int64(s.End - s.Start))
		p.int(s.CommittedAt - last.CommittedAt)
		return
	}
	if s.IsMarker() {
		p.int(0)
		p.int(int64(s.Marker.Outcome))
		p.identity(s.Marker.Identity)
		p.int(s.CommittedAt - last.CommittedAt)
		return
	}
	if s.Merged {
		p.int(int64(s.Start - s.End))
		p.int(int64(s.Checksum))
		p.int(s.Vacant)
		p.flag(s.Undated)
	} else {
		p.int(int64(s.End - s.Start))
		p.flag(s.Spooled)
	}
	p.int(int64(s.Segment.Writer - last.Segment.Writer))
	p.int(s.Segment.Number - last.Segment.Number)
	p.int(s.SegmentBytes - last.SegmentBytes)
	p.int(s.Position - last.Position)
	p.int(s.Length)
	p.int(s.MaxTimestamp - last.MaxTimestamp)
	p.int(s.CommittedAt - last.CommittedAt)
}

// moveTo updates s, the slice that differences are taken from, once next has been written or read.
// A marker or a gap has no segment, so it updates only the offset and the commit time.
func (s *Slice) moveTo(next Slice) {
	if next.Built() {
		s.End, s.CommittedAt = next.End, next.CommittedAt
	} else {
		*s = next
	}
}

func (p *packer) producer(state, before Producer) {
	p.int(int64(state.Epoch))
	if state.resumed {
		p.int(int64(^state.NextSequence))
	} else {
		p.int(int64(state.NextSequence))
	}
	p.int(state.WrittenAt - before.WrittenAt)
	switch {
	case state.Open:
		p.int(int64(state.OpenSince))
	case state.marked:
		p.int(int64(endsInMarker))
	default:
		p.int(int64(NoOffset))
	}
	last := before.recent[0]
	for _, sent := range state.recent {
		p.int(int64(sent.count))
		if sent.count == 0 {
			break
		}
		p.int(int64(sent.base - last.base))
		p.int(sent.maxTimestamp - last.maxTimestamp)
		last = sent
	}
}

// An unpacker reads what a packer wrote. After its first error it returns only zeros, and finish reports that error.
type unpacker struct {
	data []byte
	err  error

	promisesGap, hasGap bool // A value has a gap exactly if its version says so.
}

func newUnpacker(data []byte) *unpacker {
	switch {
	case len(data) == 0:
		return &unpacker{err: errors.New("empty")}
	case data[0] == versionGaps:
		return &unpacker{data: data[1:], promisesGap: true}
	case data[0] != Version:
		return &unpacker{err: fmt.Errorf("version %d needs a newer Silt", data[0])}
	}
	return &unpacker{data: data[1:]}
}

func (u *unpacker) int() int64 {
	v, n := binary.Varint(u.data)
	if n <= 0 {
		u.fail()
		return 0
	}
	u.data = u.data[n:]
	return v
}

// below reads a number in [0, limit).
func (u *unpacker) below(limit int64) int64 {
	v := u.int()
	if v < 0 || v >= limit {
		u.fail()
		return 0
	}
	return v
}

func (u *unpacker) fail() {
	if u.err == nil {
		u.data, u.err = nil, errors.New("damaged")
	}
}

func (u *unpacker) finish(what string) error {
	if len(u.data) > 0 || u.promisesGap != u.hasGap {
		u.fail()
	}
	if u.err != nil {
		return fmt.Errorf("%w %s: %w", ErrUnreadable, what, u.err)
	}
	return nil
}

// list reads a count and then that many elements.
func list[T any](u *unpacker, next func() T) []T {
	n := u.int()
	if n < 0 || n > int64(len(u.data)) {
		u.fail()
	}
	if n == 0 || u.err != nil {
		return nil
	}
	elements := make([]T, n)
	for i := range elements {
		elements[i] = next()
	}
	return elements
}

func (u *unpacker) partitions() []PartitionID {
	var last PartitionID
	return list(u, func() PartitionID {
		last += PartitionID(u.int())
		return last
	})
}

func (u *unpacker) slice(last *Slice) (s Slice) {
	defer func() { last.moveTo(s) }()
	s.Start = last.End + Offset(u.int())
	offsets := u.int()
	if offsets == 0 {
		return u.builtSlice(s.Start, last.CommittedAt)
	}
	if s.Merged = offsets < 0; s.Merged {
		offsets = -offsets
		s.Checksum, s.Vacant, s.Undated = uint32(u.below(1<<32)), u.below(offsets+1), u.below(2) == 1
	} else {
		s.Spooled = u.below(2) == 1
	}
	s.End = s.Start + Offset(offsets)
	s.Segment.Writer = last.Segment.Writer + segment.WriterID(u.int())
	s.Segment.Number = last.Segment.Number + u.int()
	s.SegmentBytes = last.SegmentBytes + u.int()
	s.Position = last.Position + u.int()
	s.Length = u.int()
	s.MaxTimestamp = last.MaxTimestamp + u.int()
	s.CommittedAt = last.CommittedAt + u.int()
	return s
}

// builtSlice reads the rest of a marker or a gap.
func (u *unpacker) builtSlice(start Offset, lastCommit int64) Slice {
	state := u.int()
	if state == gapState {
		u.hasGap = true
		offsets := u.int()
		if offsets <= 0 {
			u.fail()
		}
		return gapSlice(start, start+Offset(offsets), lastCommit+u.int())
	}
	m := Marker{Outcome: State(state), Identity: u.identity()}
	if m.Outcome != Committed && m.Outcome != Aborted {
		u.fail()
	}
	return markerSlice(m, start, lastCommit+u.int())
}

func (u *unpacker) producer(before Producer) Producer {
	p := Producer{Epoch: int16(u.int()), NextSequence: int32(u.int()), WrittenAt: before.WrittenAt + u.int()}
	if p.resumed = p.NextSequence < 0; p.resumed {
		p.NextSequence = ^p.NextSequence
	}
	if since := Offset(u.int()); since >= 0 {
		p.Open, p.OpenSince = true, since
	} else {
		p.marked = since == endsInMarker
	}
	last := before.recent[0]
	for i := range p.recent {
		count := int32(u.int())
		if count == 0 {
			break
		}
		last = sentBatch{count: count, base: last.base + Offset(u.int()), maxTimestamp: last.maxTimestamp + u.int()}
		p.recent[i] = last
	}
	return p
}
