//go:build compat && full

package compat

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// franzSkips are the tests that skip on Silt. They need a broker that does
// not list Produce v2, or one that accepts unsigned tokens.
var franzSkips = []string{
	"TestIssueProduceBrokerTooOldFailsRecords", "TestOAuthAuth",
}

func TestFranzGosWholeIntegrationSuitePasses(t *testing.T) {
	t.Parallel()
	for name, chaos := range map[string]string{"calm": "0", "with connections cut at random": "1"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
			defer cancel()
			c.ctx = ctx
			const password = "for-scram"
			c.config.Args = []string{"--admin-password", password, "--listen", "127.0.0.1:0,sasl_plaintext://127.0.0.1:0"}
			var plain, scram []string
			for _, g := range c.startThreeOnMinIO() {
				first, second, _ := strings.Cut(g.Addr(), ",")
				plain, scram = append(plain, first), append(scram, second)
			}
			c.runFranzTests(plain, c.franzIntegrationTests(), franzSkips,
				"KGO_TEST_CHAOS="+chaos, "KGO_TEST_SCRAM=admin:"+password, "KGO_TEST_SCRAM_SEEDS="+strings.Join(scram, ","))
		})
	}
}

// franzIntegrationTests returns every test in the files that use a broker. The other files' tests say nothing about Silt,
// and some of them dial fixed ports.
func (c *cluster) franzIntegrationTests() (names []string) {
	c.t.Helper()
	dir, _ := c.run(exec.CommandContext(c.ctx, "go", "list", "-f", "{{.Dir}}", franzPackage), "")
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(dir), "*_test.go"))
	must(c.t, err)
	usesBroker, test := regexp.MustCompile(`\b(newTestClient|testClientOpts|getSeedBrokers|adm|tmpTopic\w*)\(`), regexp.MustCompile(`(?m)^func (Test\w+)`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(c.t, err)
		if usesBroker.Match(source) {
			for _, match := range test.FindAllSubmatch(source, -1) {
				names = append(names, string(match[1]))
			}
		}
	}
	wantText(c.t, strings.Join(names, " "), franzTests...)
	return names
}
