package segment

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/silt/silt/internal/crc"
)

// Both fuzz targets also try their input with a correct length and checksum, because random bytes would never get past those checks.

func FuzzChunks(f *testing.F) {
	chunk, _ := EncodeChunk(testID, testParts)
	next, _ := EncodeChunk(ID{Writer: testID.Writer, Number: 43}, testParts)
	f.Add(chunk)
	f.Add(slices.Concat(Opening(testID), next, next))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkChunks(t, data)
		if end := len(data) - trailerSize; end >= HeaderSize {
			data = slices.Clone(data)
			binary.BigEndian.PutUint32(data[8:], uint32(len(data)))
			binary.BigEndian.PutUint32(data[end:], crc.Of(data[:end]))
			checkChunks(t, data)
		}
	})
}

func checkChunks(t *testing.T, data []byte) {
	t.Helper()
	sound, err := VerifyChunks(testID, 0, data)
	if (err == nil) != (sound == len(data)) || err != nil && !errors.Is(err, ErrCorrupt) {
		t.Fatalf("%d of %d bytes are sound, with the error %v", sound, len(data), err)
	}
	if err := Verify(testID, data[:sound]); sound > 0 && err != nil {
		t.Fatalf("the sound part is no segment: %v", err)
	}
	if sound < len(data) && !IsMerged(data) && Verify(testID, data) == nil {
		t.Fatal("a damaged segment passed")
	}
}

func FuzzMerged(f *testing.F) {
	sample, _ := mergedSample()
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		checkMerged(t, data)
		if end := len(data) - trailerSize; end >= HeaderSize {
			data = slices.Clone(data)
			binary.BigEndian.PutUint32(data[8:], uint32(len(data)))
			footer := data[min(int(binary.BigEndian.Uint32(data[12:])), end):end]
			binary.BigEndian.PutUint32(data[end:], crc.Extend(crc.Of(data[:HeaderSize]), footer))
			checkMerged(t, data)
		}
	})
}

func checkMerged(t *testing.T, data []byte) {
	t.Helper()
	verdict := Verify(testID, data)
	labels, err := Labels(data)
	if err != nil {
		if !errors.Is(err, ErrCorrupt) || IsMerged(data) && verdict == nil {
			t.Fatalf("the footer was refused with %v, and the segment with %v", err, verdict)
		}
		return
	}
	position := int64(HeaderSize)
	for _, l := range labels {
		if l.Position != position || l.Length < 0 || l.Position+l.Length > int64(len(data)) {
			t.Fatalf("%+v does not follow position %d within %d bytes", l, position, len(data))
		}
		position += l.Length
		if verdict == nil && crc.Of(data[l.Position:position]) != l.Checksum {
			t.Fatalf("%+v passed with the wrong checksum", l)
		}
	}
}
