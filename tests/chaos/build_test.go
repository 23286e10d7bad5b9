//go:build chaos && linux

package chaos

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/repo"
)

const module = "github.com/silt/silt"

// A patch changes one place in the product's source, for one build.
type patch struct{ file, old, new string }

func (p patch) apply(t *testing.T, source string) string {
	if n := strings.Count(source, p.old); n != 1 {
		t.Fatalf("%s has %q %d times; bring the patch up to date", p.file, p.old, n)
	}
	return strings.Replace(source, p.old, p.new, 1)
}

// everyBuild has gateways keep a ledger of their syncs, and compactors take objects for orphans after two seconds,
// so that their fence is often needed.
var everyBuild = []patch{
	{"compactor/config.go", "sweepWait        = 120", "sweepWait = 20"},
	{"gateway/config.go", "cmp.Or[disk.FS](cfg.disk, disk.OS{})", "powerloss.Record(os.Getenv(powerloss.Variable))"},
	{"gateway/config.go", "import (", "import (\n\"os\"\n\"" + module + "/internal/testkit/powerloss\""},
}

var (
	packageClause = regexp.MustCompile(`(?m)^package \w+$`)
	clockCall     = regexp.MustCompile(`\btime\.(Now|Since|Until)\(`)
)

// build compiles silt through an overlay, so that the product has no hooks for faults. Its clock can be skewed.
func build(t *testing.T, patches ...patch) (binary string) {
	root, err := repo.Root()
	must(t, err)
	dir := t.TempDir()
	goCommand := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Stderr = root, t.Output()
		out, err := cmd.Output()
		must(t, err)
		return string(out)
	}

	sources := map[string]string{}
	const ownFiles = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	for path := range strings.Lines(goCommand("list", "-deps", "-f", ownFiles, "./cmd/silt")) {
		path = strings.TrimSpace(path)
		text, err := os.ReadFile(path)
		must(t, err)
		sources[path] = string(text)
	}
	for _, p := range slices.Concat(patches, everyBuild) {
		path := filepath.Join(root, p.file)
		sources[path] = p.apply(t, sources[path])
	}

	overlay := map[string]string{}
	for path, text := range sources {
		if clockCall.MatchString(text) {
			text = clockCall.ReplaceAllString(text, "skew.$1(") + "\nvar _ time.Time\n"
			text = packageClause.ReplaceAllString(text, `$0; import "`+module+`/internal/testkit/skew"`)
		}
		overlay[path] = filepath.Join(dir, strconv.Itoa(len(overlay))+".go")
		must(t, os.WriteFile(overlay[path], []byte(text), 0o600))
	}
	listed, err := json.Marshal(map[string]any{"Replace": overlay})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "overlay.json"), listed, 0o600))
	binary = filepath.Join(dir, "silt")
	goCommand("build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", binary, "./cmd/silt")
	return binary
}
