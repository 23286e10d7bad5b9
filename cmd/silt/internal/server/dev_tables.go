package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/silt/silt/cmd/internal/cli"
)

const tablesProgram = "silt-tables"

// findTables looks for silt-tables beside this program first, since that one is of the same release.
func findTables() (string, error) {
	own, _ := os.Executable() // If that is not known, only PATH is searched.
	for _, name := range []string{filepath.Join(filepath.Dir(own), tablesProgram), tablesProgram} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("--tables needs the program silt-tables, beside silt or on PATH; every release archive has it, " +
		"and in a clone `make build-tables` or `go install ./cmd/silt-tables` builds it")
}

// stopWithInput runs its arguments, and sends that process SIGTERM when standard input ends. So the process stops even if silt dev is
// killed.
const stopWithInput = `exec 3<&0; (read -r _ <&3; kill $$) >/dev/null 2>&1 & exec "$0" "$@"`

// runTables runs silt-tables until ctx ends.
func runTables(ctx context.Context, program, postgres, bucket string, logs cli.LogFlags) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", stopWithInput, program,
		"--bucket", bucket, "--http=127.0.0.1:0", "--log-level", slog.Level(logs.LogLevel).String(), "--log-format", string(logs.LogFormat))
	// Other users can read a process's arguments, and the URL has a password.
	cmd.Env = append(os.Environ(), "SILT_POSTGRES="+postgres, "SILT_POSTGRES_FILE=")
	cmd.Stderr, cmd.WaitDelay = os.Stderr, 20*time.Second
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Cancel = input.Close
	if err := cmd.Run(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("%s: %w", tablesProgram, err)
	}
	return nil
}
