// Package segment is the format of the objects that Silt keeps in the bucket.
package segment

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"path"

	"github.com/silt/silt/internal/crc"
)

// WriterID names one incarnation of a process that writes segments. It is random.
type WriterID int64

// SpoolID names one spool for as long as its folder exists. It is random, and never 0.
type SpoolID int64

func (id SpoolID) String() string { return fmt.Sprintf("%016x", int64(id)) }

// ID names a segment. No two segments share one, so one key never has two contents.
type ID struct {
	Writer WriterID
	Number int64
}

func (id ID) String() string {
	return fmt.Sprintf("%016x-%012d", int64(id.Writer), id.Number)
}

// FirstSalvaged is the lowest number of a segment into which a salvage has copied lost batches. No other segment gets that far.
// So a salvage never takes the copies of an earlier one for lost chunks, even if the database knows nothing of that one.
const FirstSalvaged = 1_000_000_000_000_000_000

// Folder holds all segments.
const Folder = "segments/"

// ParseID is the inverse of ID.String.
func ParseID(s string) (id ID, ok bool) {
	_, err := fmt.Sscanf(s, "%16x-%d", &id.Writer, &id.Number)
	return id, err == nil && id.Number > 0 && id.String() == s
}

// ParseKey is the inverse of ID.Key. It fails for any key that Silt cannot have written.
func ParseKey(key string) (ID, bool) {
	id, ok := ParseID(path.Base(key))
	return id, ok && id.Key() == key
}

// Compare orders segments by writer and number, which is the order in which their rows are locked.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Writer, other.Writer), cmp.Compare(id.Number, other.Number))
}

// Key is the segment's name in the bucket. A hash spreads the keys over 256 folders, because S3 limits requests per prefix.
func (id ID) Key() string {
	return fmt.Sprintf("%s%02x/%s", Folder, byte(crc.Of(id.bytes())), id)
}

func (id ID) bytes() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(id.Writer)), uint64(id.Number))
}

// A Range is some of a segment's bytes.
type Range struct {
	Segment          ID
	Position, Length int64
}

// End is the position after the range's last byte.
func (r Range) End() int64 { return r.Position + r.Length }
