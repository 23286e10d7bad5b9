// Package repo finds files of the source checkout for tests and benchmarks.
package repo

import (
	"errors"
	"os"
	"path/filepath"
)

// Root returns the nearest folder at or above the working directory that holds a go.mod.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is outside the source checkout")
		}
		dir = parent
	}
}
