package archive

import (
	"cmp"
	"context"
	"slices"

	"github.com/silt/silt/internal/bucket"
)

// An Entry is one listed object.
type Entry struct {
	Name
	Size int64
}

// A Listing is what the bucket holds of the archive. It leaves out objects whose keys Silt would not have written.
type Listing struct {
	Increments []Entry // By rising number.
	Parts      []Entry // By rising base, then by checkpoint and index.
}

// List lists the archive. It reads no object.
func List(ctx context.Context, b bucket.Bucket) (Listing, error) {
	var l Listing
	for object, err := range b.List(ctx, Folder) {
		if err != nil {
			return Listing{}, err
		}
		switch name, ok := ParseKey(object.Key); {
		case ok && name.Number != 0:
			l.Increments = append(l.Increments, Entry{name, object.Size})
		case ok:
			l.Parts = append(l.Parts, Entry{name, object.Size})
		}
	}
	for _, entries := range [][]Entry{l.Increments, l.Parts} {
		slices.SortFunc(entries, func(a, b Entry) int { return compareEntry(a, b.Name) })
	}
	return l, nil
}

func compareEntry(e Entry, n Name) int {
	return cmp.Or(cmp.Compare(e.Number, n.Number), cmp.Compare(e.Base, n.Base), cmp.Compare(e.Checkpoint, n.Checkpoint), cmp.Compare(e.Index, n.Index))
}

// Newest returns the highest number that is taken, or 0 if there is no increment.
func (l Listing) Newest() Number {
	if len(l.Increments) == 0 {
		return 0
	}
	return l.Increments[len(l.Increments)-1].Number
}

// After returns the increments whose numbers are above n.
func (l Listing) After(n Number) []Entry {
	first, _ := slices.BinarySearchFunc(l.Increments, Name{Number: n + 1}, compareEntry)
	return l.Increments[first:]
}

// wholeParts returns a checkpoint's parts, or a Damage that names the first that is missing.
func (l Listing) wholeParts(c Checkpoint) ([]Entry, error) {
	first, _ := slices.BinarySearchFunc(l.Parts, c.Part(0), compareEntry)
	end, _ := slices.BinarySearchFunc(l.Parts, c.Part(c.Parts), compareEntry)
	parts := l.Parts[first:end]
	for i := range c.Parts {
		if i == len(parts) || parts[i].Index != i {
			return nil, Damage{c.Part(i).Key(), bucket.ErrNotFound}
		}
	}
	return parts, nil
}

// Bytes returns the stored size of some objects.
func Bytes(entries []Entry) (total int64) {
	for _, e := range entries {
		total += e.Size
	}
	return total
}
