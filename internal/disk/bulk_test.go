package disk

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// withAndWithoutHugeStages runs a test both ways, whatever pages the system gives.
func withAndWithoutHugeStages(t *testing.T, test func(t *testing.T, stageBytes int)) {
	t.Run("ordinary", func(t *testing.T) {
		useHugeStages(t, 0)
		test(t, stageBytes)
	})
	t.Run("huge", func(t *testing.T) {
		useHugeStages(t, 1)
		test(t, hugeStageBytes)
	})
}

func useHugeStages(t *testing.T, count int64) {
	usual, substitute := hugeStages, newShelf(alignedBuffer(count*hugeStageBytes))
	hugeStages = func() *shelf { return substitute }
	t.Cleanup(func() { hugeStages = usual })
}

func TestAnyPartsAreWrittenAndAnyRangeIsRead(t *testing.T) {
	withAndWithoutHugeStages(t, writeAndReadParts)
}

func writeAndReadParts(t *testing.T, stageBytes int) {
	luck, noise := rand.New(rand.NewPCG(1, 2)), alignedBuffer(3*int64(stageBytes))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	sizes := []int{
		0, 1, block - 1, block, bulkReadBytes, bulkBytes - 1, bulkBytes, bulkBytes + 1, stageBytes / 4 * 3, stageBytes, stageBytes + block, 2*stageBytes + 77,
	}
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
	withAndWithoutHugeStages(t, appendManySizes)
}

func appendManySizes(t *testing.T, stageBytes int) {
	noise := make([]byte, 8*stageBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	path := filepath.Join(t.TempDir(), "copy")
	file, err := OS{}.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	body, position := bytes.NewReader(noise), int64(0)
	for _, length := range []int{bulkBytes, 36, bulkBytes, 1, 2*stageBytes + 77, block - 114, stageBytes + 512, 512, bulkBytes + 1} {
		if err := WriteFrom(file, position, int64(length), body, true); err != nil {
			t.Fatal(err)
		}
		position += int64(length)
		if stored, err := os.ReadFile(path); err != nil || !bytes.Equal(stored, noise[:position]) {
			t.Fatalf("the file has %d bytes that are not the %d written: %v", len(stored), position, err)
		}
	}
	if WriteFrom(file, position, bulkBytes, bytes.NewReader(noise[:bulkBytes-1]), true) == nil {
		t.Error("a body that ended early was taken for whole")
	}
}

func TestLargeAppendToAReopenedFileGoesAtItsEnd(t *testing.T) {
	noise := make([]byte, 2*bulkBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	path := filepath.Join(t.TempDir(), "object")
	if err := WriteFile(OS{}, path, noise[:bulkBytes]); err != nil {
		t.Fatal(err)
	}
	file, err := OS{}.Extend(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := WriteFrom(file, bulkBytes, bulkBytes+1, bytes.NewReader(noise[bulkBytes:]), true); err != nil {
		t.Fatal(err)
	}
	if stored, err := os.ReadFile(path); err != nil || !bytes.Equal(stored, noise) {
		t.Fatalf("the file has %d bytes that are not the %d written: %v", len(stored), len(noise), err)
	}
}

func TestHugeStageIsLentToOneWriteAtATime(t *testing.T) {
	useHugeStages(t, 2)
	first, giveBack := borrowStage(true)
	second, _ := borrowStage(true)
	third, _ := borrowStage(true)
	if len(first) != hugeStageBytes || len(second) != hugeStageBytes || len(third) != stageBytes {
		t.Fatalf("three writes got stages of %d, %d and %d bytes, want two huge ones and an ordinary one", len(first), len(second), len(third))
	}
	clear(second)
	copy(first, bytes.Repeat([]byte{1}, len(first)))
	if bytes.Contains(second, []byte{1}) {
		t.Error("two writes share a stage")
	}
	giveBack()
	if again, _ := borrowStage(true); &again[0] != &first[0] {
		t.Error("a stage that came back was not lent again")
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
