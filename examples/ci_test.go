package examples_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/silttest"
)

func TestTheScriptForCIRunsACommandBesideSilt(t *testing.T) {
	page, err := os.ReadFile("../docs/use/ci.md")
	if err != nil {
		t.Fatal(err)
	}
	_, script, _ := strings.Cut(string(page), "```bash\n")
	script, _, _ = strings.Cut(script, "```")
	binary, err := silttest.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	job := exec.CommandContext(ctx, "bash", "-c", script, "with-silt",
		"sh", "-c", `test -n "$SILT_BROKERS" && echo hello | silt produce greetings && silt consume greetings && exit 3`)
	job.Env = append(job.Environ(), "PATH="+filepath.Dir(binary)+string(filepath.ListSeparator)+os.Getenv("PATH"))
	job.Cancel = func() error { return job.Process.Signal(os.Interrupt) } // A kill would leave Silt running.
	job.Stderr = t.Output()
	printed, err := job.Output()
	if string(printed) != "hello\n" || job.ProcessState.ExitCode() != 3 {
		t.Errorf("got %q and %v, want the record and the command's exit status of 3", printed, err)
	}
}
