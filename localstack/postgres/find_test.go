package postgres_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/silt/silt/localstack/postgres"
)

func TestOverrideIsTheOnlyPlaceSearched(t *testing.T) {
	t.Setenv("SILT_POSTGRES_BIN", t.TempDir())
	_, err := postgres.Start(t.Context(), postgres.Config{Dir: t.TempDir()})
	wantError(t, err, "version 15 or later is needed, and SILT_POSTGRES_BIN=")
}

func TestOldVersionIsRefused(t *testing.T) {
	t.Setenv("SILT_POSTGRES_BIN", fakeInstallation(t, "14.9"))
	_, err := postgres.Start(t.Context(), postgres.Config{Dir: t.TempDir()})
	wantError(t, err, "only version 14 in ")
}

func TestExistingDataPicksItsOwnVersion(t *testing.T) {
	links := t.TempDir()
	must(t, os.Symlink(filepath.Join(fakeInstallation(t, "98beta1"), "postgres"), filepath.Join(links, "postgres")))
	t.Setenv("SILT_POSTGRES_BIN", "")
	t.Setenv("PATH", fakeInstallation(t, "99.1")+":"+links)

	_, err := postgres.Start(t.Context(), postgres.Config{Dir: dataOfVersion(t, "98")})
	wantError(t, err, "this is 98beta1")
}

func TestDataOfAMissingVersionIsKept(t *testing.T) {
	t.Setenv("SILT_POSTGRES_BIN", "")
	dir := dataOfVersion(t, "98")
	_, err := postgres.Start(t.Context(), postgres.Config{Dir: dir})
	wantError(t, err, "the existing data needs version 98")
	wantError(t, err, "install it")
	_, err = os.Stat(filepath.Join(dir, "cluster", "data", "PG_VERSION"))
	must(t, err)
}

// fakeInstallation returns a folder whose postgres tells its version, and fails at anything else.
func fakeInstallation(t *testing.T, version string) string {
	t.Helper()
	bin := sharedTempDir(t)
	script := fmt.Sprintf("#!/bin/sh\necho 'postgres (PostgreSQL) %s'\necho 'FATAL: this is %[1]s'\n[ $1 = --version ]\n", version)
	must(t, os.WriteFile(filepath.Join(bin, "postgres"), []byte(script), 0o755))
	return bin
}

func dataOfVersion(t *testing.T, major string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	data := filepath.Join(dir, "cluster", "data")
	must(t, os.MkdirAll(data, 0o700))
	must(t, os.WriteFile(filepath.Join(data, "PG_VERSION"), []byte(major+"\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "cluster", "password"), nil, 0o600))
	return dir
}
