package batch

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/snappy"
)

// Java's snappy library writes this magic and two 4-byte versions, then blocks that each follow their 4-byte length.
// Most other clients send one bare block.
const (
	snappyFrameMagic      = "\x82SNAPPY\x00"
	snappyFrameHeaderSize = len(snappyFrameMagic) + 8
)

// maxSnappyRatio is more than snappy can expand by: at best, 3 bytes stand for 64. A block that states a larger size is corrupt.
const maxSnappyRatio = 22

func decodeSnappy(dst, src []byte) (size int, err error) {
	if len(src) < snappyFrameHeaderSize || !bytes.HasPrefix(src, []byte(snappyFrameMagic)) {
		return decodeSnappyBlock(dst, src)
	}
	s := scanner{rest: src[snappyFrameHeaderSize:]}
	for len(s.rest) > 0 {
		block := s.take(int(s.bigEndian(4)))
		if s.failed {
			return 0, io.ErrUnexpectedEOF
		}
		n, err := decodeSnappyBlock(dst[size:], block)
		if err != nil {
			return 0, err
		}
		size += n
	}
	return size, nil
}

func decodeSnappyBlock(dst, block []byte) (int, error) {
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return 0, err
	}
	if size > maxSnappyRatio*len(block) {
		return 0, snappy.ErrCorrupt
	}
	if size > len(dst) {
		return 0, errNoRoom
	}
	// Plain Decode also takes the S2 extensions, which consumers cannot read.
	_, err = snappy.DecodeStrict(dst, block)
	return size, err
}
