package spool

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/disktest"
)

func TestAppendMustFollowTheLast(t *testing.T) {
	f := openFolder(t, disktest.New())
	if appendAt(t, f, 3, []byte("def")) == nil {
		t.Error("a copy began in the middle")
	}
	check(t, appendAt(t, f, 0, []byte("abc")))
	for _, position := range []int{0, 2, 4} {
		if appendAt(t, f, position, []byte("xyz")) == nil {
			t.Errorf("a copy of 3 bytes went on at position %d", position)
		}
	}
	check(t, appendAt(t, f, 3, []byte("def")))
	if got := string(copyIn(t, f)); got != "abcdef" {
		t.Errorf("the copy is %q", got)
	}
}

func TestCopyWhoseEndIsInDoubtTakesNoMore(t *testing.T) {
	for name, upset := range map[string]func(*Folder) *Folder{
		"restart": func(f *Folder) *Folder { return openFolder(t, f.disk) },
		"seal":    func(f *Folder) *Folder { f.endAppends(sampleID); return f },
		"drop":    func(f *Folder) *Folder { check(t, f.drop(sampleID)); return f },
		"short body": func(f *Folder) *Folder {
			if f.Append(t.Context(), segment.Range{Segment: sampleID, Position: 3, Length: 3}, iotest.OneByteReader(strings.NewReader("d"))) == nil {
				t.Error("a body that was cut short was acknowledged")
			}
			return f
		},
	} {
		f := openFolder(t, disktest.New())
		check(t, appendAt(t, f, 0, []byte("abc")))
		f = upset(f)
		for position := 1; position <= 6; position++ {
			if appendAt(t, f, position, []byte("xyz")) == nil {
				t.Errorf("after a %s, the copy went on at position %d", name, position)
			}
		}
	}
}

// forgetfulDisk makes the spool's folder, and fails before its name is synced.
type forgetfulDisk struct{ disk.FS }

func (d forgetfulDisk) Mkdir(path string) error {
	if err := d.FS.Mkdir(path); err != nil || !strings.Contains(path, "silt-v") {
		return err
	}
	return errors.New("input/output error")
}

func TestFolderWhoseNameMayBeLostTakesNoCopies(t *testing.T) {
	f := openFolder(t, forgetfulDisk{disktest.New()})
	if appendAt(t, f, 0, []byte("abc")) == nil || f.Probe(t.Context()) == nil {
		t.Error("it acknowledged what a power loss would take")
	}
}

func TestPowerLossAtAnyStepKeepsWhatWasAcknowledged(t *testing.T) {
	for step, finished := 1, false; !finished; step++ {
		fsys := disktest.New()
		fsys.PowerLossAt(step)
		f, err := OpenFolder(fsys, "/var/spool", cluster, spoolBytes)
		if err != nil {
			continue
		}
		acknowledged, err := appendSample(t, f)
		finished = err == nil
		fsys.PowerLossAt(0)
		fsys.PowerLoss()
		if after := openFolder(t, fsys); len(acknowledged) > 0 && (after.ID() != f.ID() || !bytes.HasPrefix(copyIn(t, after), acknowledged)) {
			t.Fatalf("a loss at step %d cost some of %d acknowledged bytes", step, len(acknowledged))
		}
	}
}

func TestPowerLossDuringARepairLeavesTheOldCopyOrTheNew(t *testing.T) {
	for step, finished := 1, false; !finished; step++ {
		fsys := disktest.New()
		f := openFolder(t, fsys)
		check(t, appendAt(t, f, 0, []byte("old")))
		fsys.PowerLossAt(step)
		finished = f.replace(sampleID, []byte("repaired")) == nil
		fsys.PowerLossAt(0)
		fsys.PowerLoss()
		if got := string(copyIn(t, openFolder(t, fsys))); got != "repaired" && (finished || got != "old") {
			t.Fatalf("a loss at step %d left %q", step, got)
		}
	}
}

func TestFullSpoolRefusesUntilACopyIsDropped(t *testing.T) {
	fsys := disktest.New()
	f := openFolder(t, fsys)
	check(t, appendAt(t, f, 0, make([]byte, spoolBytes)))
	if err := appendAt(t, f, spoolBytes, []byte("x")); !errors.Is(err, errFull) {
		t.Errorf("an append got %v", err)
	}
	f = openFolder(t, fsys)
	if err := f.Probe(t.Context()); !errors.Is(err, errFull) {
		t.Errorf("a probe after a restart got %v", err)
	}
	check(t, f.drop(sampleID))
	check(t, f.Probe(t.Context()))
	check(t, appendAt(t, f, 0, make([]byte, spoolBytes)))
}

func TestSpoolShutsOnlyWhenNothingInItIsNeeded(t *testing.T) {
	f := openFolder(t, disktest.New())
	check(t, appendAt(t, f, 0, []byte("abc")))
	if f.shutIfOnly(nil) {
		t.Error("it shut with a copy that is needed")
	}
	if !f.shutIfOnly(map[segment.ID]bool{sampleID: true}) {
		t.Error("it stayed open")
	}
	for _, err := range []error{appendAt(t, f, 3, []byte("def")), f.replace(segment.ID{Writer: 1, Number: 1}, []byte("abc"))} {
		if !errors.Is(err, errShut) {
			t.Errorf("a write to a spool that is shut got %v", err)
		}
	}
}

func TestTornTailIsLeftOutOfTheUpload(t *testing.T) {
	chunks := sampleChunks()
	committed := slices.Concat(chunks[:2]...)
	for torn := range len(chunks[2]) + 1 {
		if data, err := toUpload(t, slices.Concat(committed, chunks[2][:torn]), len(committed)); err != nil || !bytes.Equal(data, committed) {
			t.Fatalf("with %d more bytes: got %x and %v, want %x", torn, data, err, committed)
		}
	}
}

func TestCopyThatIsShortOrChangedIsNeverUploaded(t *testing.T) {
	sound := slices.Concat(sampleChunks()...)
	for position := range sound {
		changed := slices.Clone(sound)
		changed[position] ^= 0x10
		for _, file := range [][]byte{sound[:position], changed} {
			if _, err := toUpload(t, file, len(sound)); !errors.Is(err, errNoCopy) {
				t.Fatalf("damage at position %d of %d: got %v", position, len(file), err)
			}
		}
	}
}

func FuzzSpoolFile(f *testing.F) {
	sound := slices.Concat(sampleChunks()...)
	f.Add(sound, uint16(len(sound)))
	f.Add(sound[:len(sound)-1], uint16(len(sound)))
	f.Add(slices.Concat(sound, []byte("SILT")), uint16(len(sound)))
	f.Add(sound, uint16(segment.OpeningSize+1))
	f.Fuzz(func(t *testing.T, file []byte, length uint16) {
		committed := max(int(length), segment.OpeningSize)
		data, err := toUpload(t, file, committed)
		if good := len(file) >= committed && !segment.IsMerged(file) && segment.Verify(sampleID, file[:committed]) == nil; good != (err == nil) {
			t.Fatalf("the committed bytes are sound: %t, but the upload got %v", good, err)
		}
		if err == nil && !bytes.Equal(data, file[:committed]) {
			t.Fatalf("it would upload %x", data)
		}
	})
}
