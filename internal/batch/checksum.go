package batch

import (
	"encoding/binary"
	"hash/crc32"
)

// minCombined is the size of batch from which combining two CRCs is cheaper than reading it.
const minCombined = 8 << 10

// ExtendChecksum takes the CRC-32C of some bytes, and returns that of those bytes followed by the batch.
// It may rely on the batch's own CRC in place of its records, so that CRC must be right.
func (b Batch) ExtendChecksum(sum uint32) uint32 {
	if len(b) < minCombined {
		return crc32.Update(sum, castagnoli, b)
	}
	sum = crc32.Update(sum, castagnoli, b[:attributesAt])
	// A CRC is linear: crc(A B) = crc(A) * x^(the bits of B) + crc(B).
	for k, bytes := 0, len(b)-attributesAt; bytes > 0; k, bytes = k+1, bytes>>1 {
		if bytes&1 != 0 {
			sum = multiply(sum, shifts[k])
		}
	}
	return sum ^ binary.BigEndian.Uint32(b[crcAt:])
}

// shifts[k] is x to the power of the bits in 2^k bytes.
var shifts = func() (powers [32]uint32) {
	powers[0] = 1 << (31 - 8)
	for k := 1; k < len(powers); k++ {
		powers[k] = multiply(powers[k-1], powers[k-1])
	}
	return powers
}()

// multiply works on polynomials modulo Castagnoli's. As in hash/crc32, the top bit is the constant term.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.Castagnoli*(b&1)
	}
	return product
}
