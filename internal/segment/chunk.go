package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/crc"
)

// A gateway's segment is a sequence of chunks, the first of which has the segment's own id. Integers are big-endian.
//
//	bytes   field
//	4       magic, "SILT"
//	4       version
//	4       length of the whole chunk
//	4       number of runs
//	8       the chunk's writer
//	8       the chunk's number
//	12 each runs, by rising partition: partition id (8), length of its batches (4)
//	        the batches of each run, in that order
//	4       CRC-32C of everything above
const (
	magic       = "SILT"
	version     = 1
	trailerSize = 4
)

// HeaderSize is the size of the header with which a chunk, or a merged segment, begins.
const HeaderSize = 32

// Besides its batches, a chunk has FrameSize bytes, and RunSize more for each of its partitions.
const (
	FrameSize = HeaderSize + trailerSize
	RunSize   = 12
)

// OpeningSize is the size of the chunk that Opening returns.
const OpeningSize = FrameSize

var (
	// ErrCorrupt means that the bytes are not a segment that this version wrote.
	ErrCorrupt = errors.New("corrupt segment")
	// ErrAbandoned means that an operator has given a segment up, so its records are to be skipped.
	ErrAbandoned = errors.New("the segment was abandoned")
)

// A Part is one batch on its way into a chunk. Its own CRC must be right.
type Part struct {
	Partition int64
	Batch     batch.Batch
}

// EncodeChunk builds a chunk from parts, which must be sorted by partition. It also returns the position of each part in the chunk.
func EncodeChunk(id ID, parts []Part) (chunk []byte, positions []int64) {
	var directory []byte
	for i := 0; i < len(parts); {
		partition, length := parts[i].Partition, 0
		for ; i < len(parts) && parts[i].Partition == partition; i++ {
			length += len(parts[i].Batch)
		}
		directory = binary.BigEndian.AppendUint64(directory, uint64(partition))
		directory = binary.BigEndian.AppendUint32(directory, uint32(length))
	}

	var header [HeaderSize]byte
	pieces := append(make([][]byte, 0, len(parts)+3), header[:], directory)
	positions = make([]int64, len(parts))
	end := HeaderSize + len(directory)
	for i, part := range parts {
		pieces = append(pieces, part.Batch)
		positions[i] = int64(end)
		end += len(part.Batch)
	}

	copy(header[:], magic)
	binary.BigEndian.PutUint32(header[4:], version)
	binary.BigEndian.PutUint32(header[8:], uint32(end+trailerSize))
	binary.BigEndian.PutUint32(header[12:], uint32(len(directory)/RunSize))
	copy(header[16:], id.bytes())

	sum := crc.Extend(crc.Of(header[:]), directory)
	for _, part := range parts {
		sum = part.Batch.ExtendChecksum(sum)
	}
	// Unlike make and append, Join does not zero the memory that it is about to fill.
	return bytes.Join(append(pieces, binary.BigEndian.AppendUint32(nil, sum)), nil), positions
}

// ChunkHeader returns the id and the length that the chunk at the start of data states for itself. It verifies nothing but the magic.
func ChunkHeader(data []byte) (id ID, length int64, ok bool) {
	if len(data) < HeaderSize || string(data[:len(magic)]) != magic {
		return ID{}, 0, false
	}
	id = ID{Writer: WriterID(binary.BigEndian.Uint64(data[16:])), Number: int64(binary.BigEndian.Uint64(data[24:]))}
	length = int64(binary.BigEndian.Uint32(data[8:]))
	return id, length, length >= OpeningSize
}

// IsCutShort reports whether data, which begins with a chunk's header, ends before that chunk does.
// It is false if the chunk's runs show that the header's length is damaged.
func IsCutShort(data []byte) bool {
	_, length, ok := ChunkHeader(data)
	if !ok || length <= int64(len(data)) {
		return false
	}
	runsEnd := HeaderSize + RunSize*int64(binary.BigEndian.Uint32(data[12:]))
	length -= runsEnd + trailerSize
	if runsEnd > int64(len(data)) {
		return length >= 0
	}
	for run := range slices.Chunk(data[HeaderSize:runsEnd], RunSize) {
		length -= int64(binary.BigEndian.Uint32(run[8:]))
	}
	return length == 0
}

// DecodeChunk is the inverse of EncodeChunk, for a whole chunk whose checksum the caller has verified. The parts point into it.
func DecodeChunk(chunk []byte) (parts []Part, positions []int64, _ error) {
	end := int64(len(chunk) - trailerSize)
	next := HeaderSize + RunSize*int64(binary.BigEndian.Uint32(chunk[12:]))
	if next > end {
		return nil, nil, fmt.Errorf("%w: a chunk has more runs than bytes", ErrCorrupt)
	}
	for run := range slices.Chunk(chunk[HeaderSize:next], RunSize) {
		runEnd := next + int64(binary.BigEndian.Uint32(run[8:]))
		if runEnd > end {
			return nil, nil, fmt.Errorf("%w: a run goes past the end of its chunk", ErrCorrupt)
		}
		for next < runEnd {
			b, _, err := batch.Split(chunk[next:runEnd])
			if err != nil {
				return nil, nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
			}
			parts, positions = append(parts, Part{Partition: int64(binary.BigEndian.Uint64(run)), Batch: b}), append(positions, next)
			next += int64(len(b))
		}
	}
	return parts, positions, nil
}

// Opening returns the empty chunk with which a spooled segment begins, and which carries the segment's id. The chunks that follow
// have ids of their own. So a chunk can be moved to another segment, or be uploaded as a segment by itself, without being changed.
func Opening(id ID) []byte {
	chunk, _ := EncodeChunk(id, nil)
	return chunk
}

// Verify checks every checksum of a whole segment, and that it is the one with that id.
func Verify(id ID, data []byte) error {
	if len(data) < HeaderSize || !bytes.Equal(data[16:HeaderSize], id.bytes()) {
		return fmt.Errorf("%w: it does not begin with its own id", ErrCorrupt)
	}
	if IsMerged(data) {
		return verifyMerged(data)
	}
	_, err := VerifyChunks(id, 0, data)
	return err
}

// VerifyChunks checks whole chunks of a gateway's segment. data must begin at the start of a chunk, at the given position
// in the segment. It returns how many bytes of data precede the first damaged chunk.
func VerifyChunks(id ID, position int64, data []byte) (sound int, err error) {
	for sound < len(data) {
		name := id.bytes()
		if position > 0 || sound > 0 {
			name = name[:8] // A chunk after the first shares only the writer with its segment's id.
		}
		length, err := verifyChunk(data[sound:])
		if err == nil && !bytes.HasPrefix(data[sound+16:], name) {
			err = errors.New("it belongs to another segment")
		}
		if err != nil {
			return sound, fmt.Errorf("%w: chunk at position %d: %w", ErrCorrupt, position+int64(sound), err)
		}
		sound += length
	}
	return sound, nil
}

func verifyChunk(data []byte) (length int, err error) {
	if len(data) < HeaderSize+trailerSize || string(data[:len(magic)]) != magic {
		return 0, errors.New("no header")
	}
	if v := binary.BigEndian.Uint32(data[4:]); v != version {
		return 0, fmt.Errorf("unknown version %d", v)
	}
	length = int(binary.BigEndian.Uint32(data[8:]))
	if length < HeaderSize+trailerSize || length > len(data) {
		return 0, fmt.Errorf("length %d with %d bytes left", length, len(data))
	}
	end := length - trailerSize
	if crc.Of(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return 0, errors.New("wrong checksum")
	}
	return length, nil
}
