package segment

import (
	"slices"
	"testing"

	"github.com/silt/silt/internal/batch/batchtest"
)

func TestChunkIsCutShortAtEveryByteButNotByADamagedLength(t *testing.T) {
	data := batchtest.Build(batchtest.Spec{Records: []batchtest.Record{{Value: []byte("a")}}})
	whole, _ := EncodeChunk(ID{Writer: 1, Number: 2}, []Part{{Partition: 1, Batch: data}, {Partition: 2, Batch: data}})
	for end := HeaderSize; end <= len(whole); end++ {
		if got, want := IsCutShort(whole[:end]), end < len(whole); got != want {
			t.Errorf("%d of %d bytes: got %t, want %t", end, len(whole), got, want)
		}
	}
	for bit := range 32 {
		damaged := slices.Clone(whole)
		damaged[8+bit/8] ^= 1 << (bit % 8)
		if IsCutShort(damaged) {
			t.Errorf("a flip of bit %d of the length is taken for a cut", bit)
		}
	}
}
