package batch

import (
	"encoding/binary"
	"math/bits"
)

const (
	xxPrime1 uint32 = 2654435761
	xxPrime2 uint32 = 2246822519
	xxPrime3 uint32 = 3266489917
	xxPrime4 uint32 = 668265263
	xxPrime5 uint32 = 374761393
)

// xxhash32 is XXH32 with seed 0, the checksum of lz4 frames. The lz4 library does not export its own.
func xxhash32(data []byte) uint32 {
	h := uint32(len(data))
	if len(data) < 16 {
		h += xxPrime5
	} else {
		a, b, c, d := xxPrime1, xxPrime2, uint32(0), uint32(0)
		a += xxPrime2 // This line and the next overflow, which Go does not allow in a constant expression.
		d -= xxPrime1
		for ; len(data) >= 16; data = data[16:] {
			a, b, c, d = xxRound(a, data[0:4]), xxRound(b, data[4:8]), xxRound(c, data[8:12]), xxRound(d, data[12:16])
		}
		h += bits.RotateLeft32(a, 1) + bits.RotateLeft32(b, 7) + bits.RotateLeft32(c, 12) + bits.RotateLeft32(d, 18)
	}
	for ; len(data) >= 4; data = data[4:] {
		h = bits.RotateLeft32(h+binary.LittleEndian.Uint32(data)*xxPrime3, 17) * xxPrime4
	}
	for _, b := range data {
		h = bits.RotateLeft32(h+uint32(b)*xxPrime5, 11) * xxPrime1
	}
	h = (h ^ h>>15) * xxPrime2
	h = (h ^ h>>13) * xxPrime3
	return h ^ h>>16
}

func xxRound(lane uint32, word []byte) uint32 {
	return bits.RotateLeft32(lane+binary.LittleEndian.Uint32(word)*xxPrime2, 13) * xxPrime1
}
