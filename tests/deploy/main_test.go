//go:build deploy

// Package deploy checks what is in deploy and localstack with the tools that read it, and then runs the
// binary of a release archive as those files would. It needs Linux, and no container engine.
package deploy

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/repo"
	"github.com/silt/silt/internal/testkit/silttest"
)

const waitTimeout = 2 * time.Minute

var (
	root     string // The checkout.
	archives string // What scripts/dist wrote.
	binary   string // From the archive, unpacked elsewhere.
)

func TestMain(m *testing.M) {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	check(flag.Set("test.parallel", "4")) // These tests mostly wait.
	dir, err := os.MkdirTemp("", "silt-deploy-")
	check(err)
	defer os.RemoveAll(dir)
	root, err = repo.Root()
	check(err)

	archives = filepath.Join(dir, "dist")
	dist := exec.Command(inRepo("scripts/dist"), archives, runtime.GOOS+"/"+runtime.GOARCH)
	// This build shares its packages with other targets' builds, while a static one would compile all of Arrow again.
	tables, err := silttest.BuildTables(dir)
	check(err)
	dist.Stderr, dist.Env = os.Stderr, append(dist.Environ(), "TABLES_BINARY="+tables)
	printed, err := dist.Output()
	check(err)
	archive := strings.TrimSpace(string(printed))
	check(exec.Command("tar", "-C", dir, "-xzf", archive).Run())
	binary = filepath.Join(dir, strings.TrimSuffix(filepath.Base(archive), ".tar.gz"), "silt")
	pgtest.Main(m)
}

func inRepo(path string) string { return filepath.Join(root, path) }

// tool returns a command that sees none of the user's settings, clusters or accounts.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(name, args...)
	if cmd.Err != nil {
		t.Fatalf("%v; make deploy-test installs it", cmd.Err)
	}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true", "MC_UPDATE=off"}
	return cmd
}

func withEnv(cmd *exec.Cmd, env ...string) *exec.Cmd {
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// output runs a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaints)
	}
	return string(out)
}

// serve runs a command until the test ends.
func serve(t *testing.T, cmd *exec.Cmd) *child.Process {
	t.Helper()
	p, err := child.Start(cmd)
	must(t, err)
	t.Cleanup(func() {
		p.Kill()
		if text := p.Log(); t.Failed() {
			t.Logf("%s\n%s", cmd, text[max(0, len(text)-3000):])
		}
	})
	return p
}

// eventually waits until try succeeds.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(waitTimeout)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func waitContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	t.Cleanup(cancel)
	return ctx
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// write puts text in a new file, and returns its path.
func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// settings reads the lines that are NAME=VALUE.
func settings(lines ...string) map[string]string {
	all := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^(\w+)=(.*)$`).FindAllStringSubmatch(strings.Join(lines, "\n"), -1) {
		all[m[1]] = m[2]
	}
	return all
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &v))
	return v
}

func encode(t *testing.T, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T any](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("%s: got %v, want %v", what, got, wanted)
	}
}
