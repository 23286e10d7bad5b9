package postgres

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	binVariable = "SILT_POSTGRES_BIN"
	oldestMajor = 15
	anyMajor    = 0
)

// usualFolders are where packages install the server's programs without putting them on PATH. scripts/install has the same list.
var usualFolders = []string{
	"/usr/lib/postgresql/*/bin",                      // Debian
	"/usr/pgsql-*/bin",                               // Red Hat
	"/opt/homebrew/opt/postgresql*/bin",              // Homebrew on Apple silicon
	"/usr/local/opt/postgresql*/bin",                 // Homebrew on Intel
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin", // Homebrew on Linux
}

// findPrograms returns the first folder with a Postgres of that major version which the account can run.
func findPrograms(ctx context.Context, a account, major int) (string, error) {
	var unsuitable []string
	for _, bin := range installations() {
		found, err := majorOf(ctx, a, bin)
		switch {
		case ctx.Err() != nil:
			return "", ctx.Err()
		case err != nil:
			unsuitable = append(unsuitable, fmt.Sprintf("one that %s cannot run (%v)", a, err))
		case found == major, major == anyMajor && found >= oldestMajor:
			return bin, nil
		default:
			unsuitable = append(unsuitable, fmt.Sprintf("version %d in %s", found, bin))
		}
	}
	return "", notFound(major, unsuitable)
}

// installations returns the folders that hold a postgres program, the preferred first.
// It follows symbolic links because initdb lies beside the real program.
func installations() []string {
	var bins []string
	for _, folder := range searchPath() {
		program, err := filepath.EvalSymlinks(filepath.Join(folder, "postgres"))
		if err != nil {
			continue
		}
		if bin, err := filepath.Abs(filepath.Dir(program)); err == nil && !slices.Contains(bins, bin) {
			bins = append(bins, bin)
		}
	}
	return bins
}

func searchPath() []string {
	if bin := os.Getenv(binVariable); bin != "" {
		return []string{bin}
	}
	folders := filepath.SplitList(os.Getenv("PATH"))
	if prefix := os.Getenv("CONDA_PREFIX"); prefix != "" {
		folders = append(folders, filepath.Join(prefix, "bin"))
	}
	for _, pattern := range usualFolders {
		versions, _ := filepath.Glob(pattern) // It fails only on a malformed pattern.
		slices.Reverse(versions)
		folders = append(folders, versions...)
	}
	// Like exec.LookPath, never run a program merely because it is in the working directory.
	return slices.DeleteFunc(folders, func(folder string) bool { return !filepath.IsAbs(folder) })
}

func majorOf(ctx context.Context, a account, bin string) (major int, err error) {
	program := filepath.Join(bin, "postgres")
	version, err := a.command(ctx, program, "--version").Output()
	if err != nil {
		return 0, err
	}
	if _, err := fmt.Sscanf(string(version), "postgres (PostgreSQL) %d", &major); err != nil {
		return 0, fmt.Errorf("%s gives its version as %q", program, version)
	}
	return major, nil
}

func notFound(major int, unsuitable []string) error {
	need := fmt.Sprintf("version %d or later is needed", oldestMajor)
	if major != anyMajor {
		need = fmt.Sprintf("the existing data needs version %d", major)
	}
	found := "none"
	if len(unsuitable) > 0 {
		found = "only " + strings.Join(unsuitable, " and ")
	}
	if bin := os.Getenv(binVariable); bin != "" {
		return fmt.Errorf("%s, and %s=%s has %s", need, binVariable, bin, found)
	}
	return fmt.Errorf("%s, and there is %s: install it (apt-get install postgresql, "+
		"dnf install postgresql-server, brew install postgresql) or set %s to its bin folder", need, found, binVariable)
}
