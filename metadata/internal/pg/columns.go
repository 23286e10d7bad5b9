package pg

import (
	"github.com/silt/silt/internal/segment"
)

// SegmentColumns splits segment ids into the two arrays that a statement passes to unnest.
func SegmentColumns(ids []segment.ID) (writers, numbers []int64) {
	for _, id := range ids {
		writers, numbers = append(writers, int64(id.Writer)), append(numbers, id.Number)
	}
	return writers, numbers
}

// ByteStrings converts strings for a bytea array. Clients' names are stored as bytes, since text cannot hold every string.
func ByteStrings(texts []string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}
