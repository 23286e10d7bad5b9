package wire

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A Codec is one way in which clients compress records.
type Codec struct {
	name     string
	id       int8
	compress func(plain []byte) []byte
}

// The codecs. Snappy has two framings under one id: librdkafka sends a raw block and Java a framed stream.
var (
	Uncompressed = Codec{"none", 0, bytes.Clone}
	Gzip         = Codec{"gzip", 1, compressWith(kgo.GzipCompression())}
	Snappy       = Codec{"snappy", 2, compressWith(kgo.SnappyCompression())}
	FramedSnappy = Codec{"framed snappy", 2, frameSnappy}
	LZ4          = Codec{"lz4", 3, compressWith(kgo.Lz4Compression())}
	Zstd         = Codec{"zstd", 4, compressWith(kgo.ZstdCompression())}

	Codecs = []Codec{Uncompressed, Gzip, Snappy, FramedSnappy, LZ4, Zstd}
)

func (c Codec) String() string { return c.name }

// ID returns the codec's number in a batch's attributes.
func (c Codec) ID() int8 { return c.id }

// Compress returns plain, compressed.
func (c Codec) Compress(plain []byte) []byte { return c.compress(plain) }

func compressWith(codec kgo.CompressionCodec) func([]byte) []byte {
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		panic(err) // Only an unknown codec fails.
	}
	return func(plain []byte) []byte {
		compressed, _ := compressor.Compress(new(bytes.Buffer), plain)
		return compressed
	}
}

func frameSnappy(plain []byte) []byte {
	const blockBytes = 32 << 10
	framed := []byte("\x82SNAPPY\x00" + "\x00\x00\x00\x01" + "\x00\x00\x00\x01") // Magic, version, oldest compatible version.
	for block := range slices.Chunk(plain, blockBytes) {
		compressed := Snappy.Compress(block)
		framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(compressed))), compressed...)
	}
	return framed
}

var decompressor = kgo.DefaultDecompressor()

func decompress(codecID int8, compressed []byte) ([]byte, error) {
	return decompressor.Decompress(compressed, kgo.CompressionCodecType(codecID))
}
