package archive

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/silt/silt/internal/crc"
)

// This file holds what increments and parts share: a magic, a version, a header with a checksum of its own, the compressed
// sections, and a checksum of everything.

const (
	version = 1

	incrementMagic = "SILA"
	partMagic      = "SILC"

	prefixBytes   = 12 // The magic, the version and the content's length.
	checksumBytes = 4

	// MaxObjectBytes limits a stored object. Content that does not compress grows a little.
	MaxObjectBytes = MaxContentBytes + 1<<20
)

// An envelope describes one kind of object.
type envelope struct {
	magic      string
	name       string
	fieldBytes int // The size of the header's own fields.
}

var (
	incrementEnvelope = envelope{incrementMagic, "an increment", 80}
	partEnvelope      = envelope{partMagic, "a part of a checkpoint", 41}
)

// The options are constants that the library accepts, so neither constructor can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(MaxContentBytes))
		return decoder
	})
)

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

func (e envelope) headerBytes() int { return prefixBytes + e.fieldBytes + checksumBytes }

func (e envelope) matches(data []byte) bool {
	return len(data) >= len(e.magic) && string(data[:len(e.magic)]) == e.magic
}

func (e envelope) seal(fields []byte, sections []Section) ([]byte, error) {
	content, err := packSections(sections)
	if err != nil {
		return nil, err
	}
	out := make([]byte, 0, e.headerBytes()+len(content)*2/3) // Rows usually shrink to half or less.
	out = binary.BigEndian.AppendUint32(append(out, e.magic...), version)
	out = binary.BigEndian.AppendUint32(out, uint32(len(content)))
	out = appendChecksum(append(out, fields...))
	return appendChecksum(compressor().EncodeAll(content, out)), nil
}

func appendChecksum(data []byte) []byte { return binary.BigEndian.AppendUint32(data, crc.Of(data)) }

func endsInChecksum(data []byte) bool {
	end := len(data) - checksumBytes
	return end >= 0 && crc.Of(data[:end]) == binary.BigEndian.Uint32(data[end:])
}

// fields checks the header at the start of data, and returns its own fields.
func (e envelope) fields(data []byte) (*cursor, error) {
	switch {
	case len(data) < e.headerBytes():
		return nil, corrupt("it ends after %d bytes, inside its header", len(data))
	case !e.matches(data):
		return nil, corrupt("it is not %s", e.name)
	case binary.BigEndian.Uint32(data[4:]) != version:
		return nil, corrupt("its header gives the unknown version %d", binary.BigEndian.Uint32(data[4:]))
	case !endsInChecksum(data[:e.headerBytes()]):
		return nil, corrupt("its header fails its checksum")
	}
	return &cursor{rest: data[prefixBytes:][:e.fieldBytes]}, nil
}

// open checks a whole object, and returns its header's fields and its sections.
func (e envelope) open(data []byte) (*cursor, []Section, error) {
	// Every version ends in this checksum. So a flipped bit in the version is seen as damage, and a newer object is not.
	if !endsInChecksum(data) {
		return nil, nil, corrupt("it fails its checksum")
	}
	if len(data) >= prefixBytes && e.matches(data) {
		if found := binary.BigEndian.Uint32(data[4:]); found > version {
			return nil, nil, fmt.Errorf("%w: its format has version %d, and this release reads %d", ErrNewer, found, version)
		}
	}
	data = data[:len(data)-checksumBytes]
	fields, err := e.fields(data)
	if err != nil {
		return nil, nil, err
	}
	size := int64(binary.BigEndian.Uint32(data[8:]))
	if size > MaxContentBytes {
		return nil, nil, corrupt("it claims %d bytes of content, and the limit is %d", size, MaxContentBytes)
	}
	// The decompressor stops at the buffer's capacity, whatever the compressed bytes claim.
	content, err := decompressor().DecodeAll(data[e.headerBytes():], make([]byte, 0, size))
	if err != nil || int64(len(content)) != size {
		return nil, nil, corrupt("it does not decompress to the %d bytes that it claims", size)
	}
	sections, err := unpackSections(content)
	if err != nil {
		return nil, nil, corrupt("%v", err)
	}
	return fields, sections, nil
}
