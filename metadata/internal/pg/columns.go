package pg

import (
	"github.com/silt/silt/internal/segment"
)

func SegmentColumns(ids []segment.ID) (writers, numbers []int64) {
	for _, id := range ids {
		writers, numbers = append(writers, int64(id.Writer)), append(numbers, id.Number)
	}
	return writers, numbers
}

func ByteStrings(texts []string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}
