package batch_test

import (
	"bytes"
	"hash/crc32"
	"testing"

	"github.com/silt/silt/internal/batch/batchtest"
)

func TestExtendedChecksumIsThatOfAllTheBytes(t *testing.T) {
	all := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	var sum uint32
	for size := 1; size < 20<<20; size += size/2 + 1 {
		b := batchtest.Build(batchtest.Spec{Records: []batchtest.Record{{Value: bytes.Repeat([]byte{byte(size)}, size)}}})
		b.SetBaseOffset(int64(size))
		all.Write(b)
		if sum = b.ExtendChecksum(sum); sum != all.Sum32() {
			t.Fatalf("after a batch of %d bytes: got %08x, want %08x", len(b), sum, all.Sum32())
		}
	}
}
