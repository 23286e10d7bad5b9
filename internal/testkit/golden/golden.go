// Package golden checks that stored formats still have the bytes that earlier releases wrote.
package golden

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// Check fails unless got is the content of testdata/name, which it returns.
// A missing file is written and fails the test once; one that exists is never rewritten.
func Check(tb testing.TB, name string, got []byte) []byte {
	tb.Helper()
	path := filepath.Join("testdata", name)
	want, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		tb.Fatalf("%s was missing; writing it: %v", path, os.WriteFile(path, got, 0o644))
	}
	if err != nil {
		tb.Fatal(err)
	}
	if !bytes.Equal(got, want) {
		tb.Errorf("%s: the format has changed, which needs a new version\n got %x\nwant %x", path, got, want)
	}
	return want
}
