package cli

import (
	"errors"
	"log"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

func TestTheJSONLogIsReadableAndTakesInTheLinesOfLibraries(t *testing.T) {
	var out strings.Builder
	LogFlags{LogLevel: logLevel(slog.LevelWarn), LogFormat: "json"}.StartLog(&out)
	id := segment.ID{Writer: 1, Number: 2}
	slog.Info("left out")
	slog.Error("failed", "err", errors.New("a\n\u009b"), "segment", id, "after", time.Minute, "offset", ledger.Offset(7))
	log.Print("from a library")

	want := `{"level":"ERROR","msg":"failed","err":"a\n\u009b","segment":"` + id.String() + `","after":"1m0s","offset":7}` + "\n" +
		`{"level":"WARN","msg":"from a library"}` + "\n"
	if got := regexp.MustCompile(`"time":"[^"]+",`).ReplaceAllString(out.String(), ""); got != want {
		t.Errorf("logged\n%swant\n%s", got, want)
	}
}
