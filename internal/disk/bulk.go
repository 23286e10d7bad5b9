package disk

import (
	"bytes"
	"errors"
	"io"
	"unsafe"
)

// Large transfers bypass the page cache. Filling that cache would take a third of a gateway's CPU time, and
// Silt has caches of its own.
const (
	// bulkBytes is the size from which a write bypasses the cache. Below it, the saving is not worth the extra wait for the disk.
	bulkBytes = 512 << 10
	// bulkReadBytes is the same for reads. It is lower because the bytes are seldom in the cache, and because the kernel
	// would read ahead into other partitions' slices.
	bulkReadBytes = 16 << 10
	// block is the alignment of memory, position and length that a transfer needs in order to bypass the cache.
	block = 4 << 10
)

// alignedIn returns p from its first address that is a multiple of unit. p must have at least unit bytes.
func alignedIn(p []byte, unit int) []byte { return p[(unit-pastAlignment(p, unit))%unit:] }

func pastAlignment(p []byte, unit int) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(p))) % uintptr(unit))
}

func alignedBuffer(size int64) []byte { return alignedIn(make([]byte, size+block), block)[:size:size] }

// writeParts writes parts to a file, and copies them through a stage. A single part needs none if it is small. Nor does one that
// is aligned, as Go's large allocations are, but a huge stage is worth the copy.
func writeParts(file File, parts [][]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	bulk := size >= bulkBytes
	if bulk {
		file.BypassCache()
	}
	write := func(p []byte) (err error) {
		if whole := len(p) / block * block; bulk && whole > 0 {
			_, err = file.Write(p[:whole])
			p = p[whole:]
		}
		if err == nil && len(p) > 0 {
			_, err = file.Write(p)
		}
		return err
	}
	if len(parts) == 1 && !bulk {
		return write(parts[0])
	}
	stage, giveBack := borrowStage(bulk)
	defer giveBack()
	if len(parts) == 1 && len(stage) < hugeStageBytes && pastAlignment(parts[0], block) == 0 {
		return write(parts[0])
	}

	staged := 0
	for _, part := range parts {
		for len(part) > 0 {
			n := copy(stage[staged:], part)
			part, staged = part[n:], (staged+n)%len(stage)
			if staged > 0 {
				continue
			}
			if err := write(stage); err != nil {
				return err
			}
		}
	}
	return write(stage[:staged])
}

// WriteFrom writes the next length bytes of body to a file that has position bytes. If mayBypass is set and there are enough of
// them, their whole blocks bypass the cache.
func WriteFrom(file File, position, length int64, body io.Reader, mayBypass bool) error {
	bypass := mayBypass && length >= bulkBytes
	stage, giveBack := borrowStage(bypass)
	defer giveBack()
	for end := position + length; position < end; {
		n := min(end-position, int64(len(stage)))
		switch {
		case !bypass:
		case position%block != 0:
			n = block - position%block
		case n >= block:
			n -= n % block
			file.BypassCache()
		}
		if _, err := io.ReadFull(body, stage[:n]); err != nil {
			return err
		}
		if _, err := file.Write(stage[:n]); err != nil {
			return err
		}
		position += n
	}
	return nil
}

// ReadRange reads a range of a file into a new buffer. It fails if the file ends before the range does.
func ReadRange(file File, position, length int64) ([]byte, error) {
	if length < bulkReadBytes {
		data := make([]byte, length)
		_, err := file.ReadAt(data, position)
		return data, err
	}
	file.BypassCache()
	before := position % block
	end := before + length
	size := (end + block - 1) / block * block
	readInto := func(blocks []byte) ([]byte, error) {
		n, err := file.ReadAt(blocks[:size], position-before)
		if errors.Is(err, io.EOF) && int64(n) >= end {
			err = nil
		}
		return blocks[before:end:end], err
	}
	if size >= bulkBytes {
		return readInto(alignedBuffer(size))
	}
	// A small range is copied out of its aligned blocks. Otherwise a cache that kept the range would also keep the padding
	// around it, without counting those bytes.
	stage, giveBack := borrowStage(false)
	defer giveBack()
	data, err := readInto(stage)
	if err != nil {
		return nil, err
	}
	return bytes.Clone(data), nil
}
