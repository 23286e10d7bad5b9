package archive

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	// Folder holds the whole archive.
	Folder = "archive/"

	incrementFolder  = Folder + "increments/"
	checkpointFolder = Folder + "checkpoints/"
)

// A Name is what a key says of its object: an increment's number, or else which part of which checkpoint it is.
type Name struct {
	Number     Number // 0 for a part.
	Checkpoint int64
	Base       Number
	Index      int
}

// Key returns the object's key.
func (n Name) Key() string {
	if n.Number != 0 {
		return fmt.Sprintf("%s%012d", incrementFolder, n.Number)
	}
	return fmt.Sprintf("%s%012d-%016x-%06d", checkpointFolder, n.Base, uint64(n.Checkpoint), n.Index)
}

// Key returns the key of the increment with this number.
func (n Number) Key() string { return Name{Number: n}.Key() }

// Key returns the increment's key.
func (h Header) Key() string { return h.Number.Key() }

// Key returns the part's key.
func (h PartHeader) Key() string { return h.name().Key() }

func (h PartHeader) name() Name { return Name{Checkpoint: h.Checkpoint, Base: h.Base, Index: h.Index} }

// Part names one of the checkpoint's parts.
func (c Checkpoint) Part(index int) Name { return Name{Checkpoint: c.ID, Base: c.Base, Index: index} }

// ParseKey is the inverse of Key. It reports false for a key that Silt would not have written.
func ParseKey(key string) (Name, bool) {
	// A field that does not parse gives another key, so the last comparison catches every error.
	var n Name
	if rest, ok := strings.CutPrefix(key, incrementFolder); ok {
		number, _ := strconv.ParseUint(rest, 10, 62)
		n.Number = Number(number)
	} else if fields := strings.Split(strings.TrimPrefix(key, checkpointFolder), "-"); len(fields) == 3 {
		base, _ := strconv.ParseUint(fields[0], 10, 62)
		id, _ := strconv.ParseUint(fields[1], 16, 64)
		index, _ := strconv.ParseUint(fields[2], 10, 31)
		n = Name{Checkpoint: int64(id), Base: Number(base), Index: int(index)}
	}
	if n.Key() != key {
		return Name{}, false
	}
	return n, true
}
