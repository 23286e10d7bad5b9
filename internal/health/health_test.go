package health

import (
	"strings"
	"testing"
)

func TestEachFaultIsOneProblem(t *testing.T) {
	for problem, spoil := range map[string]func(*Report){
		"":                    func(*Report) {},
		"cannot use Postgres": func(r *Report) { r.Database = nil },
		"waited 1m1s":         func(r *Report) { r.UploadBacklogSeconds++ },
		"half full":           func(r *Report) { r.SpoolBytes++ },
		"add a gateway":       func(r *Report) { r.Load = 0.9 },
		"No compactor":        func(r *Report) { r.Database.Compactors-- },
		"2m1s behind":         func(r *Report) { *r.Database.ArchiveAgeSeconds++ },
	} {
		r := Report{
			Load: 0.85, SpoolBytes: 50, SpoolMaxBytes: 100, UploadBacklogSeconds: 60,
			Database: &Database{Compactors: 1, ArchiveAgeSeconds: new(int64(120))},
		}
		spoil(&r)
		got := r.Problems()
		if r.Database != nil {
			got = append(got, r.Database.Problems()...)
		}
		if len(got) != min(len(problem), 1) || !strings.Contains(strings.Join(got, ""), problem) {
			t.Errorf("got %q, want only %q", got, problem)
		}
	}
}
