package segment

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/silt/silt/internal/testkit/golden"

	"github.com/silt/silt/internal/crc"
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

func mergedSample() ([]byte, []Label) {
	labels := []Label{
		{TopicID: [16]byte{1}, Topic: "orders", Partition: 0, Start: 5, End: 9},
		{TopicID: [16]byte{1}, Topic: "orders", Partition: 3, Start: 1 << 40, End: 1<<40 + 1},
		{TopicID: [16]byte{2}, Topic: "users", Partition: 0, Start: 0, End: 1},
	}
	batches := [][][]byte{{[]byte("first"), []byte("second")}, {[]byte("third")}, {[]byte("fourth")}}
	for i := range labels {
		labels[i].Checksum = crc.Of(slices.Concat(batches[i]...))
	}
	parts, _ := EncodeMerged(testID, labels, batches)
	return slices.Concat(parts...), labels
}

func TestMergedVersion1StaysReadable(t *testing.T) {
	data, want := mergedSample()
	data = golden.Check(t, "v1.merged", data)
	if got, err := Labels(data); err != nil || !slices.Equal(got, want) || Verify(testID, data) != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if got := string(data[want[0].Position:][:want[0].Length]); got != "firstsecond" {
		t.Errorf("the first slice is %q", got)
	}
}

func TestAnyDamageToAMergedSegmentIsFound(t *testing.T) {
	data, _ := mergedSample()
	for i := range data {
		flipped := bytes.Clone(data)
		flipped[i] ^= 0x10
		if !errors.Is(Verify(testID, flipped), ErrCorrupt) || !errors.Is(Verify(testID, data[:i]), ErrCorrupt) {
			t.Errorf("a flipped bit or a cut at position %d passed", i)
		}
	}
}

func TestOnlySiltsOwnKeysParse(t *testing.T) {
	key := testID.Key()
	if id, ok := ParseKey(key); !ok || id != testID {
		t.Errorf("%s is %v", key, id)
	}
	for _, foreign := range []string{key + ".bak", key + "0x", "old/" + key, Folder + "zz/" + testID.String(), Folder + "notes.txt", ""} {
		if _, ok := ParseKey(foreign); ok {
			t.Errorf("%q is taken for a segment", foreign)
		}
	}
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
