//go:build deploy

package deploy

import (
	"debug/buildinfo"
	"debug/elf"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func wantDevRuns(t *testing.T, program string) {
	t.Helper()
	cmd := exec.Command(program, "dev", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--group-initial-delay=0s")
	cmd.Dir = t.TempDir()
	dev := serve(t, cmd)
	printed, err := dev.AwaitLog(waitContext(t), regexp.MustCompile(`Kafka +(\S+)\n`))
	must(t, err)
	roundTrip(t, kgo.SeedBrokers(printed[1]))
	must(t, dev.Stop(waitTimeout))
}

func TestArchiveHoldsAStaticBinaryThatRuns(t *testing.T) {
	t.Parallel()
	check := tool(t, "sha256sum", "--check", "--strict", "SHA256SUMS")
	check.Dir = archives
	output(t, check)

	program, err := elf.Open(binary)
	must(t, err)
	defer program.Close()
	want(t, "it needs a loader", slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), false)
	info, err := buildinfo.ReadFile(binary)
	must(t, err)
	want(t, binary+" is named for its version", strings.Contains(binary, "/silt-"+strings.Trim(info.Main.Version, "()")+"-linux-"), true)
	licenses := read(t, filepath.Join(filepath.Dir(binary), "LICENSE"))
	tables, err := buildinfo.ReadFile(tablesBinary())
	must(t, err)
	for _, library := range slices.Concat(info.Deps, tables.Deps) {
		want(t, library.Path+"'s licence is included", strings.Contains(licenses, "=== "+library.Path+": "), true)
	}
	wantDevRuns(t, binary)
}

func TestArchiveHoldsWhatItsDocsLinkTo(t *testing.T) {
	t.Parallel()
	archive := filepath.Dir(binary)
	var pages []string
	must(t, filepath.WalkDir(archive, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	}))
	want(t, "it has the manual's folders", slices.Contains(pages, filepath.Join(archive, "docs/operate/running.md")), true)
	localLink := regexp.MustCompile(`\]\(([^:#)]+)[#)]`)
	for _, page := range pages {
		for _, link := range localLink.FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", filepath.Base(page), err)
			}
		}
	}
}

// The clone has what is committed, so this fails if the build needs a file that git ignores.
func TestGoInstallInAFreshCloneRuns(t *testing.T) {
	t.Parallel()
	clone, bin := t.TempDir(), t.TempDir()
	output(t, exec.Command("git", "clone", "--quiet", root, clone))
	// With the flags of scripts/dist, so that the libraries are not compiled a second time.
	install := exec.Command("go", "install", "-buildvcs=auto", "-trimpath", "./cmd/silt")
	install.Dir, install.Env = clone, append(install.Environ(), "GOBIN="+bin, "CGO_ENABLED=0")
	output(t, install)

	info, err := buildinfo.ReadFile(filepath.Join(bin, "silt"))
	must(t, err)
	if version := info.Main.Version; !strings.HasPrefix(version, "v") || strings.HasSuffix(version, "+dirty") {
		t.Errorf("the version is %q, want that of a commit", version)
	}
	wantDevRuns(t, filepath.Join(bin, "silt"))
}
