package audit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/crc"
	"github.com/silt/silt/internal/segment"
)

// These constants repeat the layouts of package segment. Its readers return nothing from a damaged segment, so Inspect has to
// parse the bytes itself.
const (
	chunkMagic       = "SILT"
	knownVersion     = 1
	versionAt        = 4
	lengthAt         = 8
	runsAt           = 12 // Of a chunk.
	footerPositionAt = 12 // Of a merged segment.
	writerAt         = 16
	numberAt         = 24
	runSize          = 12
)

func uint32At(data []byte, at int) int  { return int(binary.BigEndian.Uint32(data[at:])) }
func int64At(data []byte, at int) int64 { return int64(binary.BigEndian.Uint64(data[at:])) }

func idIn(header []byte) segment.ID {
	return segment.ID{Writer: segment.WriterID(int64At(header, writerAt)), Number: int64At(header, numberAt)}
}

type inspector struct {
	w       io.Writer
	records bool
	first   error
}

// Inspect prints a segment's batches, and their records' keys if asked. It marks any damage in the output, and goes on past it for
// as long as it can. It returns the first damage as a segment.ErrCorrupt.
//
// Of an archive object it prints the header and the tables, and the rows' keys if asked. It prints nothing of a damaged one.
func Inspect(w io.Writer, data []byte, records bool) error {
	in := &inspector{w: w, records: records}
	switch {
	case archive.IsIncrement(data):
		return in.increment(data)
	case archive.IsPart(data):
		return in.part(data)
	case segment.IsMerged(data):
		in.merged(data)
	case bytes.HasPrefix(data, []byte(chunkMagic)):
		for position := 0; position < len(data); {
			position += in.chunk(data[position:], position)
		}
	default:
		return fmt.Errorf("%w, or none at all: it begins with %q, not SILT, SILM, SILA or SILC", segment.ErrCorrupt, data[:min(len(data), 4)])
	}
	return in.first
}

func (in *inspector) damage(position int, format string, args ...any) {
	problem := fmt.Sprintf("at position %d: %s", position, fmt.Sprintf(format, args...))
	fmt.Fprintln(in.w, "DAMAGE", problem)
	in.first = cmp.Or(in.first, fmt.Errorf("%w: %s", segment.ErrCorrupt, problem))
}

func (in *inspector) hasHeader(data []byte, position int) bool {
	if len(data) < segment.HeaderSize {
		in.damage(position, "%d bytes are too few for a header", len(data))
		return false
	}
	if v := uint32At(data, versionAt); v != knownVersion {
		in.damage(position, "unknown version %d", v)
		return false
	}
	return true
}

// chunk prints the first chunk of data, and returns how many bytes it has dealt with.
func (in *inspector) chunk(data []byte, position int) int {
	if !bytes.HasPrefix(data, []byte(chunkMagic)) {
		in.damage(position, "the last %d bytes are no chunk", len(data))
		return len(data)
	}
	if !in.hasHeader(data, position) {
		return len(data)
	}
	id, length, runs := idIn(data), uint32At(data, lengthAt), uint32At(data, runsAt)
	fmt.Fprintf(in.w, "chunk %s: position %d, %d bytes, %d partitions\n", id, position, length, runs)
	if length < segment.HeaderSize || length > len(data) {
		in.damage(position, "the chunk claims %d bytes where %d remain", length, len(data))
	} else if data = data[:length]; segment.Verify(id, data) != nil {
		in.damage(position, "the chunk has the wrong checksum")
	}
	at := segment.HeaderSize + runs*runSize
	if at > len(data) {
		in.damage(position, "the list of %d partitions does not fit", runs)
		return len(data)
	}
	for i := 0; i < runs && at < len(data); i++ {
		run := data[segment.HeaderSize+i*runSize:]
		size := uint32At(run, 8)
		fmt.Fprintf(in.w, "  partition id %d: position %d, %d bytes\n", int64At(run, 0), position+at, size)
		in.batches(data[at:min(at+size, len(data))], position+at, false)
		at += size
	}
	return len(data)
}

func (in *inspector) merged(data []byte) {
	if !in.hasHeader(data, 0) {
		return
	}
	fmt.Fprintf(in.w, "merged segment %s: %d bytes\n", idIn(data), uint32At(data, lengthAt))
	labels, err := segment.Labels(data)
	if err != nil {
		footerAt := min(max(uint32At(data, footerPositionAt), segment.HeaderSize), len(data))
		in.damage(footerAt, "no footer names the topics (%v)", err)
		in.batches(data[segment.HeaderSize:footerAt], segment.HeaderSize, true)
	}
	for _, l := range labels {
		fmt.Fprintf(in.w, "  topic %q (id %s) partition %d: offsets %d to %d, position %d, %d bytes\n",
			l.Topic, uuidText(l.TopicID[:]), l.Partition, l.Start, l.End-1, l.Position, l.Length)
		slice := data[l.Position:][:l.Length]
		if crc.Of(slice) != l.Checksum {
			in.damage(int(l.Position), "the slice has the wrong checksum")
		}
		in.batches(slice, int(l.Position), true)
	}
}

// batches prints the batches in data. It prints their offsets only if placed is set, which means that the offsets are written in
// the batches, as in a merged segment.
func (in *inspector) batches(data []byte, position int, placed bool) {
	for len(data) > 0 {
		b, rest, err := batch.Split(data)
		if err != nil {
			in.damage(position, "%v", err)
			return
		}
		fmt.Fprintf(in.w, "    batch: position %d, %d bytes, %s\n", position, len(b), summarize(b, placed))
		if err = b.Verify(); err == nil && in.records && !b.Control() {
			err = b.EachRecord(func(r batch.Record) { in.record(b, r, placed) })
		}
		if err != nil {
			in.damage(position, "%v", err)
		}
		data, position = rest, position+len(b)
	}
}

func summarize(b batch.Batch, placed bool) (text string) {
	if placed {
		text = fmt.Sprintf("offsets %d to %d, ", b.BaseOffset(), b.BaseOffset()+int64(b.LastOffsetDelta()))
	}
	text += fmt.Sprintf("%d records, codec %s", b.Count(), b.Codec())
	if b.MaxTimestamp() >= 0 {
		text += ", newest " + time.UnixMilli(b.MaxTimestamp()).UTC().Format(time.RFC3339Nano)
	}
	if b.ProducerID() >= 0 {
		text += fmt.Sprintf(", producer %d epoch %d sequence %d", b.ProducerID(), b.ProducerEpoch(), b.BaseSequence())
	}
	if b.Control() {
		return text + ", marker"
	}
	if b.Transactional() {
		return text + ", transactional"
	}
	return text
}

func (in *inspector) record(b batch.Batch, r batch.Record, placed bool) {
	label, key, note := fmt.Sprintf("record %d", r.OffsetDelta), "null", ""
	if placed {
		label = fmt.Sprintf("offset %d", b.BaseOffset()+int64(r.OffsetDelta))
	}
	if r.Key != nil {
		key = strconv.Quote(string(r.Key))
	}
	if r.Tombstone {
		note = ", tombstone"
	}
	fmt.Fprintf(in.w, "      %s: key %s%s\n", label, key, note)
}
