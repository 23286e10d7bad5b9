package disk

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestAnyPartsAreWrittenAndAnyRangeIsRead(t *testing.T) {
	luck, noise := rand.New(rand.NewPCG(1, 2)), alignedBuffer(3*stageBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	sizes := []int{0, 1, block - 1, block, bulkReadBytes, bulkBytes - 1, bulkBytes, bulkBytes + 1, stageBytes, stageBytes + block, 2*stageBytes + 77}
	for n := range 60 {
		var parts [][]byte
		for range 1 + n%3 {
			parts = append(parts, noise[luck.IntN(2):][:sizes[luck.IntN(len(sizes))]])
		}
		path, whole := filepath.Join(t.TempDir(), strconv.Itoa(n)), bytes.Join(parts, nil)
		if err := WriteFile(OS{}, path, parts...); err != nil {
			t.Fatal(err)
		}
		if stored, err := os.ReadFile(path); err != nil || !bytes.Equal(stored, whole) {
			t.Fatalf("file %d has %d bytes that are not the %d written: %v", n, len(stored), len(whole), err)
		}
		for _, from := range []int{0, min(block, len(whole)), luck.IntN(len(whole) + 1)} {
			for _, to := range []int{len(whole), from + luck.IntN(len(whole)-from+1)} {
				if got, err := readFrom(t, path, from, to); err != nil || !bytes.Equal(got, whole[from:to]) {
					t.Fatalf("file %d gave other bytes for [%d, %d) of %d: %v", n, from, to, len(whole), err)
				}
			}
			if _, err := readFrom(t, path, from, len(whole)+1); err == nil {
				t.Fatalf("file %d was read past its end, from %d of %d", n, from, len(whole))
			}
		}
	}
}

func TestAppendsOfAnySizesFollowEachOther(t *testing.T) {
	noise := make([]byte, 8*stageBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	path := filepath.Join(t.TempDir(), "copy")
	file, err := OS{}.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	body, position := bytes.NewReader(noise), int64(0)
	for _, length := range []int64{bulkBytes, 36, bulkBytes, 1, 2*stageBytes + 77, block - 114, stageBytes + 512, 512, bulkBytes + 1} {
		if err := WriteFrom(file, position, length, body, true); err != nil {
			t.Fatal(err)
		}
		position += length
		if stored, err := os.ReadFile(path); err != nil || !bytes.Equal(stored, noise[:position]) {
			t.Fatalf("the file has %d bytes that are not the %d written: %v", len(stored), position, err)
		}
	}
	if WriteFrom(file, position, bulkBytes, bytes.NewReader(noise[:bulkBytes-1]), true) == nil {
		t.Error("a body that ended early was taken for whole")
	}
}

func readFrom(t *testing.T, path string, from, to int) ([]byte, error) {
	file, err := OS{}.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	return ReadRange(file, int64(from), int64(to-from))
}
