package server

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAZoneFileNamesAZoneOrStopsStartUp(t *testing.T) {
	flag := zoneFileFlag{filepath.Join(t.TempDir(), "zone")}
	if zone, err := flag.zone("given"); zone != "given" || err != nil {
		t.Errorf("with --zone: got %q, %v", zone, err)
	}
	if zone, err := flag.zone(""); err == nil {
		t.Errorf("a missing file gives the zone %q", zone)
	}
	for text, want := range map[string]string{"a\n": "a", "\ufeffeu-west-1a\r\n": "eu-west-1a", "\n": ""} {
		if err := os.WriteFile(flag.ZoneFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if zone, err := flag.zone(""); zone != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v, want %q", text, zone, err, want)
		}
	}
}
