package segment

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/silt/silt/internal/crc"
)

// A merged segment's footer lists its slices, so that it can be read without Postgres. Integers are big-endian.
//
//	bytes   field
//	4       magic, "SILM"
//	4       version
//	4       length of the whole segment
//	4       position of the footer
//	8       writer
//	8       number
//	        the batches of each slice
//	        the footer: for each run of slices of one topic,
//	16        topic id
//	2         length of the topic's name, and then the name
//	4         number of slices
//	28 each   partition (4), start offset (8), end offset (8), length (4), CRC-32C (4)
//	4       CRC-32C of the header and the footer
const mergedMagic = "SILM"

// A Label is what a merged segment's footer says of one slice.
type Label struct {
	TopicID    [16]byte
	Topic      string
	Partition  int32
	Start, End int64

	Position, Length int64
	Checksum         uint32
}

// EncodeMerged builds a merged segment in which batches[i] is the slice that labels[i] describes. Each label must have its Checksum,
// and EncodeMerged sets its Position and Length. The segment is the concatenation of parts, which hold the batches without copying them.
func EncodeMerged(id ID, labels []Label, batches [][][]byte) (parts [][]byte, size int64) {
	var header [HeaderSize]byte
	parts, end := [][]byte{header[:]}, int64(HeaderSize)
	for i := range labels {
		l := &labels[i]
		l.Position = end
		for _, b := range batches[i] {
			parts, end = append(parts, b), end+int64(len(b))
		}
		l.Length = end - l.Position
	}
	footer := appendFooter(nil, labels)
	copy(header[:], mergedMagic)
	binary.BigEndian.PutUint32(header[4:], version)
	binary.BigEndian.PutUint32(header[8:], uint32(int(end)+len(footer)+trailerSize))
	binary.BigEndian.PutUint32(header[12:], uint32(end))
	copy(header[16:], id.bytes())
	footer = binary.BigEndian.AppendUint32(footer, crc.Extend(crc.Of(header[:]), footer))
	return append(parts, footer), end + int64(len(footer))
}

func appendFooter(dst []byte, labels []Label) []byte {
	for len(labels) > 0 {
		n := 1
		for n < len(labels) && labels[n].TopicID == labels[0].TopicID {
			n++
		}
		dst = kbin.AppendInt32(kbin.AppendString(kbin.AppendUuid(dst, labels[0].TopicID), labels[0].Topic), int32(n))
		for _, l := range labels[:n] {
			dst = kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt32(dst, l.Partition), l.Start), l.End)
			dst = kbin.AppendUint32(kbin.AppendUint32(dst, uint32(l.Length)), l.Checksum)
		}
		labels = labels[n:]
	}
	return dst
}

// IsMerged reports whether data begins as a merged segment does.
func IsMerged(data []byte) bool { return bytes.HasPrefix(data, []byte(mergedMagic)) }

// Labels reads the footer of a whole merged segment. It does not check the slices.
func Labels(data []byte) ([]Label, error) {
	if len(data) < HeaderSize+trailerSize || !IsMerged(data) {
		return nil, fmt.Errorf("%w: no header", ErrCorrupt)
	}
	if v := binary.BigEndian.Uint32(data[4:]); v != version {
		return nil, fmt.Errorf("%w: unknown version %d", ErrCorrupt, v)
	}
	length, from, to := int(binary.BigEndian.Uint32(data[8:])), int(binary.BigEndian.Uint32(data[12:])), len(data)-trailerSize
	if length != len(data) || from < HeaderSize || from > to {
		return nil, fmt.Errorf("%w: it has %d bytes, and claims %d with a footer at %d", ErrCorrupt, len(data), length, from)
	}
	if crc.Extend(crc.Of(data[:HeaderSize]), data[from:to]) != binary.BigEndian.Uint32(data[to:]) {
		return nil, fmt.Errorf("%w: the footer has the wrong checksum", ErrCorrupt)
	}
	var labels []Label
	r, position := kbin.Reader{Src: data[from:to]}, int64(HeaderSize)
	for len(r.Src) > 0 && r.Ok() {
		l := Label{TopicID: r.Uuid(), Topic: r.String()}
		for n := r.Int32(); n > 0 && r.Ok(); n-- {
			l.Partition, l.Start, l.End = r.Int32(), r.Int64(), r.Int64()
			l.Position, l.Length, l.Checksum = position, int64(r.Uint32()), r.Uint32()
			labels, position = append(labels, l), position+l.Length
		}
	}
	if !r.Ok() || position != int64(from) {
		return nil, fmt.Errorf("%w: the footer does not describe the bytes before it", ErrCorrupt)
	}
	return labels, nil
}

func verifyMerged(data []byte) error {
	labels, err := Labels(data)
	for _, l := range labels {
		if crc.Of(data[l.Position:][:l.Length]) != l.Checksum {
			return fmt.Errorf("%w: the slice at position %d has the wrong checksum", ErrCorrupt, l.Position)
		}
	}
	return err
}
