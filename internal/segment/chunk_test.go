package segment

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/silt/silt/internal/testkit/golden"
)

var (
	testID    = ID{Writer: 0x0123456789abcdef, Number: 42}
	testParts = []Part{{7, []byte("first")}, {7, []byte("second")}, {9, []byte("third")}}
)

func TestVersion1StaysReadable(t *testing.T) {
	chunk, _ := EncodeChunk(testID, testParts)
	if err := Verify(testID, golden.Check(t, "v1.segment", chunk)); err != nil {
		t.Error(err)
	}
	golden.Check(t, "v1.key", []byte(testID.Key()))
}

func TestPositionsPointAtTheBatches(t *testing.T) {
	chunk, positions := EncodeChunk(testID, testParts)
	for i, part := range testParts {
		if !bytes.HasPrefix(chunk[positions[i]:], part.Batch) {
			t.Errorf("position %d does not hold %q", positions[i], part.Batch)
		}
	}
}

func TestAnyDamageIsFound(t *testing.T) {
	chunk, _ := EncodeChunk(testID, testParts)
	next, _ := EncodeChunk(ID{Writer: testID.Writer, Number: 43}, testParts)
	whole := slices.Concat(chunk, next)
	if err := Verify(testID, whole); err != nil {
		t.Fatal(err)
	}
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x10
		if !errors.Is(Verify(testID, flipped), ErrCorrupt) {
			t.Errorf("a flipped bit at position %d passed", i)
		}
		if i != len(chunk) && !errors.Is(Verify(testID, whole[:i]), ErrCorrupt) {
			t.Errorf("the first %d bytes passed", i)
		}
	}
	if !errors.Is(Verify(testID, next), ErrCorrupt) {
		t.Error("another segment's bytes passed")
	}
}
