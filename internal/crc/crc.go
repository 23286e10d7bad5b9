// Package crc computes CRC-32C, the checksum of batches, segments and PUTs.
package crc

import (
	"hash/crc32"
	"slices"
)

// pieceBytes is how much Extend gives to hash/crc32 at a time. From 4,032 bytes on, that package reads at three positions at once,
// which are too far apart for a CPU's prefetcher. Records are seldom in a CPU cache, and for such bytes smaller pieces are twice as fast.
const pieceBytes = 3584

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Of returns the CRC of data.
func Of(data []byte) uint32 { return Extend(0, data) }

// Extend takes the CRC of some bytes, and returns that of those bytes followed by data.
func Extend(sum uint32, data []byte) uint32 {
	for piece := range slices.Chunk(data, pieceBytes) {
		sum = crc32.Update(sum, castagnoli, piece)
	}
	return sum
}

// Combine is like Extend, but takes only the CRC and the length of the bytes that follow.
func Combine(sum, next uint32, nextBytes int) uint32 {
	// A CRC is linear: crc(A B) = crc(A) * x^(the number of bits in B) + crc(B).
	for k := 0; nextBytes > 0; k, nextBytes = k+1, nextBytes>>8 {
		sum = multiply(sum, shifts[k][nextBytes&0xff])
	}
	return sum ^ next
}

// shifts[k][n] is x to the power of the number of bits in n * 256^k bytes.
var shifts = func() (powers [4][256]uint32) {
	const one = 1 << 31
	step := uint32(one >> 8)
	for k := range powers {
		powers[k][0] = one
		for n := 1; n < 256; n++ {
			powers[k][n] = multiply(powers[k][n-1], step)
		}
		step = multiply(powers[k][255], step)
	}
	return powers
}()

// multiply multiplies two polynomials modulo Castagnoli's. As in hash/crc32, the top bit is the constant term.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.Castagnoli*(b&1)
	}
	return product
}
