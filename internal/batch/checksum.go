package batch

import (
	"encoding/binary"

	"github.com/silt/silt/internal/crc"
)

// minCombined is the batch size from which it is cheaper to reuse the batch's own CRC than to read its bytes.
const minCombined = 1 << 10

// ExtendChecksum takes the CRC-32C of some bytes, and returns the CRC-32C of those bytes followed by the batch.
// For a large batch it uses the batch's own CRC instead of reading the records, so that CRC must be right.
func (b Batch) ExtendChecksum(sum uint32) uint32 {
	if len(b) < minCombined {
		return crc.Extend(sum, b)
	}
	return crc.Combine(crc.Extend(sum, b[:attributesAt]), binary.BigEndian.Uint32(b[crcAt:]), len(b)-attributesAt)
}
