package postgres

import (
	"strings"
	"testing"
)

func TestCommitsPassTheDrivesCacheOnMacOS(t *testing.T) {
	for system, want := range map[string]string{"darwin": "fsync_writethrough", "linux": "fdatasync"} {
		var method string
		for _, arg := range options(map[string]string{"wal_sync_method": "fdatasync"}, 5432, system) {
			if value, ok := strings.CutPrefix(arg, "wal_sync_method="); ok {
				method = value // Postgres obeys the last.
			}
		}
		if method != want {
			t.Errorf("%s: got %q, want %q", system, method, want)
		}
	}
}
