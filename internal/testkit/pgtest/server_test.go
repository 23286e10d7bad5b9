package pgtest_test

import (
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
)

func TestEachLossOfAServerLeavesWhatItShould(t *testing.T) {
	type state struct {
		words    string
		timeline int
		system   int64
	}
	look := func(s *pgtest.Server) (got state) {
		t.Helper()
		const query = `SELECT coalesce(string_agg(tablename, ' ' ORDER BY tablename), ''),
			substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8)::int, (pg_control_system()).system_identifier
			FROM pg_tables WHERE schemaname = 'public'`
		if err := connect(t, s.URL()).QueryRow(t.Context(), query).Scan(&got.words, &got.timeline, &got.system); err != nil {
			t.Fatal(err)
		}
		return got
	}
	s := pgtest.NewServer(t, nil)
	system := look(s).system
	write := func(word string) {
		t.Helper()
		if _, err := connect(t, s.URL()).Exec(t.Context(), "CREATE TABLE "+word+" ()"); err != nil {
			t.Fatal(err)
		}
	}
	want := func(after string, s *pgtest.Server, words string, timeline int) {
		t.Helper()
		if got, want := look(s), (state{words, timeline, system}); got != want {
			t.Fatalf("after %s: got %v, want %v", after, got, want)
		}
	}

	write("a")
	backup := s.Backup()
	write("b")
	s.Restart()
	want("a restart", s, "a b", 1)

	clone := s.Clone()
	write("c")
	want("cloning", clone, "a b", 1)

	s.RewindDisk(backup)
	want("a rewind of the disk", s, "a", 1)

	write("d")
	s.Rewind(backup)
	want("a rewind", s, "a", 2)

	standby := s.AddStandby()
	write("e")
	standby.CatchUp()
	standby.Lag()
	write("f")
	standby.Promote()
	want("a promotion", s, "a e", 3)

	s.Destroy()
	if got := look(s); got.words != "" || got.system == system {
		t.Fatalf("after destroying a server with system id %d: got %v", system, got)
	}
}
