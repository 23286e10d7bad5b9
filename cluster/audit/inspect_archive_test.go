package audit

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/archive"
)

const verifierKey = "a verifier's key"

func archiveSamples(t *testing.T) (increment, part []byte) {
	offsets := archive.Section{Table: "offsets", Key: []int{2, 0}, Columns: []archive.Column{
		{Name: "partition", Type: "integer"}, {Name: "note", Type: "text"}, {Name: "group", Type: "text"},
	}}
	offsets.Rows.Append([]byte{0, 0, 0, 7}, []byte(verifierKey), []byte("a\x1b[2J\n"))
	offsets.Deleted.Append([]byte("gone"), []byte{1})
	passwords := archive.Section{Table: "admin_passwords", Key: []int{0}, Columns: []archive.Column{{Name: "stored_key", Type: "bytea"}}}
	passwords.Rows.Append([]byte(verifierKey))
	passwords.Deleted.Append([]byte(verifierKey))
	sections := []archive.Section{offsets, passwords}

	increment, err := archive.Increment{Sections: sections, Header: archive.Header{
		Number: 42, ID: 0xabc, Previous: 0xdef, Time: time.UnixMilli(1500), Checkpoint: &archive.Checkpoint{ID: 9, Base: 40, Parts: 3},
	}}.Encode()
	if err == nil {
		part, err = archive.Part{PartHeader: archive.PartHeader{Checkpoint: 9, Base: 40, Index: 2, Changes: true}, Sections: sections}.Encode()
	}
	if err != nil {
		t.Fatal(err)
	}
	return increment, part
}

func TestInspectPrintsArchiveObjectsAndQuotesUsersText(t *testing.T) {
	increment, part := archiveSamples(t)
	wantPrinted(t, increment, nil, "archive increment 42: id 0000000000000abc", "as of 1970-01-01T00:00:01.5Z",
		"follows the increment with id 0000000000000def", "3 parts from archive/checkpoints/000000000040-0000000000000009-000000",
		`row: "group" "a\x1b[2J\n", "partition" 7`, `deleted: "group" "gone", "partition" (1 bytes)`)
	wantPrinted(t, part, nil, "checkpoint 0000000000000009, part 2", "holds changes", `table "offsets": 1 rows, 1 deleted`)
	wantPrinted(t, increment[:len(increment)-1], archive.ErrCorrupt)
	wantPrinted(t, part[:5], archive.ErrCorrupt)
}

func TestInspectNeverPrintsAVerifier(t *testing.T) {
	increment, _ := archiveSamples(t)
	var out strings.Builder
	if err := Inspect(&out, increment, InspectOptions{Records: true}); err != nil || !strings.Contains(out.String(), `row: "stored_key" (16 bytes)`) {
		t.Fatalf("got %v:\n%s", err, &out)
	}
	for _, form := range []string{verifierKey, hex.EncodeToString([]byte(verifierKey)), base64.RawURLEncoding.EncodeToString([]byte(verifierKey))} {
		if strings.Contains(out.String(), form) {
			t.Errorf("%q is in:\n%s", form, &out)
		}
	}
}
