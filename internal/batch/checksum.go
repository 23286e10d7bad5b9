package batch

import (
	"encoding/binary"

	"github.com/silt/silt/internal/crc"
)

// minCombined is the size of batch from which combining two CRCs is cheaper than reading it.
const minCombined = 8 << 10

// ExtendChecksum takes the CRC-32C of some bytes, and returns that of those bytes followed by the batch.
// It may rely on the batch's own CRC in place of its records, so that CRC must be right.
func (b Batch) ExtendChecksum(sum uint32) uint32 {
	if len(b) < minCombined {
		return crc.Extend(sum, b)
	}
	return crc.Combine(crc.Extend(sum, b[:attributesAt]), binary.BigEndian.Uint32(b[crcAt:]), len(b)-attributesAt)
}
