package salvage

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/jumps"
)

// This file decides which chunks are lost. It does no I/O.

// A chunk is a verified chunk of a segment.
type chunk struct {
	id       segment.ID
	position int64
	data     []byte
}

func (c chunk) end() int64 { return c.position + int64(len(c.data)) }

// splitChunks returns the sound chunks in data, which begins at the given position of a segment. It steps over a damaged chunk
// if that states a length. torn says that the last chunk is not sound, as after an append that was cut short. holed says that
// the damage is not at the end, so that acknowledged chunks may be missing.
func splitChunks(id segment.ID, position int64, data []byte) (sound []chunk, torn, holed bool) {
	for at := int64(0); at < int64(len(data)); {
		name, length, ok := segment.ChunkHeader(data[at:])
		if !ok {
			// A power loss can leave zeros in place of the last append.
			rest := bytes.TrimRight(data[at:], "\x00")
			return sound, true, holed || torn || len(rest) >= segment.HeaderSize
		}
		c := chunk{id: name, position: position + at, data: data[at:min(at+length, int64(len(data)))]}
		holed = holed || torn
		torn = !c.soundIn(id)
		if !torn {
			sound = append(sound, c)
		}
		at += length
	}
	return sound, torn, holed
}

// endsMidAppend reports whether what follows the sound chunks of an object is an append that a crash has cut short. data begins at
// the given position. An object that was uploaded as one chunk is never so, and neither is a whole chunk with a wrong checksum.
func endsMidAppend(position int64, data []byte, sound []chunk) bool {
	end := position
	if len(sound) > 0 {
		end = sound[len(sound)-1].end()
	}
	rest := data[end-position:]
	_, _, hasHeader := segment.ChunkHeader(rest)
	return (end > 0 || len(rest) <= segment.OpeningSize) && (!hasHeader || segment.IsCutShort(rest))
}

func (c chunk) soundIn(id segment.ID) bool {
	_, err := segment.VerifyChunks(id, c.position, c.data)
	return err == nil
}

// patch overwrites data with the sound chunks of other, and returns the result. Both begin at the given position of a segment.
func patch(id segment.ID, position int64, data, other []byte) []byte {
	if len(data) < len(other) {
		data, other = other, data
	}
	sound, _, _ := splitChunks(id, position, other)
	for _, c := range sound {
		copy(data[c.position-position:], c.data)
	}
	return data
}

// knowledge is what is known of the commits to one segment.
type knowledge struct {
	floor     int64 // The fate of every chunk with this number or a lower one is known.
	committed int64 // The segment's chunks before this position are committed.
	// lengths has the numbers of the writer's segments that were known at a jump, and their committed lengths.
	lengths map[int64]int64

	survivor     bool
	acknowledged []segment.Range
}

// writerAt sums up what the database knew of a writer at some jumps. Its Lengths are nil if none of them knew the writer. The floor
// is that of the first that did, because a floor that has risen since then has passed over any chunks that were lost and not yet found.
func writerAt(missed []jumps.Jump, id segment.WriterID) (w jumps.Writer) {
	for _, j := range missed {
		at, known := j.Writers[id]
		if known && w.Lengths == nil {
			w = jumps.Writer{Floor: at.Floor, Deleted: at.Deleted, Lengths: map[int64]int64{}}
		}
		for number, length := range at.Lengths {
			w.Lengths[number] = max(w.Lengths[number], length)
		}
	}
	return w
}

// searchFrom returns the position from which a segment of that size can hold lost chunks. It is the size if there are none.
func (k knowledge) searchFrom(size int64) int64 {
	switch {
	case len(k.acknowledged) > 0:
		return 0 // A later chunk of the segment may have been replayed, which raises its committed length.
	case k.survivor:
		return size
	}
	return min(k.committed, size)
}

// lost reports whether a chunk may have been committed without the database knowing.
func (k knowledge) lost(c chunk) bool {
	if k.vouchesFor(c.position, c.end()) {
		return true
	}
	// A chunk can be both appended and uploaded. If it has a row under its own name, it was committed as an object.
	_, committedAsObject := k.lengths[c.id.Number]
	return !k.survivor && c.position >= k.committed && c.id.Number > k.floor && !committedAsObject
}

// vouchesFor reports whether a survivor has acknowledged any of the bytes in [from, to).
func (k knowledge) vouchesFor(from, to int64) bool {
	return slices.ContainsFunc(k.acknowledged, func(r segment.Range) bool { return r.Position < to && from < r.End() })
}

// runs is a set of one writer's chunks. Its runs are sorted, and do not overlap.
type runs []jumps.Run

// with returns the set with a run added, which must begin at or after the start of every other.
func (rs runs) with(r jumps.Run) runs {
	if last := len(rs) - 1; last >= 0 && r.First-1 <= rs[last].Last {
		rs[last].Last = max(rs[last].Last, r.Last)
		return rs
	}
	return append(rs, r)
}

func (rs runs) has(number int64) bool {
	i, _ := slices.BinarySearchFunc(rs, number, func(r jumps.Run, n int64) int { return cmp.Compare(r.Last, n) })
	return i < len(rs) && rs[i].First <= number
}
