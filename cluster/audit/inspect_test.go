package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/batch/batchtest"
	"github.com/silt/silt/internal/crc"
	"github.com/silt/silt/internal/segment"
)

func samples() (chunk, merged []byte) {
	id := segment.ID{Writer: 0xabc, Number: 42}
	b := batchtest.Build(batchtest.Spec{Records: []batchtest.Record{{Key: []byte("a\x1b[2J\n"), Value: []byte("v")}, {Key: []byte("b")}}})
	chunk, _ = segment.EncodeChunk(id, []segment.Part{{Partition: 7, Batch: b}, {Partition: 9, Batch: b}})
	b.SetBaseOffset(5)
	labels := []segment.Label{{Topic: "new\nline", Partition: 3, Start: 5, End: 7, Checksum: crc.Of(b)}}
	parts, _ := segment.EncodeMerged(id, labels, [][][]byte{{b}})
	return chunk, bytes.Join(parts, nil)
}

func wantPrinted(t *testing.T, data []byte, wantErr error, parts ...string) {
	t.Helper()
	var out strings.Builder
	if err := Inspect(&out, data, InspectOptions{Records: true}); !errors.Is(err, wantErr) {
		t.Errorf("got %v, want %v", err, wantErr)
	}
	for _, part := range parts {
		if !strings.Contains(out.String(), part) {
			t.Errorf("%q is not in:\n%s", part, &out)
		}
	}
}

func TestInspectPrintsBothFormatsAndQuotesUsersText(t *testing.T) {
	chunk, merged := samples()
	wantPrinted(t, chunk, nil, "chunk 0000000000000abc-000000000042: position 0", "partition id 9", `record 0: key "a\x1b[2J\n"`)
	wantPrinted(t, slices.Concat(chunk, chunk), nil, "-000000000042: position 0", "-000000000042: position 2")
	wantPrinted(t, merged, nil, `topic "new\nline"`, "partition 3: offsets 5 to 6", `offset 6: key "b", tombstone`)
}

func TestInspectPrintsWhatPrecedesACut(t *testing.T) {
	chunk, merged := samples()
	wantPrinted(t, chunk[:len(chunk)-10], segment.ErrCorrupt, "partition id 7", `record 1: key "b"`, "the chunk claims")
	wantPrinted(t, merged[:len(merged)-10], segment.ErrCorrupt, "no footer names the topics", `offset 6: key "b"`)
}

func TestInspectFindsAnyCutOrFlippedBit(t *testing.T) {
	chunk, merged := samples()
	for _, data := range [][]byte{chunk, merged} {
		for i := range data {
			if err := Inspect(io.Discard, data[:i], InspectOptions{Records: true}); !errors.Is(err, segment.ErrCorrupt) {
				t.Errorf("%s cut at %d: %v", data[:4], i, err)
			}
			for bit := range 8 {
				flipped := bytes.Clone(data)
				flipped[i] ^= 1 << bit
				if err := Inspect(io.Discard, flipped, InspectOptions{Records: true}); !errors.Is(err, segment.ErrCorrupt) {
					t.Errorf("%s with bit %d of byte %d flipped: %v", data[:4], bit, i, err)
				}
			}
		}
	}
}

func TestInspectPrintsAJSONObjectForEachThing(t *testing.T) {
	chunk, merged := samples()
	increment, part := archiveSamples(t)
	var out strings.Builder
	for _, data := range [][]byte{chunk[:len(chunk)-1], merged, increment, part} {
		_ = Inspect(&out, data, InspectOptions{Records: true, JSON: true}) // The damage is checked in the output.
	}
	last := map[string]map[string]any{}
	for line := range strings.Lines(out.String()) {
		var object map[string]any
		if err := json.Unmarshal([]byte(line), &object); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		last[fmt.Sprint(object["kind"])] = object
	}
	for kind, want := range map[string][2]any{
		"chunk": {"partitions", 2.0}, "partition": {"partition_id", 9.0}, "merged": {"segment", "0000000000000abc-000000000042"},
		"slice": {"topic", "new\nline"}, "batch": {"last_offset", 6.0}, "record": {"key", "b"}, "damage": {"kind", "damage"},
		"increment": {"number", 42.0}, "checkpoint": {"parts", 3.0}, "part": {"changes", true}, "table": {"rows", 1.0},
		"row": {"key", `"stored_key" (16 bytes)`}, "deleted": {"table", "admin_passwords"},
	} {
		if got := last[kind][want[0].(string)]; got != want[1] {
			t.Errorf("the last %s is %v, want it to have %v", kind, last[kind], want)
		}
	}
}
