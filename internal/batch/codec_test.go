package batch_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
)

// longRecord spans several blocks of any codec.
var longRecord = plainRecord(bytes.Repeat([]byte("silt settles. "), 20_000))

func javaSnappy(data []byte) []byte {
	framed := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	for part := range slices.Chunk(data, 32<<10) {
		block := batchtest.Compress(batch.Snappy, part)
		framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(block))), block...)
	}
	return framed
}

func writeAndClose(t testing.TB, w io.WriteCloser, data []byte) {
	t.Helper()
	if _, err := w.Write(data); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
}

func lz4Frame(t testing.TB, data []byte, options ...lz4.Option) []byte {
	t.Helper()
	var frame bytes.Buffer
	w := lz4.NewWriter(&frame)
	if err := w.Apply(append(options, lz4.BlockSizeOption(lz4.Block64Kb))...); err != nil {
		t.Fatal(err)
	}
	writeAndClose(t, w, data)
	return frame.Bytes()
}

// zstdStream compresses data into a frame that does not state its decompressed size, as the Java producer does.
func zstdStream(t testing.TB, data []byte) []byte {
	t.Helper()
	var stream bytes.Buffer
	w, err := zstd.NewWriter(&stream, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		t.Fatal(err)
	}
	writeAndClose(t, w, data)
	return stream.Bytes()
}

func dialects(t testing.TB) map[string][]byte {
	t.Helper()
	const zstdWindowAt, window128MiB = 5, 17 << 3
	return map[string][]byte{
		"framed snappy":            holding(batch.Snappy, javaSnappy(longRecord)),
		"lz4 without checksums":    holding(batch.LZ4, lz4Frame(t, longRecord, lz4.ChecksumOption(false))),
		"lz4 with block checksums": holding(batch.LZ4, lz4Frame(t, longRecord, lz4.BlockChecksumOption(true))),
		"lz4 with its size":        holding(batch.LZ4, lz4Frame(t, longRecord, lz4.SizeOption(uint64(len(longRecord))))),
		"zstd stream":              holding(batch.Zstd, zstdStream(t, longRecord)),
		"zstd of the top level":    holding(batch.Zstd, patched(zstdStream(t, longRecord), zstdWindowAt, window128MiB)),
	}
}

func TestAcceptsEveryDialect(t *testing.T) {
	for name, records := range dialects(t) {
		t.Run(name, func(t *testing.T) { mustAccept(t, records, defaultRules()) })
	}
}

func compressionFaults(t testing.TB) []fault {
	t.Helper()
	frame, framedSnappy := lz4Frame(t, longRecord), javaSnappy(longRecord)
	checkedBlocks := lz4Frame(t, longRecord, lz4.BlockChecksumOption(true), lz4.ChecksumOption(false))
	faults := []fault{
		{"lz4 header checksum", holding(batch.LZ4, patched(frame, 6, frame[6]+1)), kerr.InvalidRecord},
		{"lz4 block checksum", holding(batch.LZ4, patched(checkedBlocks, len(checkedBlocks)-8, 1, 2, 3)), kerr.InvalidRecord},
		{"lz4 content checksum", holding(batch.LZ4, patched(frame, len(frame)-4, 1, 2, 3)), kerr.InvalidRecord},
		{"lz4 linked blocks", holding(batch.LZ4, patched(frame, 4, 0x44, 0x40, 0x5e)), kerr.InvalidRecord},
		{"lz4 legacy frame", holding(batch.LZ4, lz4Frame(t, longRecord, lz4.LegacyOption(true))), kerr.InvalidRecord},
		{"lz4 in two frames", holding(batch.LZ4, slices.Concat(lz4Frame(t, longRecord[:9]), lz4Frame(t, longRecord[9:]))), kerr.InvalidRecord},
		{"snappy frame cut off", holding(batch.Snappy, framedSnappy[:len(framedSnappy)-1]), kerr.InvalidRecord},
		{"snappy with S2 extensions", holding(batch.Snappy, s2.Encode(nil, longRecord)), kerr.InvalidRecord},
		{"snappy that claims 2 GiB", holding(batch.Snappy, binary.AppendUvarint(nil, 1<<31-1)), kerr.InvalidRecord},
		{"zstd with a 1 GiB window", holding(batch.Zstd, patched(zstdStream(t, longRecord), 5, 20<<3)), kerr.InvalidRecord},
	}
	for _, codec := range codecs[1:] {
		whole := batchtest.Compress(codec, longRecord)
		faults = append(faults,
			fault{codec.String() + " empty", holding(codec, nil), kerr.InvalidRecord},
			fault{codec.String() + " garbage", holding(codec, []byte("this was never compressed")), kerr.InvalidRecord},
			fault{codec.String() + " cut off", holding(codec, whole[:len(whole)-1]), kerr.InvalidRecord},
			fault{codec.String() + " with a tail", holding(codec, append(whole, "tail"...)), kerr.InvalidRecord},
		)
	}
	return faults
}

func TestRefusesBrokenCompression(t *testing.T) {
	mustRefuseAll(t, defaultRules(), compressionFaults(t))
}

func everyEncoding(t *testing.T, record []byte) map[string][]byte {
	t.Helper()
	batches := map[string][]byte{
		"framed snappy": holding(batch.Snappy, javaSnappy(record)),
		"zstd stream":   holding(batch.Zstd, zstdStream(t, record)),
	}
	for _, codec := range codecs[1:] {
		batches[codec.String()] = holding(codec, batchtest.Compress(codec, record))
	}
	return batches
}

func TestAcceptsBatchesThatExpandFar(t *testing.T) {
	for name, records := range everyEncoding(t, plainRecord(make([]byte, 12<<20))) {
		t.Run(name, func(t *testing.T) { mustAccept(t, records, defaultRules()) })
	}
}

func TestRefusesBombs(t *testing.T) {
	rules := defaultRules()
	rules.MaxBytes = 16 << 20
	for name, records := range everyEncoding(t, make([]byte, batch.MaxExpandedBytes+1)) {
		t.Run(name, func(t *testing.T) { mustRefuse(t, records, rules, kerr.MessageTooLarge) })
	}
}

func TestConcurrentBombsShareBoundedMemory(t *testing.T) {
	bomb := holding(batch.Zstd, bytes.Repeat(zstdStream(t, make([]byte, 16<<20)), 256)) // 4 GiB.
	runtime.GC()
	var before runtime.MemStats
	runtime.ReadMemStats(&before)

	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			if _, err := batch.Accept(bomb, defaultRules()); err == nil {
				t.Error("accepted")
			}
			var during runtime.MemStats
			runtime.ReadMemStats(&during)
			if during.HeapAlloc > before.HeapAlloc+8*batch.MaxExpandedBytes {
				t.Errorf("the heap grew from %d to %d bytes", before.HeapAlloc, during.HeapAlloc)
			}
		})
	}
	callers.Wait()
}
