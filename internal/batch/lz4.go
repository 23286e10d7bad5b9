package batch

import (
	"errors"
	"io"

	"github.com/pierrec/lz4/v4"
)

// This file parses the lz4 frame itself, and gives only the blocks to the library. The library's frame reader refuses the header
// checksum that record format 0 uses. It also accepts what Java consumers cannot read: linked blocks, skippable frames,
// and several frames in a row.

const (
	lz4Magic = 0x184D2204

	lz4ContentChecksumFlag = 0x04
	lz4ContentSizeFlag     = 0x08
	lz4BlockChecksumFlag   = 0x10
	lz4OptionalFlags       = lz4ContentChecksumFlag | lz4ContentSizeFlag | lz4BlockChecksumFlag
	lz4RequiredFlags       = 0x60 // Version 1, with independent blocks.

	lz4StoredBlock = 1 << 31 // This bit of a block's length says that the block is not compressed.
)

var (
	errLZ4Header   = errors.New("not a version 1 frame of independent blocks")
	errLZ4Checksum = errors.New("a checksum does not match")
	errLZ4Size     = errors.New("the frame does not match the sizes that it states")
)

type lz4Frame struct {
	scanner
	flags        uint64
	maxBlockSize int
	contentSize  uint64
}

func decodeLZ4(dst, src []byte, magic byte) (size int, err error) {
	f := lz4Frame{scanner: scanner{rest: src}}
	if err := f.readHeader(magic); err != nil {
		return 0, err
	}
	for length := f.littleEndian(4); length != 0; length = f.littleEndian(4) {
		n, err := f.decodeBlock(dst[size:], length)
		if err != nil {
			return 0, err
		}
		size += n
	}
	return size, f.readTrailer(dst[:size])
}

func (f *lz4Frame) readHeader(magic byte) error {
	start := f.rest
	if f.littleEndian(4) != lz4Magic {
		return errLZ4Header
	}
	f.flags = f.littleEndian(1)
	switch sizeCode := f.littleEndian(1); sizeCode {
	case 0x40, 0x50, 0x60, 0x70: // 64 KiB, 256 KiB, 1 MiB, 4 MiB.
		f.maxBlockSize = 1 << (8 + 2*(sizeCode>>4))
	default:
		return errLZ4Header
	}
	if f.flags&lz4ContentSizeFlag != 0 {
		f.contentSize = f.littleEndian(8)
	}
	descriptor := start[4 : len(start)-len(f.rest)]
	checksum := byte(f.littleEndian(1))
	if f.failed || f.flags&^lz4OptionalFlags != lz4RequiredFlags {
		return errLZ4Header
	}
	// The checksum is ignored in format 0, where Kafka hashed the wrong bytes and other clients had to do the same.
	if magic > 0 && checksum != byte(xxhash32(descriptor)>>8) {
		return errLZ4Checksum
	}
	return nil
}

func (f *lz4Frame) decodeBlock(dst []byte, length uint64) (int, error) {
	block := f.take(int(length &^ lz4StoredBlock))
	switch {
	case f.failed:
		return 0, io.ErrUnexpectedEOF
	case len(block) > f.maxBlockSize:
		return 0, errLZ4Size
	case f.flags&lz4BlockChecksumFlag != 0 && uint32(f.littleEndian(4)) != xxhash32(block):
		return 0, errLZ4Checksum
	case length&lz4StoredBlock != 0 && len(block) > len(dst):
		return 0, errNoRoom
	case length&lz4StoredBlock != 0:
		return copy(dst, block), nil
	}
	n, err := lz4.UncompressBlock(block, dst[:min(len(dst), f.maxBlockSize)])
	if err != nil && len(dst) < f.maxBlockSize { // A block does not state its decompressed size, so assume that dst was too small.
		return 0, errNoRoom
	}
	return n, err
}

func (f *lz4Frame) readTrailer(content []byte) error {
	switch {
	case f.flags&lz4ContentChecksumFlag != 0 && uint32(f.littleEndian(4)) != xxhash32(content):
		return errLZ4Checksum
	case f.failed:
		return io.ErrUnexpectedEOF
	case f.flags&lz4ContentSizeFlag != 0 && f.contentSize != uint64(len(content)), len(f.rest) > 0:
		return errLZ4Size
	}
	return nil
}
