//go:build deploy

package deploy

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/silttest"
)

// startTables starts the archive's silt-tables on the cluster of a config.
func startTables(t *testing.T, cfg silttest.Config) *silttest.Process {
	t.Helper()
	cfg.Binary, cfg.Args = tablesBinary(), nil
	p, err := silttest.StartTables(t.Context(), cfg)
	must(t, err)
	t.Cleanup(p.Kill)
	return p
}

func tablesBinary() string { return binary + "-tables" }

// awaitTable makes a topic a table, and waits until the gateway at an HTTP address serves it.
func awaitTable(t *testing.T, topic, httpAddress string, options ...kgo.Opt) {
	t.Helper()
	_, err := kadm.NewClient(newClient(t, options...)).AlterTopicConfigs(waitContext(t), []kadm.AlterConfig{{Name: "iceberg.mode", Value: new("raw")}}, topic)
	must(t, err)
	eventually(t, func() error {
		_, err := get("http://" + httpAddress + "/iceberg/v1/namespaces/silt/tables/" + topic)
		return err
	})
}

func TestOnlySiltTablesLinksArrowAndIceberg(t *testing.T) {
	t.Parallel()
	for program, links := range map[string]bool{"silt": false, "silt-tables": true} {
		list := exec.Command("go", "list", "-deps", inRepo("cmd/"+program))
		list.Env = append(list.Environ(), "CGO_ENABLED=0") // This fails if a package cannot be built as the archives build it.
		want(t, program+" links them", strings.Contains(output(t, list), "github.com/apache/"), links)
	}
}
