package audit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/crc"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/show"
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

// InspectOptions say how much [Inspect] prints, and in what form.
type InspectOptions struct {
	Records bool // Also print each record's key, or each archived row's.
	JSON    bool // Print an object for each thing that is found, whose field "kind" says what that is.
}

type inspector struct {
	InspectOptions
	w     io.Writer
	first error
}

// fields are those of an object in JSON.
type fields map[string]any

// print writes one thing that was found, as its fields or as text. A failed write is left for the writer's owner to notice.
func (in *inspector) print(kind string, f fields, format string, args ...any) {
	if !in.JSON {
		fmt.Fprintf(in.w, format+"\n", args...)
		return
	}
	f["kind"] = kind
	_ = show.JSON(in.w, f)
}

// Inspect prints a segment's batches, and their records' keys if asked. It marks any damage in the output, and goes on past it for
// as long as it can. It returns the first damage as a segment.ErrCorrupt.
//
// Of an archive object it prints the header and the tables, and the rows' keys if asked. It prints nothing of a damaged one.
func Inspect(w io.Writer, data []byte, options InspectOptions) error {
	in := &inspector{InspectOptions: options, w: w}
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
	what := fmt.Sprintf(format, args...)
	problem := fmt.Sprintf("at position %d: %s", position, what)
	in.print("damage", fields{"position": position, "problem": what}, "DAMAGE %s", problem)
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
	in.print("chunk", fields{"segment": id.String(), "position": position, "bytes": length, "partitions": runs},
		"chunk %s: position %d, %d bytes, %d partitions", id, position, length, runs)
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
		in.print("partition", fields{"partition_id": int64At(run, 0), "position": position + at, "bytes": size},
			"  partition id %d: position %d, %d bytes", int64At(run, 0), position+at, size)
		in.batches(data[at:min(at+size, len(data))], position+at, false)
		at += size
	}
	return len(data)
}

func (in *inspector) merged(data []byte) {
	if !in.hasHeader(data, 0) {
		return
	}
	id, length := idIn(data), uint32At(data, lengthAt)
	in.print("merged", fields{"segment": id.String(), "bytes": length}, "merged segment %s: %d bytes", id, length)
	labels, err := segment.Labels(data)
	if err != nil {
		footerAt := min(max(uint32At(data, footerPositionAt), segment.HeaderSize), len(data))
		in.damage(footerAt, "no footer names the topics (%v)", err)
		in.batches(data[segment.HeaderSize:footerAt], segment.HeaderSize, true)
	}
	for _, l := range labels {
		in.print("slice", fields{
			"topic": l.Topic, "topic_id": uuidText(l.TopicID[:]), "partition": l.Partition,
			"first_offset": l.Start, "last_offset": l.End - 1, "position": l.Position, "bytes": l.Length,
		}, "  topic %q (id %s) partition %d: offsets %d to %d, position %d, %d bytes",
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
		in.batch(b, position, placed)
		if err = b.Verify(); err == nil && in.Records && !b.Control() {
			err = b.EachRecord(func(r batch.Record) { in.record(b, r, placed) })
		}
		if err != nil {
			in.damage(position, "%v", err)
		}
		data, position = rest, position+len(b)
	}
}

func (in *inspector) batch(b batch.Batch, position int, placed bool) {
	f := fields{
		"position": position, "bytes": len(b), "records": b.Count(), "codec": b.Codec().String(),
		"marker": b.Control(), "transactional": b.Transactional(),
	}
	var text string
	if placed {
		first, last := b.BaseOffset(), b.BaseOffset()+int64(b.LastOffsetDelta())
		f["first_offset"], f["last_offset"] = first, last
		text = fmt.Sprintf("offsets %d to %d, ", first, last)
	}
	text += fmt.Sprintf("%d records, codec %s", b.Count(), b.Codec())
	if b.MaxTimestamp() >= 0 {
		newest := time.UnixMilli(b.MaxTimestamp()).UTC().Format(time.RFC3339Nano)
		f["newest"] = newest
		text += ", newest " + newest
	}
	if b.ProducerID() >= 0 {
		f["producer"], f["epoch"], f["sequence"] = b.ProducerID(), b.ProducerEpoch(), b.BaseSequence()
		text += fmt.Sprintf(", producer %d epoch %d sequence %d", b.ProducerID(), b.ProducerEpoch(), b.BaseSequence())
	}
	if b.Control() {
		text += ", marker"
	} else if b.Transactional() {
		text += ", transactional"
	}
	in.print("batch", f, "    batch: position %d, %d bytes, %s", position, len(b), text)
}

func (in *inspector) record(b batch.Batch, r batch.Record, placed bool) {
	label, number, key, note := "record", int64(r.OffsetDelta), "null", ""
	if placed {
		label, number = "offset", b.BaseOffset()+number
	}
	f := fields{label: number, "key": nil, "tombstone": r.Tombstone}
	if r.Key != nil {
		key, f["key"] = strconv.Quote(string(r.Key)), string(r.Key)
	}
	if !utf8.Valid(r.Key) {
		f["key"] = fields{"base64": r.Key}
	}
	if r.Tombstone {
		note = ", tombstone"
	}
	in.print("record", f, "      %s %d: key %s%s", label, number, key, note)
}
