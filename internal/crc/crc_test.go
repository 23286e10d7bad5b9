package crc

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestEveryWayGivesTheStandardLibrarysCRC(t *testing.T) {
	data := make([]byte, 1<<24+1<<20+257)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, size := range []int{0, 1, pieceBytes - 1, pieceBytes, pieceBytes + 1, 3 * pieceBytes, len(data)} {
		want := crc32.Checksum(data[:size], crc32.MakeTable(crc32.Castagnoli))
		for _, cut := range []int{0, size / 3, size} {
			head, tail := data[:cut], data[cut:size]
			if extended, combined := Extend(Of(head), tail), Combine(Of(head), Of(tail), len(tail)); extended != want || combined != want {
				t.Errorf("%d bytes cut at %d: extended %08x, combined %08x, want %08x", size, cut, extended, combined, want)
			}
		}
	}
}

// This benchmark compares Extend's small pieces with one call to hash/crc32. The pieces are faster only for bytes that are in no CPU cache.
func BenchmarkAgainstOneCall(b *testing.B) {
	const batchBytes = 256 << 10
	ways := map[string]func([]byte) uint32{"pieces": Of, "whole": func(p []byte) uint32 { return crc32.Checksum(p, castagnoli) }}
	for _, size := range []int{batchBytes, 512 << 20} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		for name, sum := range ways {
			b.Run(fmt.Sprintf("%s of %d KiB", name, size>>10), func(b *testing.B) {
				b.SetBytes(batchBytes)
				for at := 0; b.Loop(); at = (at + batchBytes) % size {
					sum(data[at:][:batchBytes])
				}
			})
		}
	}
}
