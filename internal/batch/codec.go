package batch

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// Codec is a way to compress the records of a batch.
type Codec int8

// The codecs, numbered as in a batch's attributes.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

func (c Codec) String() string {
	if c < Uncompressed || c > Zstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return codecNames[c]
}

var codecNames = []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}

// CodecNamed is the inverse of String.
func CodecNamed(name string) (codec Codec, found bool) {
	i := slices.Index(codecNames, name)
	return Codec(max(i, 0)), i >= 0
}

// decompress returns the decompressed bytes, which are valid until the workspace is next used. It fails with errNoRoom
// if they do not fit. magic is the format of the batch or message that the compressed bytes came from.
func (w *workspace) decompress(codec Codec, compressed []byte, magic byte) ([]byte, error) {
	var size int
	var err error
	switch codec {
	case Gzip:
		size, err = w.decodeGzip(compressed)
	case Snappy:
		size, err = decodeSnappy(w.buffer, compressed)
	case LZ4:
		size, err = decodeLZ4(w.buffer, compressed, magic)
	case Zstd:
		size, err = decodeZstd(w.buffer, compressed)
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return nil, fmt.Errorf("decompress %v: %w", codec, err)
	}
	return w.buffer[:size], nil
}

func (w *workspace) decodeGzip(src []byte) (size int, err error) {
	w.gzipSource.Reset(src)
	defer w.gzipSource.Reset(nil) // An idle workspace must not keep a request alive.

	// io.ReadFull would return the same error for a truncated stream as for a whole one that is shorter than the buffer.
	for err = w.gzip.Reset(&w.gzipSource); err == nil; {
		if size == len(w.buffer) {
			return 0, errNoRoom
		}
		var n int
		n, err = w.gzip.Read(w.buffer[size:])
		size += n
	}
	if errors.Is(err, io.EOF) {
		return size, nil
	}
	return 0, err
}

// maxZstdWindow is the largest window that the reference decoder, and so most consumers, will accept.
const maxZstdWindow = 128 << 20

// zstdDecoder is shared by all workspaces. It uses the output buffer as its window, and so allocates none.
// NewReader fails only on invalid options.
var zstdDecoder, _ = zstd.NewReader(nil,
	zstd.WithDecoderConcurrency(cap(ordinaryLent)+1), // One for each workspace.
	zstd.WithDecoderMaxWindow(maxZstdWindow),
	zstd.WithDecodeAllCapLimit(true),
)

func decodeZstd(dst, src []byte) (int, error) {
	decoded, err := zstdDecoder.DecodeAll(src, dst[:0])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return 0, errNoRoom
	}
	return len(decoded), err
}
