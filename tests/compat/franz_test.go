//go:build compat

package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/child"
)

// franzTests are the tests of franz-go's kgo package that use a broker. Those of SASL and the slow
// TestShareGroupETL are left out, and so is the one that needs a broker whose ApiVersions does not list Produce v2.
var franzTests = []string{
	"TestTxnEtl",
	"TestGroupETL", "TestGroupSimple", "Test848RegexBrokerResolves", "TestUnknownGroupOffsetFetchPinned",
	"TestShareGroup", "TestShareGroupAckOnClose", "TestShareGroupOffsetsAdmin", "TestConsumeRegexShareSkipsInternal",

	"TestAddRemovePartitions", "TestConsumeMaxDecompressBatchBytes", "TestConsumeRegex", "TestConsumeTopicRetrieval",
	"TestConsumeTopicRetrieval_Many", "TestDirectPartitionPurge", "TestHookPollStart", "TestPooling",
	"TestIssue325", "TestIssue337", "TestIssue434", "TestIssue523", "TestIssue648", "TestIssue810", "TestIssue865",
	"TestIssueFetchLargerThanBrokerMaxReadBytes", "TestPauseIssue489", "TestPauseIssueOct2023",

	"TestClient_Produce", "TestClient_ProduceLargeMessages", "TestIssue769", "TestIssue831", "TestIssue1034",
	"TestIssueProduceSyncManualPartitionNegativeDoesNotPanic", "TestPing",
}

const franzPackage = "github.com/twmb/franz-go/pkg/kgo"

func TestFranzGosOwnTestsPassOnThreeGateways(t *testing.T) {
	c := newCluster(t)
	c.runFranzTests(addresses(c.startAll(3)), franzTests, nil)
}

// runFranzTests wants each of the tests to pass with all its subtests, or else to be one of those that must skip.
func (c *cluster) runFranzTests(seeds, tests, skipped []string, env ...string) {
	t := c.t
	t.Helper()
	// Build the tests' binary and run it directly. Under `go test` it would be a grandchild, which a timeout here would leave behind.
	suite := filepath.Join(t.TempDir(), "kgo.test")
	c.run(exec.CommandContext(c.ctx, "go", "test", "-c", "-o", suite, franzPackage), "")

	// The tests mostly wait, so more run at once than there are cores.
	cmd := exec.CommandContext(c.ctx, suite, "-test.v", "-test.parallel=8", "-test.run=^("+strings.Join(tests, "|")+")$")
	cmd.Env = slices.Concat(os.Environ(), env,
		[]string{"KGO_SEEDS=" + strings.Join(seeds, ","), "KGO_TEST_RF=1", "KGO_TEST_RECORDS=50000", "KGO_LOG_LEVEL=none"})
	child.DieWithParent(cmd)
	output, err := cmd.CombinedOutput()
	report := string(output)
	t.Log(report)
	must(t, err)

	// The tests skip what ApiVersions does not list, and give up on their checks after a
	// commit is refused as stale. Neither may pass unnoticed.
	if strings.Contains(report, "skipping validation") {
		t.Error("a test skipped its validation")
	}
	outcomes := map[string][]string{}
	for _, match := range regexp.MustCompile(`--- (PASS|SKIP): (\S+)`).FindAllStringSubmatch(report, -1) {
		outcomes[match[1]] = append(outcomes[match[1]], match[2])
	}
	t.Logf("%d tests and subtests passed, and %d skipped", len(outcomes["PASS"]), len(outcomes["SKIP"]))
	wantSame(t, sorted(outcomes["SKIP"]), sorted(skipped))
	for _, name := range tests {
		if !slices.Contains(outcomes["PASS"], name) && !slices.Contains(skipped, name) {
			t.Errorf("%s did not run", name)
		}
	}
}
