package spool

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/disk"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/disktest"
	"github.com/silt/silt/internal/testkit/golden"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/segments"
)

const (
	cluster    = "6f1c2a9e-0b7d-4c55-9a3e-2d8f7b1c4e60"
	spoolBytes = 1 << 20
)

var sampleID = segment.ID{Writer: 0x1122334455667788, Number: 7}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func openFolder(tb testing.TB, fsys disk.FS) *Folder {
	tb.Helper()
	f, err := OpenFolder(fsys, "/var/spool", cluster, spoolBytes)
	check(tb, err)
	return f
}

// sampleChunks are what a writer appends to one segment.
func sampleChunks() [][]byte {
	chunks := [][]byte{segment.Opening(sampleID)}
	for i, batch := range []string{"first", "second"} {
		chunk, _ := segment.EncodeChunk(segment.ID{Writer: sampleID.Writer, Number: int64(8 + i)}, []segment.Part{{Partition: 3, Batch: []byte(batch)}})
		chunks = append(chunks, chunk)
	}
	return chunks
}

// appendAt appends data to the sample segment. It passes the bytes as a stream, as a call from a peer does.
func appendAt(tb testing.TB, f *Folder, position int, data []byte) error {
	r := segment.Range{Segment: sampleID, Position: int64(position), Length: int64(len(data))}
	return f.Append(tb.Context(), r, io.LimitReader(bytes.NewReader(data), r.Length))
}

// appendSample appends the sample chunks, and returns the bytes that were acknowledged before any failure.
func appendSample(tb testing.TB, f *Folder) (acknowledged []byte, _ error) {
	for _, chunk := range sampleChunks() {
		if err := appendAt(tb, f, len(acknowledged), chunk); err != nil {
			return acknowledged, err
		}
		acknowledged = append(acknowledged, chunk...)
	}
	return acknowledged, nil
}

func copyIn(tb testing.TB, f *Folder) []byte {
	tb.Helper()
	data, err := f.Read(tb.Context(), segment.Range{Segment: sampleID, Length: 4096})
	check(tb, err)
	return data
}

// toUpload returns what a holder that finds a file in its spool would upload, given the committed length.
func toUpload(tb testing.TB, file []byte, committed int) ([]byte, error) {
	fsys := disktest.New()
	check(tb, disk.WriteFile(fsys, openFolder(tb, fsys).path(sampleID), file))
	f := openFolder(tb, fsys)
	q := New(Config{Folder: f, Gateways: func() []leases.Lease { return nil }, Logger: slog.New(slog.DiscardHandler)})
	data, _, err := q.assemble(tb.Context(), segments.Segment{ID: sampleID, Bytes: int64(committed), Holders: []segment.SpoolID{f.ID()}})
	return data, err
}

func TestSpoolOfTheFirstVersionIsStillWrittenAndRead(t *testing.T) {
	const dir = "/var/spool/silt-v1-00000000000000ab-" + cluster
	fsys := disktest.New()
	check(t, errors.Join(fsys.Mkdir("/var"), fsys.Mkdir("/var/spool"), fsys.Mkdir(dir)))
	f := openFolder(t, fsys)
	_, err := appendSample(t, f)
	check(t, err)
	_, err = fsys.Stat(dir + "/1122334455667788-000000000007")
	if err != nil || f.ID() != 0xab {
		t.Fatalf("the spool is %s, and its copy: %v", f.ID(), err)
	}
	file := golden.Check(t, "v1.copy", copyIn(t, f))
	if data, err := toUpload(t, file, len(file)); err != nil || !bytes.Equal(data, file) {
		t.Errorf("got %x and %v, want the golden file", data, err)
	}
}

func TestFolderThatIsNotThisClustersSpoolIsRefused(t *testing.T) {
	for complaint, names := range map[string][]string{
		"belongs to cluster": {"silt-v1-00000000000000ab-another"},
		"has version 2":      {"silt-v2-00000000000000ab-" + cluster},
		"two spools":         {nameOf(1, cluster), nameOf(2, cluster)},
		"not a name":         {"silt-v1-ffffffffffffffff-" + cluster},
	} {
		fsys := disktest.New()
		for _, name := range names {
			check(t, fsys.Mkdir("/"+name))
		}
		if _, err := OpenFolder(fsys, "/", cluster, spoolBytes); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%v: got %v, want %q", names, err, complaint)
		}
		if left, _ := fsys.List("/"); !slices.Equal(left, names) {
			t.Errorf("%v became %v", names, left)
		}
	}
}

func TestSpoolServesOneProcessAtATime(t *testing.T) {
	dir := t.TempDir()
	first, err := OpenFolder(disk.OS{}, dir, cluster, spoolBytes)
	check(t, err)
	if _, err := OpenFolder(disk.OS{}, dir, cluster, spoolBytes); err == nil {
		t.Error("it was opened twice")
	}
	check(t, first.Close())
	second, err := OpenFolder(disk.OS{}, dir, cluster, spoolBytes)
	check(t, err)
	check(t, second.Close())
}

func TestStartRemovesOnlyItsOwnLeftovers(t *testing.T) {
	fsys := disktest.New()
	f := openFolder(t, fsys)
	check(t, errors.Join(disk.WriteFile(fsys, f.tempPath(), nil), disk.WriteFile(fsys, path.Join(f.dir, "notes"), nil)))
	openFolder(t, fsys)
	if left, _ := fsys.List(f.dir); !slices.Equal(left, []string{"notes"}) {
		t.Errorf("the spool holds %v", left)
	}
}
