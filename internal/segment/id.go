// Package segment is the format of the objects that Silt keeps in the bucket.
package segment

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// WriterID names one incarnation of a process that writes segments. It is random.
type WriterID int64

// ID names a segment. No two segments share one, so one key never has two contents.
type ID struct {
	Writer WriterID
	Number int64
}

func (id ID) String() string {
	return fmt.Sprintf("%016x-%012d", int64(id.Writer), id.Number)
}

// Key is the segment's name in the bucket. Its folder is a hash, because S3 limits requests per prefix.
func (id ID) Key() string {
	return fmt.Sprintf("segments/%02x/%s", byte(crc32.Checksum(id.appendTo(nil), castagnoli)), id)
}

func (id ID) appendTo(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(id.Writer))
	return binary.BigEndian.AppendUint64(dst, uint64(id.Number))
}
