package silttest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/silt/silt/internal/testkit/repo"
)

// ReleasedCommit is the commit of the last release, from which clusters must be able to upgrade.
const ReleasedCommit = "70d65789f7994ec32c6e516ad4e7e65e5411441f"

// BuildReleased compiles the last release from the checkout's git history, into dir, and returns the binary's path.
func BuildReleased(dir string) (binary string, err error) {
	root, err := repo.Root()
	if err != nil {
		return "", err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	source, packed, binary := filepath.Join(dir, "source"), filepath.Join(dir, "source.tar"), filepath.Join(dir, "silt")
	if err := os.Mkdir(source, 0o700); err != nil {
		return "", err
	}
	if err := runIn(root, "git", "archive", "-o", packed, ReleasedCommit); err != nil {
		return "", fmt.Errorf("the last release is built from commit %s, so this needs a git clone that has it; "+
			"in a shallow one, run git fetch --unshallow: %w", ReleasedCommit, err)
	}
	if err := runIn(source, "tar", "-xf", packed); err != nil {
		return "", err
	}
	// With -trimpath, Go's build cache serves the next run too, although that has another folder.
	return binary, runIn(source, "go", "build", "-trimpath", "-buildvcs=false", "-o", binary, "./cmd/silt")
}

func runIn(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", program, args[0], err, out)
	}
	return nil
}
