package batch

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// zstdWindow bounds the history that the encoder and every consumer must hold.
const zstdWindow = 1 << 20

// encoders holds a workspace's compressors. Each is large, so it is made on first use and then kept.
type encoders struct {
	gzip *gzip.Writer
	lz4  *lz4.Writer
	zstd *zstd.Encoder
	out  bytes.Buffer
}

func (e *encoders) appendCompressed(dst []byte, codec Codec, records []byte) ([]byte, error) {
	switch codec {
	case Gzip:
		if e.gzip == nil {
			e.gzip = gzip.NewWriter(nil)
		}
		e.gzip.Reset(&e.out)
		return e.appendStream(dst, e.gzip, records)
	case Snappy:
		// Write one block without framing, as librdkafka does. Clients that write Java's framing can read this too.
		return append(dst, snappy.Encode(nil, records)...), nil
	case LZ4:
		if e.lz4 == nil {
			e.lz4 = lz4.NewWriter(nil)
		}
		e.lz4.Reset(&e.out)
		// Consumers allocate a whole block for each batch, and the default is 4 MiB.
		if err := e.lz4.Apply(lz4.BlockSizeOption(lz4.Block64Kb)); err != nil {
			return nil, err
		}
		return e.appendStream(dst, e.lz4, records)
	case Zstd:
		if e.zstd == nil {
			encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindow))
			if err != nil {
				return nil, err
			}
			e.zstd = encoder
		}
		return e.zstd.EncodeAll(records, dst), nil
	default:
		return append(dst, records...), nil
	}
}

// appendStream compresses records and appends them to dst. The encoder must write to e.out.
func (e *encoders) appendStream(dst []byte, encoder io.WriteCloser, records []byte) ([]byte, error) {
	e.out = *bytes.NewBuffer(dst)
	defer func() { e.out = bytes.Buffer{} }() // An idle workspace must not keep a batch alive.

	if _, err := encoder.Write(records); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return e.out.Bytes(), err
}
